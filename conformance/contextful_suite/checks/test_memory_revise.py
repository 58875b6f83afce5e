"""read.revise: how a direct write stands against the claims on its line."""

import json

import pytest

from contextful_suite import advisory, needs, requirement, same_instant, unordered
from contextful_suite.checks.remembered import (
    CLAIMS,
    EDGES,
    ENTITIES,
    EPISODES,
    PREFERENCES,
    WRITER,
    cite,
    claim,
    shaped,
)
from contextful_suite.checks.revising import DIRECT_WAYS, WAYS, body, shared_desk, uncited

desk = shared_desk()

MARCH, APRIL, MAY = (f"2021-{month:02}-01T00:00:00Z" for month in (3, 4, 5))
IN_MARCH, IN_APRIL, IN_MAY = map(same_instant, (MARCH, APRIL, MAY))
INTERVAL = ("object", "valid_from", "valid_to")
OTHER_SHAPES = {
    EPISODES: "memory_episodes",
    ENTITIES: "memory_entities",
    EDGES: "memory_edges",
    PREFERENCES: "memory_preferences",
}


@pytest.fixture
def token(cli):
    cli.declare(table=[shaped(CLAIMS)])
    return cli.mint(action=["read", "write"])


def collide(desk):
    subject = desk.subject()
    for name in ("Dana", "Lee"):
        desk.write(uncited(subject, name), observed_at=MARCH)
    return subject


def contradict_weakly(desk, name):
    subject = desk.subject()
    desk.write(uncited(subject), observed_at=MARCH)
    desk.write(claim(subject, object=name, evidence=[desk.weakening]), observed_at=APRIL)
    return subject


def letters_naming(desk, claim_id):
    return [each for each in desk.letters() if claim_id in json.dumps(each)]


@requirement("read.revise.supersede#1,2")
def test_a_claim_of_equal_or_higher_tier_ends_the_prior_where_it_starts(desk):
    subject = desk.subject()

    desk.plant(subject, "Dana", valid_from=MARCH)
    desk.write(uncited(subject, "Lee"), observed_at=APRIL)
    desk.write(uncited(subject, "Kim"), observed_at=MAY)

    _, second, third = (each["claim_id"] for each in desk.stored(subject))
    assert desk.cells(subject, *INTERVAL, "superseded_by") == [
        ["Dana", IN_MARCH, IN_APRIL, second],
        ["Lee", IN_APRIL, IN_MAY, third],
        ["Kim", IN_MAY, None, None],
    ]


@requirement("read.revise.supersede")
def test_a_prior_with_an_end_is_retired_only_by_a_claim_that_starts_with_it(desk):
    subject, soon = desk.subject(), "2021-04-01T00:00:01Z"
    for scope, start in (("later", soon), ("together", APRIL)):
        desk.write(uncited(subject, scope=scope), observed_at=MARCH)
        desk.plant(subject, "Lee", scope=scope, valid_from=APRIL, valid_to="2199-01-01T00:00:00Z")

        desk.write(uncited(subject, "Kim", scope=scope), observed_at=start)

    ended = {each["scope"]: each for each in desk.stored(subject) if each["object"] == "Lee"}
    assert ended["later"]["superseded_by"] is None
    assert ended["together"]["superseded_by"] is not None
    assert ended["together"]["valid_to"] == IN_APRIL


@requirement("read.revise.supersede#1,2")
@pytest.mark.parametrize("way", WAYS)
def test_an_object_that_differs_only_slightly_retires_the_prior_however_it_is_written(desk, way):
    subject, names = desk.subject(), ["Dana", "dana", "dan"]

    for name in names:
        desk.state(
            way, uncited(subject, name) if way in DIRECT_WAYS else claim(subject, object=name)
        )

    first, second, third = (
        {each["object"]: each for each in desk.stored(subject)}[name] for name in names
    )
    for prior, successor in ((first, second), (second, third)):
        assert prior["valid_to"] == successor["valid_from"]
        assert prior["superseded_by"] == successor["claim_id"]
    assert third["valid_to"] is None


@requirement("read.revise.supersede#1,2")
def test_a_later_claim_retires_every_live_prior_on_its_line(desk):
    subject = collide(desk)

    desk.write(uncited(subject, "Kim"), observed_at=APRIL)

    assert [name for name, end in desk.cells(subject, "object", "valid_to") if not end] == ["Kim"]


@requirement("read.revise.supersede#3")
@needs("cli")
def test_of_two_writes_that_start_together_only_scoped_ones_retire_each_other(desk):
    unscoped, scoped = collide(desk), desk.subject()

    for name in ("Dana", "Lee"):
        desk.write(uncited(scoped, name, scope="emea"), observed_at=MARCH)

    assert desk.cells(unscoped, "object", "valid_to") == [["Dana", None], ["Lee", None]]
    assert desk.cells(scoped, "object", "valid_to") == [["Dana", IN_MARCH], ["Lee", None]]


@requirement("read.revise.supersede#1,2", "read.revise.dedup-key")
def test_a_fold_hides_neither_a_prior_nor_a_used_key_from_the_next_write(worlds):
    world = worlds.own(declarations={"table": [shaped(CLAIMS)]})
    writer = world.credential(**WRITER)

    for name, start in (("Dana", MARCH), ("Lee", APRIL), ("Dana", MAY)):
        world.write_claim(writer, CLAIMS, uncited("acme", name), dedup_key="e1", observed_at=start)
        world.fold(CLAIMS)

    stored = writer.query(f'SELECT {", ".join(INTERVAL)} FROM "{CLAIMS}" ORDER BY 1')
    assert stored.rows == [["Dana", IN_MARCH, IN_APRIL], ["Lee", IN_APRIL, None]]


@requirement("read.revise.supersede")
@advisory("upstream code")
def test_a_writer_retires_no_prior_that_it_cannot_read(desk):
    subject = desk.subject()
    desk.write(uncited(subject))

    desk.write(uncited(subject, "Lee"), by=desk.writer({"actions": ["write"], "tables": [CLAIMS]}))

    assert desk.cells(subject, "object", "valid_to") == [["Dana", None], ["Lee", None]]


@requirement("read.revise.validity-line")
def test_another_subject_predicate_or_scope_is_another_line(desk):
    subject, other = desk.subject(), desk.subject()
    desk.write(uncited(subject))

    desk.write(uncited(other, "Lee"))
    desk.write(uncited(subject, "Kim", predicate="ceo"))
    desk.write(uncited(subject, "Max", scope="emea"))
    desk.write(uncited(subject, "Sam", scope="apac"))

    assert desk.cells(subject, "object", "valid_to", "superseded_by") == [
        [name, None, None] for name in ("Dana", "Kim", "Max", "Sam")
    ]


@requirement("read.revise.validity-line")
def test_a_line_that_differs_only_in_case_or_length_is_another_line(desk):
    subject = desk.subject()
    line = {"subject": subject, "predicate": "cfo", "scope": "emea"}
    others = [{name: near} for name, text in line.items() for near in (text.upper(), text + "s")]
    desk.write(uncited(**line))

    for change in (*others, {"predicate": "cf"}, {"scope": "eme"}, {"scope": None}):
        desk.write(uncited(**line | change, object="Lee"))

    assert {end for (end,) in desk.cells(subject, "valid_to")} == {None}


@requirement("read.revise.validity-line")
def test_synthesis_retires_no_claim_on_another_line(desk):
    subject = desk.subject()
    lines = [{"scope": "emea"}, {}, {"predicate": "ceo"}, {"scope": "apac"}]
    stated = [claim(subject, object=f"name {n}", **line) for n, line in enumerate(lines)]

    desk.synthesize(*stated[:2])
    desk.synthesize(*stated[2:])

    assert desk.cells(subject, "valid_to") == [[None]] * len(lines)


@requirement("read.revise.weaker-contradiction")
@pytest.mark.parametrize("way", DIRECT_WAYS)
def test_a_weaker_direct_write_gets_an_end_and_leaves_the_prior_alone(desk, way):
    subject = desk.subject()
    desk.state(way, uncited(subject))

    desk.state(way, claim(subject, object="Lee", evidence=[desk.weakening]))

    ends = desk.cells(subject, "object", "valid_to", "superseded_by")
    assert [(name, end is not None, by) for name, end, by in ends] == [
        ("Dana", False, None),
        ("Lee", True, None),
    ]


@requirement("read.revise.weaker-contradiction")
def test_a_weaker_claim_gets_an_end_and_leaves_the_prior_alone(desk):
    subject = desk.subject()
    desk.write(uncited(subject))
    before = desk.cells(subject, *INTERVAL, "tier", "superseded_by")

    desk.synthesize(claim(subject, object="Lee"))

    prior, weaker = desk.cells(subject, *INTERVAL, "tier", "superseded_by")
    assert [prior] == before
    assert weaker[0] == "Lee"
    assert weaker[2] is not None


@requirement("read.revise.weaker-contradiction")
@advisory("upstream code")
def test_a_weaker_claim_lasts_thirty_days(desk):
    subject = contradict_weakly(desk, "Lee")

    assert desk.cells(subject, *INTERVAL) == [["Dana", IN_MARCH, None], ["Lee", IN_APRIL, IN_MAY]]


@requirement("read.revise.restatement")
def test_writing_a_live_claim_again_stores_nothing(desk):
    subject = desk.subject()
    desk.write(uncited(subject))
    before = desk.cells(subject, "claim_id", "confidence", "tier", "_run_id")

    desk.write(uncited(subject, confidence=0.1), dedup_key="fresh")
    desk.synthesize(claim(subject))

    assert desk.cells(subject, "claim_id", "confidence", "tier", "_run_id") == before


@requirement("read.revise.unscoped-collision#1,2")
def test_two_unscoped_writes_that_start_together_both_stay_live(desk):
    subject = collide(desk)

    desk.synthesize(claim(subject))

    assert desk.cells(subject, *INTERVAL) == [["Dana", IN_MARCH, None], ["Lee", IN_MARCH, None]]
    first, second = (each["claim_id"] for each in desk.stored(subject))
    assert any(second in json.dumps(letter) for letter in letters_naming(desk, first))


@requirement("read.revise.unscoped-collision")
@advisory("upstream code")
def test_writing_one_side_again_settles_a_collision(desk):
    subject = collide(desk)

    desk.write(uncited(subject, "Lee"), observed_at=APRIL)

    retired, kept = desk.stored(subject)
    assert [kept[name] for name in INTERVAL] == ["Lee", IN_MARCH, None]
    assert retired["superseded_by"] == kept["claim_id"]
    (letter,) = letters_naming(desk, retired["claim_id"])
    assert letter["reason"] == "unscoped-collision"
    assert kept["claim_id"] in letter["detail"]


@requirement("read.revise.unscoped-collision")
@advisory("this project")
def test_a_colliding_write_still_ends_an_earlier_claim(desk):
    subject = contradict_weakly(desk, "Max")

    desk.write(uncited(subject, "Lee"), observed_at=APRIL)

    assert desk.cells(subject, *INTERVAL)[:2] == [
        ["Dana", IN_MARCH, IN_APRIL],
        ["Lee", IN_APRIL, None],
    ]


@requirement("read.revise.unscoped-collision")
@advisory("this project")
def test_a_weaker_writer_can_neither_settle_nor_join_a_collision(desk):
    subject = collide(desk)

    for name in ("Lee", "Max"):
        desk.write(claim(subject, object=name, evidence=[desk.weakening]), observed_at=MARCH)

    ends = ["open" if end is None else "ended" for (end,) in desk.cells(subject, "valid_to")]

    assert ends == ["open", "open", "ended"]


@requirement("read.revise.direct-write#1,2")
@pytest.mark.parametrize("way", DIRECT_WAYS)
def test_only_a_claims_table_takes_a_direct_write(desk, way):
    stated = claim(subject := desk.subject())

    desk.state(way, stated)

    assert desk.cells(subject, "object") == [["Dana"]]
    for table in OTHER_SHAPES:
        assert "MemoryDirectWriteShapeRefused" in desk.objection(way, stated, into=table), table
    assert desk.objection(way, stated, into="inbox")


@requirement("read.revise.direct-write")
@advisory("upstream code")
def test_a_write_to_a_table_of_another_shape_is_refused_with_that_shape(desk):
    for table, shape in OTHER_SHAPES.items():
        reply = desk.post(body(claim(desk.subject()), into=table))

        assert reply.status == 400
        assert shape in reply.text


@requirement("read.revise.claim-fields")
def test_a_malformed_claim_is_refused(cli, token):
    faults = [
        *({field: " "} for field in ("subject", "predicate", "object")),
        {"confidence": -0.01},
        {"confidence": 1.01},
        {"evidence": [cite(-1)]},
        {"mood": "sure"},
    ]
    no_evidence = {name: value for name, value in claim().items() if name != "evidence"}

    for stated in (*(claim() | fault for fault in faults), no_evidence):
        cli.memory_refusal(token, "write", into=CLAIMS, claim=stated)
    for bound in (0, 1):
        cli.memory(token, "write", into=CLAIMS, claim=claim(f"at {bound}", confidence=bound))

    assert cli.query(f'SELECT subject FROM "{CLAIMS}" ORDER BY 1').rows == [["at 0"], ["at 1"]]


@requirement("read.revise.observed-at")
def test_a_claim_starts_when_it_was_observed_or_else_when_it_is_written(desk):
    subject = desk.subject()
    desk.write(uncited(subject), observed_at="2021-03-01T02:00:00+02:00")
    desk.write(uncited(subject, predicate="ceo"))

    # Both instants are from the target's clock, which need not agree with ours.
    sql = f"""SELECT abs(extract(epoch FROM valid_from) - extract(epoch FROM _ingested_at)) < 60
        FROM "{CLAIMS}" WHERE subject = '{subject}' AND predicate = 'ceo'"""
    assert desk.cells(subject, "predicate", "valid_from")[0] == ["cfo", IN_MARCH]
    assert desk.person.query(sql).rows == [[True]]


@requirement("read.revise.observed-order")
def test_a_write_dated_before_a_differing_claim_is_refused(cli, token):
    cli.memory(token, "write", into=CLAIMS, claim=claim(), observed_at=APRIL)
    earlier = {"into": CLAIMS, "observed_at": MARCH}

    refusal = cli.memory_refusal(token, "write", claim=claim(object="Lee"), **earlier)
    cli.memory(token, "write", claim=claim(predicate="ceo", object="Kim"), **earlier)

    assert "MemoryObservationOutOfOrder" in refusal.identifiers
    stored = cli.query(f'SELECT object, valid_to FROM "{CLAIMS}" ORDER BY 1')
    assert stored.rows == [["Dana", None], ["Kim", None]]


@requirement("read.revise.dedup-key#1,2")
def test_only_a_fresh_key_brings_back_a_retired_fact(desk):
    subject = desk.subject()
    desk.write(uncited(subject), dedup_key="e1", observed_at=MARCH)
    desk.write(uncited(subject, "Lee"), dedup_key="e1", observed_at=APRIL)

    desk.write(uncited(subject), dedup_key="e1", observed_at=MAY)
    redelivered = desk.cells(subject, *INTERVAL)
    desk.write(uncited(subject), dedup_key="e2", observed_at=MAY)

    assert redelivered == [["Dana", IN_MARCH, IN_APRIL], ["Lee", IN_APRIL, None]]
    assert desk.cells(subject, *INTERVAL) == [
        ["Dana", IN_MARCH, IN_APRIL],
        ["Lee", IN_APRIL, IN_MAY],
        ["Dana", IN_MAY, None],
    ]


@requirement("read.revise.dedup-key#1,2")
def test_ids_differ_for_keys_in_another_case_and_for_fields_that_join_alike(desk):
    subject = desk.subject()
    writes = [
        ("cfo", "Dana", "e1"),
        ("cfo", "Lee", "e1"),
        ("cfo", "Dana", "E1"),
        ("cfo", "Lee", "e10"),
        ("cf", "oDana", "e1"),
    ]

    for predicate, name, key in writes:
        desk.write(uncited(subject, name, predicate=predicate), dedup_key=key)

    assert desk.cells(subject, "object") == unordered([[name] for _, name, _ in writes])
