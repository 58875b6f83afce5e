"""read.synthesize: what becomes of the model's answers."""

import hashlib
import json
import time

from contextful_suite import advisory, invented, requirement
from contextful_suite.checks import synthesizing
from contextful_suite.checks.credentials import verified
from contextful_suite.checks.remembered import (
    CLAIM_TYPES,
    CLAIMS,
    EDGES,
    ENTITIES,
    claim,
    claim_row,
    entity_row,
)
from contextful_suite.checks.synthesizing import INVALID, SECOND, answer, edge, filling
from contextful_suite.harness.endpoint import RawReply
from contextful_suite.model.store import instant

workshop = synthesizing.workshop

COMPANIES = [entity_row("e1", "Acme", "ACME Ltd"), entity_row("e2", "Globex")]
THIRD_PARTY = "ingested:third-party"


def completion(content):
    return json.dumps({"choices": [{"message": {"role": "assistant", "content": content}}]})


def land_a_prior(workshop):
    workshop.cli.land(CLAIMS, [claim_row("prior", "Acme", object="Lee")], types=CLAIM_TYPES)


@requirement("read.synthesize.endpoint-failure")
def test_a_failed_reply_ends_the_pass_and_loses_nothing(workshop):
    workshop.note("quokka")
    valid = completion(json.dumps(answer("Lee")))
    replies = [
        RawReply(429, valid),
        RawReply(503, valid),
        RawReply(200, "<html>Busy</html>"),
        RawReply(200, '{"choices": []}'),
        RawReply(200, completion(None)),
    ]

    failed = [workshop.failure(reply, answer("Lee")).sent for reply in replies]

    assert failed == [[["quokka"]]] * len(replies)
    assert workshop.letters() == []
    assert workshop.synthesize(answer("Dana")).sent == [["quokka"]]
    assert workshop.objects() == ["Dana"]


@requirement("read.synthesize.answer-schema")
def test_an_answer_may_be_bare_or_fenced_and_may_have_edges(workshop):
    workshop.note(*map(filling, ("quokka", "wombat", "numbat")))

    done = workshop.synthesize(
        answer("Ada", edges=[]),
        f"```json\n{json.dumps(answer('Bo'))}\n```",
        f"\n```\n{json.dumps(answer('Cy'), indent=2)}\n```\n",
    )

    assert len(done.calls) == 3
    assert workshop.objects() == ["Ada", "Bo", "Cy"]


@requirement("read.synthesize.answer-schema#1,2")
def test_one_fault_invalidates_a_whole_answer(workshop):
    sound = claim(object="Lee")
    faulty = [
        {"claims": [sound], "remarks": "none"},
        {"edges": []},
        {"claims": [sound, claim(tier="curated")]},
        {"claims": [sound, claim(confidence=1.5)]},
        {"claims": [sound, claim(subject=" ")]},
        {"claims": [sound], "edges": [edge("Acme", "Globex") | {"weight": 1}]},
        {"claims": sound},
        [sound],
    ]
    workshop.note(*(filling(f"row {number} ") for number in range(len(faulty))))

    done = workshop.synthesize(*(said for fault in faulty for said in (fault, answer("Dana"))))

    assert len(done.calls) == 2 * len(faulty)
    assert workshop.objects() == ["Dana"]


@requirement("read.synthesize.extract-attempts#1,2")
def test_each_batch_has_its_own_retries_and_a_valid_one_commits(workshop):
    workshop.note(*map(filling, ("quokka", "wombat", "numbat")))

    done = workshop.synthesize(
        *(said for name in ("Ada", "Bo", "Cy") for said in (INVALID, answer(name)))
    )

    assert done.sent == [[word] for word in ("quokka", "wombat", "numbat") for _ in range(2)]
    assert workshop.objects() == ["Ada", "Bo", "Cy"]
    assert workshop.letters() == []
    assert workshop.synthesize(model="another").sent == []


@requirement("read.synthesize.extract-attempts")
def test_the_retries_end_after_the_same_number_each_time(workshop):
    workshop.note("quokka")

    first, second = workshop.failure(INVALID), workshop.failure("[]")

    assert len(first.calls) == len(second.calls) > 1


@requirement("read.synthesize.attempt-count")
def test_a_synthesis_batch_gets_three_attempts(workshop):
    workshop.note("quokka")

    too_late = workshop.failure(INVALID, INVALID, INVALID, answer("Lee"))
    in_time = workshop.synthesize(INVALID, INVALID, answer("Dana"))

    assert (len(too_late.calls), len(in_time.calls)) == (3, 3)
    assert workshop.objects() == ["Dana"]


@requirement("read.synthesize.attempt-count")
def test_what_a_retry_says_depends_on_what_was_wrong(workshop):
    workshop.note("quokka")
    unsure = json.dumps({"claims": [claim(confidence=7)]})

    def feedback(*script):
        """Each call, less any quotation of the answers themselves."""
        calls = workshop.failure(*script).calls
        return [call.text.replace(INVALID, "").replace(unsure, "") for call in calls]

    prose = feedback(INVALID)
    unsure_first = feedback(unsure)
    unsure_second = feedback(INVALID, unsure)

    assert prose[0] != prose[1] != unsure_first[1]
    assert prose[2] != unsure_second[2]


@requirement("read.synthesize.dead-letter#1,2")
def test_an_exhausted_batch_leaves_a_dead_letter_and_waits_for_the_next_pass(workshop):
    workshop.note("quokka")

    done = workshop.failure(INVALID)
    letters = workshop.letters()

    assert "MemoryExtractExhausted" in done.output.identifiers
    assert letters
    assert INVALID in letters[0]["response"]
    assert letters[0]["template_hash"]
    assert letters[0]["reason"]
    assert workshop.synthesize(answer("Dana")).sent == [["quokka"]]


@requirement("read.synthesize.dead-letter")
@advisory("upstream code")
def test_one_dead_letter_holds_the_last_answer_and_earlier_batches_remain(workshop):
    workshop.note(filling("quokka"), filling("wombat"))

    done = workshop.failure(answer("Dana"), "first", "second", "third")
    system = done.calls[0].body["messages"][0]["content"]

    assert [
        (letter["stage"], letter["reason"], letter["response"], letter["template_hash"])
        for letter in workshop.letters()
    ] == [
        (
            "extract",
            "MemoryExtractExhausted",
            "third",
            "sha256:" + hashlib.sha256(system.encode()).hexdigest(),
        )
    ]
    assert workshop.objects() == ["Dana"]


@requirement("read.synthesize.consolidated-commit")
def test_a_claim_is_resolved_retires_its_prior_and_is_recalled(workshop):
    workshop.note("quokka")
    workshop.cli.land(ENTITIES, COMPANIES)
    land_a_prior(workshop)

    workshop.synthesize({"claims": [claim("acme ltd")]})
    rows = {row["object"]: row for row in workshop.rows()}

    assert workshop.recalled("Acme") == ["Dana"]
    assert rows["Lee"]["superseded_by"] == rows["Dana"]["claim_id"]
    assert rows["Lee"]["valid_to"] == rows["Dana"]["valid_from"]


@requirement("read.synthesize.consolidated-commit")
@advisory("upstream code")
def test_a_claim_is_valid_from_its_pass_and_not_from_its_row(workshop):
    workshop.cli.land("notes", [{"text": "quokka"}], run="r1", at="2020-01-01T00:00:00Z")

    before = time.time()
    workshop.synthesize(answer("Dana"))
    (row,) = workshop.rows()

    assert before - 1 <= instant(row["valid_from"]).timestamp() <= time.time()


@requirement("read.synthesize.stored-edges")
def test_an_edge_is_stored_once_between_ids_in_the_first_edges_table(workshop):
    workshop.note(filling("quokka"), filling("wombat"))
    workshop.cli.land(ENTITIES, COMPANIES)

    workshop.synthesize(answer("Dana", edges=[edge("acme ltd", "Globex")]))
    walk = workshop.cli.mcp(workshop.token).call("memory.traverse", table=EDGES, seed="e1")
    stored = [(row["rel_type"], row["source_id"], row["target_id"]) for row in workshop.rows(EDGES)]

    assert stored == [("supports", "e1", "e2")]
    assert walk.column("target_id") == ["e2"]
    assert workshop.rows("memory/spare_edges") == []


@requirement("read.synthesize.attribution")
def test_a_claim_names_its_principal_its_agent_and_the_last_block_of_its_credential(workshop):
    cli = workshop.cli
    workshop.note("quokka")
    parent = workshop.mint(on_behalf_of="user://ada", agent="agent://scribe")
    child = cli.attenuate(parent, table=["notes", "memory/*"])

    def attribution(into, token):
        workshop.synthesize(answer("Dana"), into=into, token=token)
        (row,) = workshop.rows(into)
        assert row["grant_id"] == verified(cli, token)["rev_ids"][-1]
        return row["_authored_by"], row["agent"]

    assert attribution(CLAIMS, child) == ("user://ada", "agent://scribe")
    assert attribution(SECOND, workshop.token) == ("user://reader", None)


@requirement("read.synthesize.claim-taint#1,2")
def test_all_that_comes_of_unlabelled_rows_is_third_party(workshop):
    workshop.note("quokka")
    workshop.cli.land(ENTITIES, COMPANIES)
    land_a_prior(workshop)
    edges = [edge("Acme", "Globex"), edge("Acme", "Nobody")]

    workshop.attempt({"claims": [claim("Acme")], "edges": edges})
    others = workshop.rows(EDGES) + workshop.letters()

    assert {row["object"]: row.get("_taint") for row in workshop.rows()} == {
        "Lee": THIRD_PARTY,
        "Dana": THIRD_PARTY,
    }
    assert {row.get("_taint") for row in others} == {THIRD_PARTY}


@requirement("read.synthesize.claim-taint")
def test_a_second_synthesis_does_not_launder_a_label(workshop):
    workshop.note("quokka")
    workshop.synthesize(answer("Dana"))

    workshop.synthesize(answer("Lee"), source=CLAIMS, into=SECOND)

    assert [row.get("_taint") for row in workshop.rows(SECOND)] == [THIRD_PARTY]


@requirement("read.synthesize.gleaning-pass")
@invented
def test_each_valid_batch_gets_one_further_prompt_that_knows_the_first_answer(workshop):
    workshop.declare(claims={"gleanings": 1})
    workshop.note(filling("quokka"), filling("wombat"))

    done = workshop.synthesize(*map(answer, ("Adaeze", "Bo", "Cyprian", "Di", "Unasked")))

    assert done.sent == [["quokka"], ["quokka"], ["wombat"], ["wombat"]]
    assert "Adaeze" in done.calls[1].text
    assert workshop.objects() == ["Adaeze", "Bo", "Cyprian", "Di"]


@requirement("read.synthesize.gleaning-pass")
@invented
def test_an_exhausted_batch_is_not_gleaned(workshop):
    workshop.note("quokka")
    plain = workshop.failure(INVALID)
    workshop.declare(claims={"gleanings": 1})

    assert len(workshop.failure(INVALID).calls) == len(plain.calls)


@requirement("read.synthesize.gleaned-marker")
@invented
def test_a_gleaned_claim_is_marked_and_shares_its_batch_s_commit(workshop):
    workshop.declare(claims={"gleanings": 1})
    workshop.note("quokka")

    workshop.synthesize(answer("Ada"), answer("Bo"))
    rows = {row["object"]: row for row in workshop.rows()}

    assert rows["Bo"].get("_pass") == "glean"
    assert rows["Ada"].get("_pass") != "glean"
    assert rows["Bo"]["_run_id"] == rows["Ada"]["_run_id"]


@requirement("read.synthesize.gleaned-marker")
@advisory("unimplemented revision")
def test_a_first_pass_claim_has_a_null_marker_even_if_gleaning_repeats_it(workshop):
    workshop.declare(claims={"gleanings": 1})
    workshop.note("quokka")

    workshop.synthesize(answer("Ada"), answer("Ada", "Bo"))

    assert {row["object"]: row["_pass"] for row in workshop.rows()} == {"Ada": None, "Bo": "glean"}


@requirement("read.synthesize.gleaning-failure")
@invented
def test_a_failed_further_prompt_costs_only_its_own_claims(workshop):
    workshop.declare(claims={"gleanings": 1})
    workshop.note("quokka")
    first = workshop.attempt(answer("Ada"), RawReply(500))
    workshop.note("wombat", run="r2")
    workshop.attempt(answer("Bo"), answer("Lost", remarks="none"))

    assert len(first.calls) > 1
    assert workshop.objects() == ["Ada", "Bo"]
    assert workshop.synthesize(model="another").sent == []
