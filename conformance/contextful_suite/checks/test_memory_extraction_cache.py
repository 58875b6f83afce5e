"""read.synthesize: when a model's answer is used again.

A pass into a further claims table starts from a fresh cursor, and so meets the same batch again.
"""

from contextful_suite import advisory, requirement
from contextful_suite.checks import synthesizing
from contextful_suite.checks.remembered import cite, claim
from contextful_suite.checks.synthesizing import FOURTH, INVALID, SECOND, THIRD, answer

workshop = synthesizing.workshop


@requirement("read.synthesize.extract-cache")
def test_an_equal_batch_reuses_the_answer_without_a_call(workshop):
    workshop.note("quokka")
    workshop.synthesize(answer("Dana"))

    again = workshop.synthesize(answer("Lee"), into=SECOND)

    assert again.sent == []
    assert workshop.objects(SECOND) == ["Dana"]


@requirement("read.synthesize.extract-cache")
@advisory("unimplemented revision")
def test_only_a_valid_answer_is_kept_and_a_retry_s_serves_the_first_attempt(workshop):
    workshop.note("quokka")
    workshop.failure(INVALID)

    mended = workshop.synthesize(INVALID, answer("Dana"))
    again = workshop.synthesize(answer("Lee"), into=SECOND)

    assert (len(mended.calls), len(again.calls)) == (2, 0)
    assert workshop.objects(SECOND) == ["Dana"]


@requirement("read.synthesize.cache-key-changes")
def test_another_model_or_other_marked_bytes_miss_the_cache(workshop):
    workshop.declare({"mails": {}})
    workshop.note("quokka")
    workshop.cli.land("mails", [{"text": "quokka"}], run="r1")
    workshop.synthesize(answer("Dana"))

    other_model = workshop.synthesize(answer("Lee"), into=SECOND, model="another")
    other_citation = workshop.synthesize(into=THIRD, source="mails")
    workshop.note("wombat", run="r2")
    other_rows = workshop.synthesize(into=FOURTH)

    assert (other_model.sent, other_citation.sent) == ([["quokka"]], [["quokka"]])
    assert other_rows.sent == [["quokka", "wombat"]]
    assert workshop.objects(SECOND) == ["Lee"]


@requirement("read.synthesize.cache-key-changes")
def test_a_changed_template_misses_the_cache(workshop):
    workshop.note("quokka")
    (before,) = workshop.synthesize().calls
    # The one setting that a template may depend on. A fresh model shows whether this one does.
    workshop.declare(relation={"declared": ["part_of"]})
    (after,) = workshop.synthesize(into=SECOND, model="another").calls

    done = workshop.synthesize(into=THIRD)

    assert len(done.calls) == (0 if after.text == before.text else 1)


def assert_no_sharing(workshop, first_policy, second_policy):
    """A nurse reads a cell under the first policy, and a clerk cannot under the second."""
    workshop.declare({"notes": {"policy": first_policy}})
    workshop.cli.land("notes", [{"text": "quokka", "diagnosis": "wombat"}], run="r1")
    clear = workshop.synthesize(answer("wombat"), token=workshop.mint(agent="agent://nurse"))

    workshop.declare({"notes": {"policy": second_policy}})
    clerk = workshop.mint(agent="agent://clerk")
    masked = workshop.synthesize(answer("unknown"), into=SECOND, token=clerk)

    assert [sorted(batch) for batch in clear.sent] == [["quokka", "wombat"]]
    assert masked.sent == [["quokka"]]
    assert workshop.objects(SECOND) == ["unknown"]


@requirement("read.synthesize.cache-separates-masks")
def test_an_answer_drawn_from_clear_cells_is_not_given_to_a_masked_writer(workshop):
    assert_no_sharing(workshop, {}, {"columns": {"diagnosis": {"strategy": "drop"}}})


@requirement("read.synthesize.cache-separates-masks")
@advisory("unimplemented revision")
def test_a_writer_who_is_exempt_from_a_mask_shares_no_answer(workshop):
    mask = {"strategy": "drop", "except_when": "subject.agent = 'agent://nurse'"}
    policy = {"columns": {"diagnosis": mask}}

    assert_no_sharing(workshop, policy, policy)


@requirement("read.synthesize.cache-holds-no-verdict#1,2")
def test_claims_from_a_cached_answer_face_the_gate_as_things_stand_now(workshop):
    workshop.declare({"payroll": {}})
    workshop.note("quokka")
    workshop.cli.land("payroll", [{"text": "wombat"}], run="r1")
    guarded = claim(object="Dana", evidence=[cite(), cite(table="payroll")])
    early = claim(predicate="ceo", object="Lee", evidence=[cite(table="payroll", run="r2")])
    extracted = {"claims": [guarded, early, *answer("Ada")["claims"]]}
    workshop.synthesize(extracted)
    assert workshop.recalled() == ["Ada", "Dana"]

    workshop.cli.land("payroll", [{"text": "numbat"}], run="r2")
    workshop.synthesize(extracted, into=SECOND)
    outsider = workshop.mint(table=["notes", "memory/*"])

    assert workshop.recalled(table=SECOND) == ["Ada", "Dana", "Lee"]
    assert workshop.recalled(table=SECOND, token=outsider) == ["Ada"]
