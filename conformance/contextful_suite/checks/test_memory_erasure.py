"""disclosure.erase: what memory drew from a row goes with that row."""

import json

from contextful_suite import advisory, requirement
from contextful_suite.checks import synthesizing
from contextful_suite.checks.erasing import TICKETS, forgetting, places_holding, remaining
from contextful_suite.checks.remembered import (
    CLAIM_TYPES,
    CLAIMS,
    EDGES,
    ENTITIES,
    WRITER,
    cite,
    claim,
    claim_row,
    entity_row,
    shaped,
)
from contextful_suite.checks.synthesizing import SECOND, edge

workshop = synthesizing.workshop

LEVELS = 16


def land_chains(workshop, **lengths):
    """A note for each customer, and a chain of claims of which the first cites that note."""
    cli = workshop.cli
    workshop.declare({"notes": TICKETS})
    cli.land("notes", [{"id": who, "customer": who} for who in lengths], run="r1")
    rows = []
    for seq, (who, length) in enumerate(lengths.items()):
        source = cite(seq)
        for level in range(length):
            rows.append(claim_row(f"{who}-{level}", object=who, evidence=[source]))
            source = cite(len(rows) - 1, CLAIMS, "chains")
    cli.land(CLAIMS, rows, run="chains", types=CLAIM_TYPES)


@requirement("disclosure.erase.cascade")
def test_sixteen_levels_of_derived_claims_go_with_their_row(workshop):
    land_chains(workshop, ada=LEVELS, bo=2)
    shared = claim_row("both", object="both", evidence=[cite(1), cite(0, CLAIMS, "chains")])
    workshop.cli.land(SECOND, [shared], types=CLAIM_TYPES)

    workshop.cli.erase(["notes"], subject="ada")

    assert workshop.objects() == ["bo", "bo"]
    assert workshop.objects(SECOND) == []


@requirement("disclosure.erase.cascade")
def test_nothing_that_a_model_said_of_an_erased_row_stays_in_any_file(workshop):
    cli = workshop.cli
    workshop.declare({"notes": TICKETS})
    cli.land(ENTITIES, [entity_row("e1", "Acme"), entity_row("e2", "Globex")])
    cli.land("notes", [{"id": "n1", "customer": "bo", "text": "wombat"}], run="r1")
    workshop.synthesize({"claims": [claim(object="wombat")], "edges": [edge("Globex", "Acme")]})
    cli.land("notes", [{"id": "n2", "customer": "ada", "text": "quokka"}], run="r2")
    workshop.failure("The note speaks of a quokka.")
    derived = claim(predicate="pet", object="quokka", evidence=[cite(run="r2")])
    workshop.attempt(
        {"claims": [derived], "edges": [edge("Acme", "Globex"), edge("Acme", "quokka")]}
    )
    assert workshop.objects() == ["quokka", "wombat"]
    assert "quokka" in json.dumps(workshop.letters())

    receipt = cli.erase(["notes"], subject="ada")

    assert workshop.objects() == ["wombat"]
    assert "e1" not in [row["source_id"] for row in workshop.rows(EDGES)]
    assert "quokka" not in json.dumps(workshop.letters())
    # A target may take a day to collect its files, unless it says that it has.
    if receipt.get("physical_collection") == "complete":
        assert places_holding(cli, ["quokka"]) == {"quokka": []}


@requirement("disclosure.erase.cascade")
@advisory("this project")
def test_a_claim_goes_though_the_version_that_it_cites_was_folded_away(worlds):
    world = worlds.own(
        tables={"notes": {**TICKETS, "primary_key": ["id"]}},
        declarations={"table": [shaped(CLAIMS)]},
    )
    notes = [{"id": who, "customer": who} for who in ("ada", "bo")]
    world.land("notes", notes, run="r1")
    writer = world.credential(grants=[WRITER])
    for seq, who in enumerate(("ada", "bo")):
        world.write_claim(writer, CLAIMS, claim(who, evidence=[cite(seq)]))
    world.land("notes", notes, run="r2")
    world.fold("notes")
    world.collect("notes")

    world.erase("ada", ["notes"])

    assert writer.query(f'SELECT subject FROM "{CLAIMS}"').rows == [["bo"]]


@requirement("disclosure.erase.cascade-unbounded")
def test_a_cascade_of_seventeen_levels_is_refused_and_changes_nothing(workshop):
    cli = workshop.cli
    land_chains(workshop, ada=LEVELS + 1, bo=LEVELS)
    cli.erase(["notes"], subject="bo")

    refusal = cli.refusal(*cli.erasing(["notes"], subject="ada"), variables=forgetting(cli))

    assert "ErasureCascadeUnbounded" in refusal.identifiers
    assert remaining(cli, "notes") == ["ada"]
    assert workshop.objects() == ["ada"] * (LEVELS + 1)
