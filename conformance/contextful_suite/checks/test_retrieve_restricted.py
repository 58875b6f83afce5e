"""read.retrieve: sidecars that hold rows or cells which the caller's relation does not yield."""

import pytest

from contextful_suite import advisory, needs, requirement, unordered
from contextful_suite.checks.indexed import (
    BLOCK,
    EAST,
    FULLTEXT,
    INDEXED,
    NORTH,
    VECTOR,
    around,
    computed_world,
    families,
    fillers,
    folded,
    found,
    landings,
    many,
    names,
    reader_of,
    row,
    search,
    shortfall,
)
from contextful_suite.checks.store_files import overwrite, snapshot_folder

OPEN = {"owner": "everyone", "shelf": "top"}
SHUT = {"owner": "nobody", "shelf": "top"}


def guarded_world():
    """A restricted full-text probe asks for 256, 512, 1024 and then 2048 hits."""
    policy = {"rows": {"predicate": "owner = 'everyone'"}, "columns": {"pin": {"strategy": "drop"}}}
    buried = [
        *many("hidden", 1100, "amber basalt", **SHUT),
        *many("deeper", 1000, "basalt rock", **SHUT),
        row("stone", "amber and basalt among other stones", **OPEN),
        *many("common", 330, "common", **OPEN),
        row("best", "heron heron heron", EAST, **SHUT, pin="pin of best"),
        row("second", "heron heron", [4, 1, 0], owner="everyone", shelf="low", pin="pin of second"),
        row("third", "heron by the river", [1, 1, 0], **OPEN),
    ]
    return {
        "stamped": ["*.id"],
        "tables": {"guarded": {**INDEXED, "policy": policy}},
        "steps": folded("guarded", buried, fillers(**OPEN)),
    }


def revised_world():
    """An unrestricted probe asks for 64, 128, 256 and then 512 hits. The nearest are superseded."""
    stale = [row(f"east-{n}", "amber", around([1, -0.2, 0], n, 0.1)) for n in range(300)]
    stale += [row(f"north-{n}", "basalt", around([-0.2, 1, 0], n, 0.1)) for n in range(600)]
    live = [row(f"live-{n}", "amber basalt and more", around([1, 1, 0], n, 0.1)) for n in range(5)]
    revisions = [row(each["id"]) for each in stale]
    return {
        "stamped": ["*.id"],
        "tables": dict.fromkeys(("earlier", "revised", "subsequent"), INDEXED),
        "steps": [
            *folded("earlier", [row("other", embedding=[0, 0, 1])]),
            *folded("subsequent", [row("other", embedding=[0, 0, 1])]),
            *folded("revised", stale + live),
            *landings("revised", revisions),
        ],
    }


def resident_world():
    """Each row names its own zone, and nothing else restricts the table."""
    rows = [*many("common", 330, "common", residency="*"), row("far", residency="on-prem:far")]
    policy = {"zone": {"allow": ["*"], "column": "residency"}}
    return {
        "invented": True,
        "stamped": ["*.id"],
        "tables": {"resident": {**INDEXED, "policy": policy}},
        "steps": folded("resident", rows, fillers(residency="*")),
    }


resident = computed_world("sidecar-row-zones", resident_world)
guarded = computed_world("sidecar-policy", guarded_world)
revised = computed_world("sidecar-revisions", revised_world)


@requirement("read.retrieve.sidecar-oversampling#2")
@pytest.mark.parametrize(("limit", "size"), [(1, 256), (20, 320)])
def test_a_restricted_full_text_probe_asks_for_four_times_as_many(guarded, limit, size):
    answer = search(reader_of(guarded), "guarded", "common", limit=limit)

    assert answer[BLOCK]["candidates"] >= size
    assert len(answer.rows) == limit
    narrowed = search(reader_of(guarded), "guarded", "common", limit=limit, filter={"shelf": "top"})
    assert narrowed[BLOCK]["candidates"] >= size


@requirement("read.retrieve.sidecar-oversampling#2", "read.retrieve.adaptive-over-fetch")
@advisory("upstream code")
def test_a_restricted_probe_searches_no_further_than_it_must(guarded):
    reader = reader_of(guarded)

    assert search(reader, "guarded", "common", limit=20)[BLOCK]["candidates"] == 320
    assert found(reader, "guarded", "basalt", limit=1) == []


@requirement("read.retrieve.sidecar-oversampling#2")
@needs("policy")
@advisory("this project")
def test_a_zone_that_hides_rows_is_a_restriction_that_widens_the_probe(resident):
    assert search(reader_of(resident), "resident", "common", limit=1)[BLOCK]["candidates"] >= 256


@requirement("read.retrieve.adaptive-over-fetch")
def test_a_full_text_probe_doubles_for_four_rounds_and_no_more(guarded):
    for arguments in ({}, {"filter": {"shelf": "top"}}, {"vector": [0, 0, 1]}):
        assert found(reader_of(guarded), "guarded", "amber", limit=1, **arguments) == ["stone"]
    # The first round finds the two herons, which is one row short of the limit.
    hits = found(reader_of(guarded), "guarded", "amber heron", limit=3)
    assert hits == unordered(["second", "third", "stone"])


@requirement("read.retrieve.adaptive-over-fetch")
def test_an_unrestricted_full_text_probe_reaches_its_fourth_round(revised):
    for limit in (1, 5):
        hits = found(reader_of(revised), "revised", "amber", limit=limit)

        assert (families(hits), len(hits)) == ({"live"}, limit)
    # A larger limit starts from 80, and so ends at 640.
    assert families(found(reader_of(revised), "revised", "basalt", limit=20)) == {"live"}


@requirement("read.retrieve.adaptive-over-fetch#2")
def test_a_vector_probe_under_neither_filter_nor_restriction_reaches_its_fourth_round(revised):
    assert families(found(reader_of(revised), "revised", vector=EAST, limit=1)) == {"live"}


@requirement("read.retrieve.adaptive-over-fetch#1,2")
@advisory("upstream code")
def test_no_unrestricted_probe_has_a_fifth_round(revised):
    assert found(reader_of(revised), "revised", "basalt", NORTH, limit=1) == []


@requirement("read.retrieve.under-fill-reported")
def test_a_probe_that_ends_short_succeeds_and_reports_the_shortfall(guarded):
    filled, short = (
        search(reader_of(guarded), "guarded", word, limit=1) for word in ("amber", "basalt")
    )

    assert names(filled) == ["stone"]
    assert names(short) == ["stone"] or shortfall(short) != shortfall(filled)
    for arguments in (
        {"limit": 3},
        {"limit": 3, "vector": [0, 0, 1]},
        {"limit": 2, "filter": {"shelf": "top"}},
    ):
        filled, short = (
            search(reader_of(guarded), "guarded", f"{word} heron", **arguments)
            for word in ("amber", "basalt")
        )
        assert "stone" in names(short) or shortfall(short) != shortfall(filled), arguments


@requirement("read.retrieve.under-fill-reported")
def test_either_probe_of_any_arm_finds_the_row_or_reports_a_shortfall(revised):
    reader = reader_of(revised)

    for tables in (["revised"], ["earlier", "revised"], ["revised", "subsequent"]):
        for near, far in (
            ({"query": "amber"}, {"query": "basalt"}),
            ({"vector": EAST}, {"vector": NORTH}),
        ):
            filled, short = (
                search(reader, "", **each, tables=tables, limit=1) for each in (near, far)
            )

            assert families(names(short)) == {"live"} or shortfall(short) != shortfall(filled), far


@requirement("read.retrieve.under-fill-reported")
@advisory("upstream code")
def test_underfilled_is_true_after_a_shortfall_and_otherwise_absent(revised):
    reader = reader_of(revised)

    assert shortfall(search(reader, "revised", vector=NORTH, limit=1)) == {"underfilled": True}
    assert shortfall(search(reader, "revised", vector=EAST, limit=1)) == {}


@requirement("read.retrieve.sidecar-generates-candidates")
def test_the_sidecars_of_the_first_and_of_the_last_arm_are_probed(revised):
    for tables in (["earlier", "revised"], ["revised", "subsequent"]):
        for question in ({"query": "amber"}, {"vector": EAST}):
            assert families(found(reader_of(revised), "", **question, tables=tables)) == {"live"}


@requirement("read.retrieve.stale-hit-dropped")
def test_a_superseded_hit_is_not_returned_and_does_not_end_the_rounds(revised):
    reader = reader_of(revised)

    assert families(found(reader, "revised", "amber")) == {"live"}
    assert families(found(reader, "revised", vector=EAST)) == {"live"}


@requirement("read.retrieve.stale-hit-dropped")
def test_a_hidden_hit_is_not_returned_and_does_not_end_the_rounds(guarded):
    assert found(reader_of(guarded), "guarded", "amber") == ["stone"]


@requirement("authority.compose.vector-arm")
def test_a_proposed_row_is_dropped_or_masked_as_the_relation_has_it(guarded):
    for question in ({"vector": EAST}, {"query": "heron"}):
        answer = search(reader_of(guarded), "guarded", **question)

        assert names(answer) == unordered(["second", "third"])
        assert "pin of" not in answer.text


@requirement("store.index.candidate-ids#1,2")
def test_hits_meet_the_policy_and_the_filter_before_the_best_is_chosen(guarded):
    for question in ({"vector": EAST, "limit": 1}, {"query": "heron", "limit": 1}):
        reader = reader_of(guarded)

        assert found(reader, "guarded", **question) == ["second"]
        assert found(reader, "guarded", **question, filter={"shelf": "top"}) == ["third"]


def two_probe_table(columns=None, indexes=(FULLTEXT, VECTOR)):
    """The title is scored but not indexed, so any row that a probe proposes clears the floor."""
    return {
        **INDEXED,
        "retrieve": {"text": ["title", "body"]},
        "indexes": [{**index, "id_column": "code"} for index in indexes],
        "policy": {"zone": {"allow": ["*"]}, "columns": columns or {}},
    }


def assert_probes_add(caller, gained, case=None):
    """No probe proposes the decoy. A server that finds it has scanned, and must find every row."""
    hits = found(caller, "notes", "heron", EAST)
    older = ["worded", "near", "decoy"] if "decoy" in hits else gained

    assert hits == unordered(["recent", *older]), case


def two_probe_runs():
    buried = [row("worded", "heron", title="heron"), row("near", embedding=EAST, title="heron")]
    buried.append(row("decoy", title="heron"))
    window = [*fillers()[1:], row("recent", title="heron")]
    return [[{**each, "code": each["id"]} for each in run] for run in (buried, window)]


@requirement("read.retrieve.sidecar-falls-back")
def test_a_sidecar_is_not_probed_for_a_protected_column_or_another_declaration(worlds):
    world = worlds.own(
        tables={"notes": two_probe_table()}, steps=folded("notes", *two_probe_runs())
    )
    # A column of this class is withheld from a public cloud, though its table is admitted there.
    protected = {"class": "phi"}
    redeclared = ({**FULLTEXT, "tokenizer": "cjk"}, {**VECTOR, "model": "another"})
    masks = {"body": {"strategy": "truncate:2"}, "embedding": {"strategy": "drop"}}
    cases = [
        (two_probe_table(), "public-cloud:far", ["worded", "near"]),
        (two_probe_table({"code": {"strategy": "truncate:40"}}), "on-prem:hq", []),
        (two_probe_table(masks), "on-prem:hq", []),
        (two_probe_table({"body": masks["body"]}), "on-prem:hq", ["near"]),
        (two_probe_table({"embedding": protected}), "public-cloud:far", ["worded"]),
        (two_probe_table({"code": protected}), "public-cloud:far", []),
        (two_probe_table({"body": protected, "embedding": protected}), "public-cloud:far", []),
        (two_probe_table({"body": protected}), "on-prem:hq", ["near"]),
        (two_probe_table(indexes=redeclared), "on-prem:hq", []),
    ]

    for table, zone, gained in cases:
        world.declare({"notes": table})
        reader = world.credential(tables=["*"], subject={"zone": zone})

        assert_probes_add(reader, gained, table)


@requirement("read.retrieve.sidecar-falls-back")
def test_an_unreadable_sidecar_fails_no_read(cli):
    cli.declare({"notes": two_probe_table()})
    for rows in two_probe_runs():
        cli.land("notes", rows)
    cli.fold("notes")
    token = cli.mint()
    assert_probes_add(cli.mcp(token), ["worded", "near"])

    for path in list((snapshot_folder(cli, "notes") / "indexes").rglob("*")):
        if path.is_file() and path.suffix != ".json":
            overwrite(path, "damaged")

    assert_probes_add(cli.mcp(token), [])
    for path in list((snapshot_folder(cli, "notes") / "indexes").rglob("*.json")):
        overwrite(path, "damaged")
    assert_probes_add(cli.mcp(token), [])
