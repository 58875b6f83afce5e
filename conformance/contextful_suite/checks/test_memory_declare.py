"""read.declare: memory shapes and relation types in the manifest."""

from contextlib import suppress

import pytest

from contextful_suite import advisory, invented, requirement, same_instant, unordered
from contextful_suite.checks.remembered import (
    CLAIM_TYPES,
    CLAIMS,
    COLUMNS,
    EDGE_TYPES,
    EDGES,
    ENTITIES,
    OUTCOMES,
    PREDICTIONS,
    WRITER,
    claim,
    claim_row,
    edge_row,
    entity_row,
    shaped,
)
from contextful_suite.checks.revising import shared_desk
from contextful_suite.harness.endpoint import ScriptedEndpoint
from contextful_suite.harness.errors import Blocked

desk = shared_desk()

RESERVED = ["about", "contradicts", "derived_from", "supersedes", "supports"]
GRAPH = [shaped(CLAIMS), shaped(ENTITIES, "memory_entities"), shaped(EDGES, "memory_edges")]
NAMED = [entity_row("e1", "Acme"), entity_row("e2", "Oslo"), entity_row("e3", "Rome")]


@pytest.fixture
def token(cli):
    cli.declare()
    return cli.mint(action=["read", "write"])


@pytest.fixture
def load(cli, token):
    """Declare these blocks, and start a server that has nothing to answer."""

    def load(*blocks, tables=None):
        cli.declare({"notes": {}, **(tables or {})}, table=list(blocks))
        return cli.run(*cli.serving(), variables={"CONTEXTFUL_TOKEN": token})

    return load


def candidate(rel_type, source="Acme", target="Oslo"):
    return {"rel_type": rel_type, "source": source, "target": target}


def assert_accepted(desk, types, source, target):
    """None of these edges becomes a dead letter, and a target that stores edges stores them all."""
    letters, edges = desk.letters(), desk.rows_if_any(EDGES)

    desk.synthesize(edges=[candidate(each, source, target) for each in types])

    assert [each for each in desk.letters() if each not in letters] == []
    stored = [each["rel_type"] for each in desk.rows_if_any(EDGES) if each not in edges]
    assert sorted(stored) in ([], sorted(types))


@requirement("read.declare.canonical-column#1,2")
def test_a_shape_needs_its_columns_and_allows_more(load):
    whole = [shaped(f"t{number}", shape) for number, shape in enumerate(COLUMNS)]

    assert load(*(each | {"columns": [*each["columns"], "mine"]} for each in whole)).status == 0
    for block in whole:
        key, *others, last = block["columns"]
        refusal = load(block | {"name": "gappy", "columns": others})

        assert refusal.status != 0
        assert "MemoryShapeColumnMissing" in refusal.identifiers
        for named in ("gappy", block["shape"], key, last):
            assert named in refusal.stderr


@requirement("read.declare.unknown-declaration")
def test_an_unknown_key_or_shape_or_a_second_declaration_is_refused(load):
    assert load(shaped(CLAIMS)).status == 0
    assert load(shaped(CLAIMS, decay_halflife="30d")).status != 0
    assert load(shaped(CLAIMS) | {"shape": "memory_fact"}).status != 0
    assert load(shaped(CLAIMS), tables={CLAIMS: {}}).status != 0


@requirement("read.declare.gleanings-range")
@invented
def test_gleanings_are_zero_or_one(load):
    loads = {each: load(shaped(CLAIMS, gleanings=each)).status == 0 for each in (-1, 0, 1, 2, "1")}

    assert loads == {-1: False, 0: True, 1: True, 2: False, "1": False}


@requirement("read.declare.gleanings-default")
def test_a_batch_costs_one_call_by_default(desk):
    subject = desk.subject()

    calls = desk.synthesize(claim(subject))

    assert len(calls) == 1
    assert [row.get("_pass") for row in desk.stored(subject)] == [None]


@requirement("read.declare.shape-key")
def test_of_two_rows_with_one_key_the_later_is_read(worlds):
    shapes = [shape for shape in COLUMNS if shape.startswith("memory_")]
    world = worlds.own(declarations={"table": [shaped(shape, shape) for shape in shapes]})
    for shape in shapes:
        key, second = COLUMNS[shape].split()[:2]
        world.land(shape, [{key: name, second: "earlier"} for name in ("a", "A", "b")])
        if shape in shapes[::2]:
            world.fold(shape)
        world.land(shape, [{key: "a", second: "later"}])
    reader = world.credential(tables=["*"])

    for shape in shapes:
        answer = reader.query("SELECT {}, {} FROM ".format(*COLUMNS[shape].split()) + shape)

        assert answer.rows == unordered([["a", "later"], ["A", "earlier"], ["b", "earlier"]])


@requirement("read.declare.undeclared-relation#1,2")
def test_an_edge_of_an_undeclared_type_becomes_a_dead_letter(cli, token):
    cli.declare({"notes": {}}, table=GRAPH, relation={"declared": ["based_in"]})
    cli.land("notes", [{"text": "Acme is in Oslo."}], run="r1")
    cli.land(ENTITIES, NAMED)

    with ScriptedEndpoint({"claims": [], "edges": [candidate("coined")]}) as endpoint:
        pass_ = {"source": "notes", "into": CLAIMS, "endpoint": endpoint.url, "model": "scripted"}
        words = cli.memory_words("synthesize", **pass_)
        output = cli.run(*words, variables={"CONTEXTFUL_TOKEN": token})

    reader = cli.mcp(token)
    edges = reader.attempt("context.query", sql=f'SELECT * FROM "{EDGES}"')
    assert "coined" not in edges.text
    letters = reader.query(f'SELECT * FROM "{CLAIMS}_dead_letter"')
    assert len(letters.rows) == 1
    assert "MemoryUndeclaredRelation" in letters.text + output.stdout + output.stderr


@requirement("read.declare.undeclared-relation")
@advisory("upstream code")
def test_the_rest_of_the_batch_commits_beside_an_undeclared_edge(desk):
    subject = desk.subject()
    coined = f"{subject.replace(' ', '_')}_minted"

    desk.synthesize(claim(subject), edges=[candidate(coined)])

    sql = f"""SELECT reason FROM "{CLAIMS}_dead_letter" WHERE response LIKE '%{coined}%'"""
    assert desk.person.query(sql).rows == [["MemoryUndeclaredRelation"]]
    assert desk.believed(subject) == ["Dana"]


@requirement("read.declare.reserved-relations#1,2")
def test_five_edge_types_need_no_declaration_and_a_project_adds_its_own(desk):
    assert_accepted(desk, [*RESERVED, "based_in"], "Acme", "Oslo")


@requirement("read.declare.reserved-relations")
def test_only_five_edge_types_are_reserved(desk):
    letters = desk.letters()

    with suppress(Blocked):  # The pass may fail over it.
        desk.synthesize(edges=[candidate("part_of")])

    assert len(desk.letters()) > len(letters)
    assert "part_of" not in [each["rel_type"] for each in desk.rows_if_any(EDGES)]


@requirement("read.declare.reserved-neutral")
def test_the_reserved_types_join_entities_of_any_kind(desk):
    assert_accepted(desk, RESERVED, "Oslo", "Acme")


def renamed_edges(cli, token):
    cli.declare({"notes": {}}, table=GRAPH, relation={"declared": ["sits_in", "based_in"]})
    edges = [edge_row(f"x{n}", "e1", f"e{n}", "sits_in") for n in (2, 3)]
    cli.land(EDGES, [*edges, edge_row("x4", "e1", "e4")], types=EDGE_TYPES)
    cli.memory(token, "relations", "rename", "sits_in", "based_in")


@requirement("read.declare.relation-rename")
def test_renamed_edges_outlive_the_old_declaration(cli, token):
    renamed_edges(cli, token)

    cli.declare({"notes": {}}, table=GRAPH, relation={"declared": ["based_in"]})

    stored = cli.query(f'SELECT source_id, rel_type, target_id FROM "{EDGES}" ORDER BY 3').rows
    assert stored == [["e1", "based_in", "e2"], ["e1", "based_in", "e3"], ["e1", "supports", "e4"]]


@requirement("read.declare.relation-rename")
@advisory("upstream code")
def test_a_rename_keeps_ids_and_its_repeat_renames_none(cli, token):
    renamed_edges(cli, token)

    again = cli.memory(token, "relations", "rename", "sits_in", "based_in")

    assert f"{EDGES}: 0 edges renamed" in again.stdout
    assert cli.query(f'SELECT edge_id FROM "{EDGES}" ORDER BY 1').rows == [["x2"], ["x3"], ["x4"]]


@requirement("read.declare.relation-traits#1,2")
def test_traits_decide_which_way_a_walk_goes_and_how_many_edges_stand(worlds):
    plain = {"direction": "directed", "cardinality": "many", "walkable": True}
    declared = [
        plain | {"name": "owns"},
        plain | {"name": "knows", "direction": "undirected"},
        plain | {"name": "tagged", "walkable": False},
        plain | {"name": "based_in", "cardinality": "one"},
    ]
    types = [*RESERVED, *(each["name"] for each in declared)]
    world = worlds.own(
        invented=True,
        tables={"notes": {}},
        declarations={"table": GRAPH, "relation": {"declared": declared}},
    )
    world.land("notes", [{"text": "Acme has moved to Rome."}])
    world.land(ENTITIES, NAMED)
    world.land(EDGES, [edge_row(each, "e1", "e2", each) for each in types], types=EDGE_TYPES)
    writer = world.credential(**WRITER)

    def walked(seed):
        return set(writer.call("memory.traverse", table=EDGES, seed=seed).column("rel_type"))

    assert walked("e1") == set(types) - {"about", "tagged"}
    assert walked("e2") == {"contradicts", "knows"}

    moved = [candidate(each, target="Rome") for each in types]
    with ScriptedEndpoint({"claims": [], "edges": moved}) as endpoint:
        world.synthesize(writer, "notes", CLAIMS, endpoint.url)
    ended = writer.query(f'SELECT rel_type, target_id FROM "{EDGES}" WHERE valid_to IS NOT NULL')
    assert ended.rows == [["based_in", "e2"]]


@requirement("read.declare.settlement-shapes#1,2")
def test_registrations_and_observations_are_stored_field_by_field(cli, token):
    cli.declare(table=[shaped(PREDICTIONS, "predictions"), shaped(OUTCOMES, "outcomes")])
    both = {"prediction_id": "p1", "resolution_source": "metric", "metric": "sales:total"}
    registration = both | {
        "subject": "acme",
        "predicted_at": "2021-03-01T00:00:00Z",
        "comparator": "> 5",
        "statement": "Sales pass five.",
    }
    observation = both | {"observed_at": "2021-03-01T00:30:00Z", "verdict": True, "signal": "6"}

    cli.memory(
        token, "predict", into=PREDICTIONS, registration=registration | {"horizon_secs": 3600}
    )
    cli.memory(token, "observe", into=OUTCOMES, observation=observation)

    reader = cli.mcp(token)
    deadline = {"horizon_secs": "3600", "deadline_at": "2021-03-01T01:00:00Z"}
    for table, fields in ((PREDICTIONS, registration | deadline), (OUTCOMES, observation)):
        sql = f'SELECT {", ".join(fields)} FROM "{table}"'
        instants = {name: same_instant(fields[name]) for name in fields if name.endswith("_at")}
        assert reader.query(sql).records == [fields | instants]
        cli.land(table, [{"prediction_id": "p1", "resolution_source": "manual"}])
        assert reader.query(sql).column("resolution_source") == ["manual"]


@requirement("read.declare.availability")
def test_a_horizon_hides_claims_that_became_available_later(worlds):
    early, late = "2020-06-01T00:00:00Z", "2022-06-01T00:00:00Z"
    timed = {"available_time": {"column": "public"}}
    block = shaped(CLAIMS, content_hash_column="digest", **timed)
    block["columns"] += ["public", "digest"]
    world = worlds.own(
        stamped=["*.claim_id"], tables={"notes": timed}, declarations={"table": [block]}
    )
    world.land("notes", [{"text": "Dana is the CFO.", "public": early}])
    releases = [("old", early, "a"), ("new", late, "b"), ("old", late, "a")]
    for claim_id, public, digest in releases:
        row = claim_row(claim_id, predicate=claim_id, public=public, digest=digest)
        world.land(CLAIMS, [row], types=CLAIM_TYPES)
    present = world.credential(tables=["*"])
    past = world.credential(tables=["*"], horizon="2021-01-01T00:00:00Z")

    recalled = past.call("memory.recall", table=CLAIMS, subject="acme")

    assert recalled.column("claim_id") == ["old"]
    sql = f'SELECT claim_id, public FROM "{CLAIMS}" ORDER BY 1'
    assert past.query(sql).rows == [["old", same_instant(early)]]
    assert present.query(sql).rows == [["new", same_instant(late)], ["old", same_instant(early)]]
    for horizon, known in ((late, ["new", "old"]), ("2022-05-31T23:59:59Z", ["old"])):
        caller = world.credential(tables=["*"], horizon=horizon)
        answer = caller.call("memory.recall", table=CLAIMS, subject="acme")
        assert answer.column("claim_id") == unordered(known), horizon


@requirement("read.declare.availability")
def test_a_horizon_bounds_a_table_of_any_shape(worlds):
    shapes = [shape for shape in COLUMNS if shape.startswith("memory_")]
    timed = {"available_time": {"column": "public"}, "content_hash_column": "digest"}
    blocks = [shaped(shape, shape, **timed) for shape in shapes]
    world = worlds.own(
        declarations={
            "table": [each | {"columns": [*each["columns"], "public", "digest"]} for each in blocks]
        }
    )
    past = world.credential(tables=["*"], horizon="2021-01-01T00:00:00Z")
    releases = [("a", "early", 2020), ("a", "revised", 2022), ("b", "late", 2022)]

    for shape in shapes:
        key, second = COLUMNS[shape].split()[:2]
        rows = [
            {key: a, second: b, "digest": b, "public": f"{year}-06-01T00:00:00Z"}
            for a, b, year in releases
        ]
        world.land(shape, rows)

    for shape in shapes:
        answer = past.query("SELECT {}, {} FROM ".format(*COLUMNS[shape].split()) + shape)

        assert answer.rows == [["a", "early"]], shape
