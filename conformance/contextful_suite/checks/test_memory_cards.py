"""read.resolve-entity: the entity card, ownership and nearness."""

import json

import pytest

from contextful_suite import (
    Answer,
    Refusal,
    advisory,
    invented,
    needs,
    requirement,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.audit_chain import reads
from contextful_suite.checks.recollections import by_card
from contextful_suite.checks.remembered import (
    CLAIM_TYPES,
    CLAIMS,
    EDGE_TYPES,
    EDGES,
    ENTITIES,
    claim_row,
    edge_row,
    entity_row,
    shaped,
)
from contextful_suite.harness.errors import LeftOut

directory = shared_world("directory")
reader = shared_caller("directory", "reader")
places = shared_world("places")
surveyor = shared_caller("places", "surveyor")

TOOL = "memory.explain"
ACME = {"entity_id": "e1", "kind": "company", "name": "Acme", "aliases": ["ACME Ltd", "アクメ"]}
OWNERS = f"SELECT principal FROM \"{EDGES}__owners\" WHERE artifact = '{{}}' ORDER BY position"
CLOSURE = f'"{EDGES}__closure"'


def card(caller, reference, **arguments):
    return caller.call(TOOL, table=ENTITIES, reference=reference, **arguments)


def ask(caller, sql):
    """The rows of a question that the contract gives no way to put, through the kit's own views."""
    reply = caller.attempt("context.query", sql=sql)
    if isinstance(reply, Refusal):
        raise LeftOut("the target does not offer the views of ownership and nearness")
    return reply.rows


def owners(caller, artifact):
    return [principal for (principal,) in ask(caller, OWNERS.format(artifact))]


def near(caller, place):
    join = f"sites JOIN {CLOSURE} AS enclosing ON enclosing.place = sites.place"
    return sorted(
        site for (site,) in ask(caller, f"SELECT id FROM {join} WHERE ancestor = '{place}'")
    )


def untimed(payload):
    """Without the duration, and the statement, which may spell the present instant."""
    if "contextful.internals" not in payload:
        return payload
    internals = payload["contextful.internals"] | {"elapsed_ms": None, "sql": None}
    return payload | {"contextful.internals": internals}


@pytest.fixture
def acme(cli):
    """A project with one entity and one claim about it."""
    cli.declare({"notes": {}}, table=[shaped(CLAIMS), shaped(ENTITIES, "memory_entities")])
    cli.land("notes", [{"id": 1}], run="r1")
    cli.land(ENTITIES, [entity_row("e1", "Acme")])
    cli.land(CLAIMS, [claim_row("c1", "Acme")], types=CLAIM_TYPES)
    return cli


@requirement("read.resolve-entity.knowledge-card")
def test_a_name_or_alias_in_any_script_gives_the_entity(reader):
    for reference in ("Acme", " acme ltd ", "アクメ"):
        entity = card(reader, reference)["entity"] or {}
        assert {member: entity.get(member) for member in ACME} == ACME
    for reference, entity_id in {
        "москва": "e4",
        "Mercury": "e3",
        "MERCURY": "e2",
        "\tMercury\n": "e3",
        "globex": "e5",
        "SOCIÉTÉ GÉNÉRIQUE": "e5",
        "île longue": "e9",
        "A,B": "e9",
        'say "hi"': "e9",
    }.items():
        assert (card(reader, reference)["entity"] or {}).get("entity_id") == entity_id, reference


@requirement("read.resolve-entity.knowledge-card")
def test_a_part_of_a_name_or_alias_gives_no_entity(reader):
    for reference in (
        "Acm",
        "cme",
        "Acmes",
        "Ac_e",
        "ACME L",
        "Ltd",
        "ACME  Ltd",
        "Ile Longue",
        "ACME Ltd.",
        "アク",
        "E1",
        "[]",
    ):
        assert card(reader, reference)["entity"] is None, reference


@requirement("read.resolve-entity.knowledge-card")
@advisory("upstream code")
def test_an_aliases_cell_that_does_not_parse_means_no_aliases(reader):
    assert card(reader, "Москва")["entity"]["aliases"] == []


@requirement("read.resolve-entity.knowledge-card", "read.resolve-entity.card-claims")
@advisory("upstream code")
def test_a_card_has_upstream_s_members_and_its_claims_as_a_recall(reader):
    answer = card(reader, "Acme", claims=CLAIMS)

    assert {member: answer["entity"].get(member) for member in ACME} == ACME
    assert {"columns", "rows", "truncated", "contextful.recall"} <= set(answer["claims"])


@requirement("read.resolve-entity.card-candidates#1,2")
def test_an_unresolved_reference_lists_its_matches_in_order(reader):
    expected = {"mercury": ["e10", "e2", "e3"], "Nobody": [], "e1": [], "%": [], "' OR ''='": []}
    expected |= {
        "Argo": ["e6", "e7", "e8"],
        " argo ": ["e6", "e7", "e8"],
        "Twin": ["e5", "e7"],
        "Merc": [],
    }

    for reference, candidates in expected.items():
        for arguments in ({}, {"claims": CLAIMS}):
            answer = card(reader, reference, **arguments)
            assert (answer["entity"], answer["candidates"]) == (None, candidates), reference


@requirement("read.resolve-entity.card-claims#1,2")
def test_a_card_has_the_live_evidenced_claims_under_its_id_or_name(directory, reader):
    def claim_ids(caller, reference="acme ltd"):
        claims = card(caller, reference, claims=CLAIMS)["claims"]
        return sorted(row[claims["columns"].index("claim_id")] for row in claims["rows"])

    for reference in ("Acme", "ACME", " Acme ", "acme ltd", *ACME["aliases"]):
        assert claim_ids(reader, reference) == ["by-id", "by-name"], reference
    assert claim_ids(reader, "zoë o'hara") == ["by-odd-name"]
    assert claim_ids(reader, "Hermes") == ["longer-id", "of-another"]
    assert claim_ids(reader, "Globex") == []
    assert claim_ids(directory.credential(tables=["*"])) == ["by-id", "by-name", "guarded"]
    assert not card(reader, "Acme").payload.get("claims")


@requirement("read.resolve-entity.knowledge-card", "read.resolve-entity.card-claims#1")
def test_a_card_comes_from_the_entities_table_that_was_named(reader):
    for table, entity_id, own in (
        (ENTITIES, "e1", "by-id"),
        ("memory/people", "p1", "of-a-person"),
    ):
        answer = reader.call(TOOL, table=table, reference="Acme", claims=CLAIMS)

        assert answer["entity"]["entity_id"] == entity_id
        assert Answer(answer["claims"]).column("claim_id") == unordered([own, "by-name"])


@requirement("read.resolve-entity.card-claims")
def test_a_card_has_each_live_claim_once_whatever_its_scope_or_end(reader):
    assert by_card(reader, "Solo").column("claim_id") == unordered(
        ["by-both", "scoped", "ends-later"]
    )


@requirement("read.resolve-entity.card-authorization#1,2")
def test_an_ungranted_claims_table_leaves_no_trace_in_the_card(directory, reader):
    answer = card(directory.credential(tables=[ENTITIES]), "Acme", claims=CLAIMS, internals=True)

    assert "claims" in card(reader, "Acme", claims=CLAIMS)
    assert answer["entity"]["entity_id"] == "e1"
    assert "claims" not in answer
    assert CLAIMS not in answer.text


@requirement("read.resolve-entity.card-authorization#1,2")
def test_an_ungranted_table_is_passed_over_whatever_it_is_and_whoever_is_meant(directory):
    unread = {"actions": ["write"], "tables": [CLAIMS]}
    caller = directory.credential(grants=[{"tables": [ENTITIES, "notes"]}, unread])

    for table in (CLAIMS, EDGES, "payroll", "memory/absent"):
        for reference in ("Acme", "mercury", "Nobody"):
            answer = card(caller, reference, claims=table)

            assert "claims" not in answer
            assert table not in answer.text


@requirement("read.resolve-entity.card-authorization#2")
def test_an_ungranted_claims_table_leaves_no_trace_in_the_audit_entry(acme):
    server = acme.mcp(acme.mint(table=ENTITIES))
    card(server, "Acme", claims=CLAIMS)
    server.finish()

    recorded = json.dumps(reads(acme))

    assert ENTITIES in recorded
    assert CLAIMS not in recorded


@requirement("read.resolve-entity.card-not-entities#1,2")
def test_only_a_granted_table_is_said_not_to_hold_entities(directory, reader):
    outsider = directory.credential(tables=["notes"])

    def identifier(caller, table):
        return caller.call_refusal(TOOL, table=table, reference="Acme").identifier

    assert card(reader, "Acme")["entity"]
    assert {identifier(reader, table) for table in ("notes", CLAIMS, EDGES)} == {
        "MemoryExplainNotEntities"
    }
    assert {identifier(outsider, table) for table in ("payroll", CLAIMS, ENTITIES, "absent")} == {
        "EnforceUnknownRelation"
    }


@requirement("read.resolve-entity.card-cli-verb")
def test_the_explain_verb_prints_and_records_what_the_tool_does(acme):
    token = acme.mint()
    asked = [{}, {"claims": CLAIMS}, {"claims": CLAIMS, "internals": True}]
    server = acme.mcp(token)
    served = [untimed(card(server, "acme", **arguments).payload) for arguments in asked]
    server.finish()

    printed = [
        untimed(acme.memory(token, "explain", table=ENTITIES, reference="acme", **arguments).json)
        for arguments in asked
    ]
    entries = [entry | {"contextful.read.at": None} for entry in reads(acme)]

    assert printed == served
    assert len(entries) == 2 * len(asked)
    assert entries[len(asked) :] == entries[: len(asked)]


@pytest.fixture
def two_entities(worlds):
    world = worlds.own(
        tables={"notes": {}}, declarations={"table": [shaped(ENTITIES, "memory_entities")]}
    )
    world.land(ENTITIES, [entity_row("e1", "Acme", "Apex"), entity_row("e2", "Globex")])
    return world


def known(world):
    caller = world.credential(tables=["*"])
    return [name for name in ("Apex", "Zenith", "Globex") if card(caller, name)["entity"]]


@requirement("read.resolve-entity.graph-index#1,2")
def test_a_card_follows_each_commit_and_the_caller_s_grants(two_entities):
    assert known(two_entities) == ["Apex", "Globex"]
    two_entities.credential(tables=["notes"]).call_refusal(TOOL, table=ENTITIES, reference="Apex")
    two_entities.land(ENTITIES, [entity_row("e1", "Acme", "Zenith")])
    assert known(two_entities) == ["Zenith", "Globex"]
    two_entities.fold(ENTITIES)
    assert known(two_entities) == ["Zenith", "Globex"]
    two_entities.land(ENTITIES, [entity_row("e2", "Apex")])
    assert known(two_entities) == ["Apex", "Zenith"]


@requirement("read.resolve-entity.graph-index#1,2")
@needs("time")
def test_a_card_follows_an_erasure(two_entities):
    two_entities.anchor()
    assert known(two_entities) == ["Apex", "Globex"]
    two_entities.erase(key_set={"column": "entity_id", "keys": ["e2"]})
    assert known(two_entities) == ["Apex"]


@requirement("read.resolve-entity.graph-index#1,2")
def test_ownership_follows_each_commit_and_erasure(worlds):
    world = worlds.own("places")
    world.anchor()
    caller = world.caller("surveyor")
    assert owners(caller, "ledger") == ["cy"]

    world.land(EDGES, [edge_row("o5", "ledger", "di", "owned_by")], types=EDGE_TYPES)
    assert owners(caller, "ledger") == ["di"]
    world.erase(key_set={"column": "edge_id", "keys": ["o5"]})
    assert owners(caller, "ledger") == []


def deeds():
    """Unlike `places`, it declares nothing that upstream lacks, so a check on it binds."""
    runs = [
        [("o1", "ada")],
        # The order of the principals is neither that of the edges' ids nor that of the rows.
        [("o2", "zed"), ("o3", "bo"), ("o4", "cy")],
        [("o5", "max")],
    ]
    rows = [[edge_row(id, "report", owner, "owned_by") for id, owner in run] for run in runs]
    return {
        "declarations": {
            "table": [shaped(EDGES, "memory_edges")],
            "relation": {"declared": ["owned_by"]},
        },
        "steps": [{"land": {"table": EDGES, "rows": each, "types": EDGE_TYPES}} for each in rows],
    }


@requirement("read.resolve-entity.ownership-answer")
def test_owners_that_landed_together_are_ordered_by_their_own_ids(worlds):
    caller = worlds.shared("deeds", deeds).credential(tables=["*"])

    assert owners(caller, "report") == ["max", "bo", "cy", "zed", "ada"]


@requirement("read.resolve-entity.ownership-answer")
def test_all_owners_come_newest_first_and_then_by_id(places, surveyor):
    assert owners(surveyor, "report") == ["bo", "zed", "ada"]
    assert owners(surveyor, "paris") == []
    # One who owns by two edges stands where the newer puts them.
    assert owners(surveyor, "deed")[:2] == ["ivy", "hal"]
    places.credential(tables=["sites"]).refusal(OWNERS.format("report"))


@requirement("read.resolve-entity.ownership-answer", "read.resolve-entity.nearness-closure")
@advisory("this project")
def test_ownership_and_nearness_are_views_beside_an_edges_table(surveyor):
    """Without this, a reference that lost its views would only have their checks left out."""
    assert surveyor.query(OWNERS.format("ledger")).rows == [["cy"]]
    assert surveyor.query(f"SELECT count(*) > 0 FROM {CLOSURE}").rows == [[True]]


@requirement("read.resolve-entity.nearness-closure")
def test_a_site_is_near_its_place_and_all_that_encloses_it(surveyor):
    assert near(surveyor, "earth") == ["bakery", "embassy", "mill"]
    assert near(surveyor, "paris") == ["bakery", "embassy"]
    assert near(surveyor, "marais") == ["bakery"]
    assert near(surveyor, "loop-b") == ["maze"]


@requirement("read.resolve-entity.nearness-closure")
@invented
def test_a_chain_climbs_through_every_parent_type_and_no_other(surveyor):
    upward = ["drawer", "study", "villa", "riviera", "europe", "earth"]

    for place, enclosing in (("drawer", upward), ("study", upward[1:]), ("earth", ["earth"])):
        rows = ask(surveyor, f"SELECT ancestor FROM {CLOSURE} WHERE place = '{place}'")

        assert {ancestor for (ancestor,) in rows} == set(enclosing), place


@requirement("read.traverse.only-walkable#1")
@invented
def test_no_hop_crosses_a_type_that_is_declared_unwalkable(surveyor):
    for hops, edges in ((1, {"p8"}), (3, {"p8", "p9", "p10", "p11"})):
        answer = surveyor.call("memory.traverse", table=EDGES, seed="drawer", hops=hops)

        cells = {str(cell) for row in answer.rows for cell in row}
        assert cells & {*edges, "t1", "t2", "s3"} == edges


@requirement("read.resolve-entity.nearness-unmapped")
def test_a_site_off_the_map_is_kept_with_a_null(surveyor):
    enclosing = "enclosing.place = sites.place AND ancestor IN ('earth', 'loop-b')"

    rows = ask(
        surveyor, f"SELECT id, ancestor FROM sites LEFT JOIN {CLOSURE} AS enclosing ON {enclosing}"
    )

    mapped = [["bakery", "earth"], ["embassy", "earth"], ["mill", "earth"], ["maze", "loop-b"]]
    assert rows == unordered([*mapped, ["temple", None], ["raft", None]])
