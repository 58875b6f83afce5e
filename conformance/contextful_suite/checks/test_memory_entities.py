"""read.resolve-entity: matching the mentions in a model's answer, and writing entities."""

import json
from concurrent.futures import ThreadPoolExecutor

from contextful_suite import advisory, requirement
from contextful_suite.checks import synthesizing
from contextful_suite.checks.remembered import CLAIMS, EDGES, ENTITIES, claim, entity_row, shaped
from contextful_suite.checks.synthesizing import answer, edge, reported

workshop = synthesizing.workshop

DIRECTORY = [
    entity_row("e1", "Acme", "ACME Ltd"),
    entity_row("e2", "Mercury", "Hermes"),
    entity_row("e3", "MERCURY", "hermes"),
    entity_row("e4", "Émile", "Globex"),
    entity_row("e5", "Globex"),
]


def prepare(workshop):
    workshop.note("quokka")
    workshop.cli.land(ENTITIES, DIRECTORY)


def about(*mentions):
    """An answer with a claim about each mention, whose object shows the mention in brackets."""
    return {"claims": [claim(each, f"is [{each}]", f"[{each}]") for each in mentions]}


def subjects(workshop):
    return {row["object"][1:-1]: row["subject"] for row in workshop.rows()}


def upserting(workshop, how, token, fields):
    usual = {"table": ENTITIES, "id": "e1", "kind": "company", "name": "Acme"}
    return how(token or workshop.token, "entity", "upsert", **usual | fields)


def upsert(workshop, token=None, **fields):
    return upserting(workshop, workshop.cli.memory, token, fields)


def refused(workshop, token=None, **fields):
    return upserting(workshop, workshop.cli.memory_refusal, token, fields).identifiers


def entities(workshop, table=ENTITIES):
    return {
        row["entity_id"]: (row["kind"], row["name"], json.loads(row["aliases"]))
        for row in workshop.rows(table)
    }


@requirement("read.resolve-entity.mention-match#1,2")
def test_an_exact_name_wins_and_then_any_sole_spelling_but_never_an_id(workshop):
    prepare(workshop)
    expected = {
        "Mercury": "Mercury",
        " MERCURY ": "MERCURY",
        "Globex": "Globex",
        "aCmE": "Acme",
        "  acme ltd ": "Acme",
        "éMILE": "Émile",
        "e1": "e1",
        "Acm": "Acm",
    }

    workshop.attempt(about(*expected, "mercury", "Hermes"))

    assert subjects(workshop) == expected


@requirement("read.resolve-entity.canonical-subject#1,2")
def test_synthesis_stores_the_entity_s_name_and_a_direct_write_what_was_written(workshop):
    prepare(workshop)
    (direct,) = about("acme LTD")["claims"]

    workshop.synthesize(about("ACME Ltd", "InitEch"))
    workshop.cli.memory(workshop.token, "write", into=CLAIMS, claim=direct)

    assert subjects(workshop) == {"ACME Ltd": "Acme", "InitEch": "InitEch", "acme LTD": "acme LTD"}


@requirement("read.resolve-entity.ambiguous-mention#1,2")
def test_a_claim_whose_subject_fits_two_entities_becomes_a_dead_letter(workshop):
    prepare(workshop)

    done = workshop.attempt(about("mercury", "Acme"))
    letters = workshop.letters()

    assert "mercury" not in subjects(workshop)
    assert len(letters) == 1
    assert "mercury" in json.dumps(letters)
    assert "MemoryEntityAmbiguous" in reported(done, letters)


@requirement("read.resolve-entity.ambiguous-mention")
@advisory("upstream code")
def test_an_ambiguous_mention_holds_up_neither_its_batch_nor_the_cursor(workshop):
    prepare(workshop)

    workshop.synthesize(about("hermes", "Acme"))

    assert subjects(workshop) == {"Acme": "Acme"}
    assert [letter["reason"] for letter in workshop.letters()] == ["MemoryEntityAmbiguous"]
    assert workshop.synthesize(model="another").sent == []


@requirement("read.resolve-entity.edge-endpoint#1,2")
def test_an_edge_with_an_unknown_end_becomes_a_dead_letter(workshop):
    prepare(workshop)
    edges = [edge("Nobody", "Acme"), edge("Acme", "Nowhere"), edge("Acme", "Globex")]

    done = workshop.attempt(answer(edges=edges))
    letters = workshop.letters()

    assert {(row["source_id"], row["target_id"]) for row in workshop.rows(EDGES)} <= {("e1", "e5")}
    assert len(letters) == 2
    assert "Nobody" in json.dumps(letters)
    assert "Nowhere" in json.dumps(letters)
    assert "MemoryEdgeEndpointUnresolved" in reported(done, letters)


@requirement("read.resolve-entity.edge-endpoint")
@advisory("upstream code")
def test_an_edge_s_type_is_judged_first_and_an_ambiguous_end_is_called_so(workshop):
    prepare(workshop)

    workshop.synthesize(answer(edges=[edge("Nobody", "Acme", "admires"), edge("Acme", "hermes")]))

    reasons = sorted(letter["reason"] for letter in workshop.letters())
    assert reasons == ["MemoryEntityAmbiguous", "MemoryUndeclaredRelation"]


@requirement("read.resolve-entity.no-geospatial-type")
def test_a_column_cannot_be_given_a_geospatial_type(cli):
    rows = [{"place": "POINT (2 48)"}]
    for kind in ("geometry", "geography", "point"):
        cli.declare({"sites": {"columns": {"place": kind}}})
        cli.refusal(*cli.landing("sites", rows))
    cli.declare({"sites": {}})
    cli.refusal(*cli.landing("sites", rows, types={"place": "geometry"}))

    cli.declare({"sites": {"columns": {"place": "utf8"}}})
    cli.land("sites", rows)

    assert cli.query("SELECT place FROM sites").rows == [["POINT (2 48)"]]


@requirement("read.resolve-entity.entity-upsert")
def test_an_upsert_goes_to_the_first_entities_table_where_synthesis_finds_it(workshop):
    spare = "memory/also_entities"
    tables = [shaped(CLAIMS), *(shaped(name, "memory_entities") for name in (ENTITIES, spare))]
    workshop.cli.declare({"notes": {}}, table=tables)
    workshop.note("quokka")
    workshop.cli.land(spare, [entity_row("s1", "Globex")])

    upsert(workshop, alias="ACME Ltd")
    refused(workshop, table=spare, id="e2", name="Initech")
    workshop.synthesize(about("acme ltd", "globex"))

    assert entities(workshop) == {"e1": ("company", "Acme", ["ACME Ltd"])}
    assert list(entities(workshop, spare)) == ["s1"]
    assert subjects(workshop) == {"acme ltd": "Acme", "globex": "globex"}


@requirement("read.resolve-entity.entity-upsert#2")
def test_an_upsert_needs_both_read_and_write(workshop):
    refused(workshop, workshop.mint(action="read"), id="reader", name="Reader")
    refused(workshop, workshop.mint(action="write"), id="writer", name="Writer")
    upsert(workshop, workshop.mint(table=ENTITIES))

    assert list(entities(workshop)) == ["e1"]


@requirement("read.resolve-entity.upsert-fields#1,2")
def test_fields_are_trimmed_and_none_may_then_be_empty(workshop):
    for blank in ({"id": " "}, {"kind": ""}, {"name": "\t"}, {"alias": ["Globex Ltd", " "]}):
        fields = {"id": "e2", "name": "Globex"} | blank
        assert "MemoryEntityFieldEmpty" in refused(workshop, **fields)

    upsert(workshop, id=" e1 ", kind=" company\t", name=" Acme Co ", alias=" ACME Ltd ")

    assert entities(workshop) == {"e1": ("company", "Acme Co", ["ACME Ltd"])}


@requirement("read.resolve-entity.upsert-merge#1,2")
def test_an_upsert_replaces_kind_and_name_and_adds_to_the_aliases(workshop):
    upsert(workshop, alias=["Zenith", "ACME Ltd"])

    upsert(workshop, kind="group", name="Acme Group", alias=["Roadrunner", "acme ltd", "Apex"])

    aliases = ["Zenith", "ACME Ltd", "Roadrunner", "Apex"]
    assert entities(workshop) == {"e1": ("group", "Acme Group", aliases)}


@requirement("read.resolve-entity.alias-conflict")
def test_a_spelling_that_another_entity_holds_is_refused_in_any_case(workshop):
    upsert(workshop, alias="ACME Ltd")
    taken = [{key: each} for key in ("name", "alias") for each in ("aCME", "acme ltd")]

    for spelling in taken:
        fields = {"id": "e2", "name": "Globex"} | spelling
        assert "MemoryEntityAliasConflict" in refused(workshop, **fields)
    upsert(workshop, name="ACME Ltd", alias="Acme")
    upsert(workshop, id="e3", name="Acme Labs")

    assert sorted(entities(workshop)) == ["e1", "e3"]


@requirement("read.resolve-entity.upsert-whole-table")
def test_an_upsert_that_cannot_read_every_entity_is_refused(workshop):
    workshop.cli.land(ENTITIES, DIRECTORY)
    short, enough = (workshop.mint(max_rows=len(DIRECTORY) + spare) for spare in (-1, 0))

    refusal = refused(workshop, short, id="refused", name="Initech")
    upsert(workshop, enough, id="stored", name="Umbrella")

    assert "MemoryEntityTableTruncated" in refusal
    assert set(entities(workshop)) - {row["entity_id"] for row in DIRECTORY} == {"stored"}


@requirement("read.resolve-entity.upsert-serial")
def test_concurrent_upserts_lose_no_alias(workshop):
    aliases = [f"alias {number}" for number in range(4)]
    upsert(workshop)

    with ThreadPoolExecutor(len(aliases)) as pool:
        list(pool.map(lambda alias: upsert(workshop, alias=alias), aliases))

    assert sorted(entities(workshop)["e1"][2]) == aliases


@requirement("read.resolve-entity.upsert-serial")
def test_an_upsert_replaces_a_row_that_is_stamped_ahead_of_the_clock(workshop):
    workshop.cli.land(ENTITIES, [entity_row("e1", "Acme", "Old")], at="2090-01-01T00:00:00Z")

    upsert(workshop, alias="New")

    assert entities(workshop) == {"e1": ("company", "Acme", ["Old", "New"])}


@requirement("read.resolve-entity.upsert-availability")
def test_an_entities_table_with_availability_takes_no_upsert(workshop):
    plain = shaped(ENTITIES, "memory_entities")
    timed = plain | {
        "columns": [*plain["columns"], "known_at", "digest"],
        "available_time": {"column": "known_at", "zone": "UTC"},
        "content_hash_column": "digest",
    }

    workshop.cli.declare(table=[timed])
    refusal = refused(workshop, id="e2", name="Globex")
    workshop.cli.declare(table=[plain])
    upsert(workshop)

    assert "MemoryEntityAvailabilityDeclared" in refusal
    assert list(entities(workshop)) == ["e1"]
