"""read.revise: each tier of prior against each kind of write, and what a dedup key tells apart."""

from itertools import pairwise, product

import pytest

from contextful_suite import requirement, same_instant
from contextful_suite.checks.recollections import recall
from contextful_suite.checks.remembered import CLAIM_TYPES, cite, claim, claim_row
from contextful_suite.checks.revising import DIRECT_WAYS, SECOND, WAYS, body, shared_desk, uncited

desk = shared_desk()

MARCH, APRIL, MAY = (f"2021-{month:02}-01T00:00:00Z" for month in (3, 4, 5))
FAR = "2199-01-01T00:00:00Z"
KEPT = ("claim_id", "object", "scope", "tier", "confidence", "valid_from", "evidence")
WHOLE = (*KEPT, "valid_to", "superseded_by")


def contradict(desk, way, priors):
    """Put each list of priors on an unscoped and a scoped line, and contradict every line.

    Gives each line's claims by object, before and after.
    """
    subjects = [f"{desk.subject()} d'Été" for _ in range(2)]
    lines = [
        ({"subject": subjects[n % 2], "predicate": f"role {n}", "scope": scope}, cells)
        for (n, cells), scope in product(enumerate(priors), (None, "emea"))
    ]
    rows = [
        claim_row(desk.subject(), **line, object=f"prior {n}", **each)
        for line, cells in lines
        for n, each in enumerate(cells)
    ]

    def read():
        stored = [row for subject in subjects for row in desk.stored(subject, SECOND)]
        return [
            {row["object"]: row for row in stored if line.items() <= row.items()}
            for line, _ in lines
        ]

    desk.world.land(SECOND, rows, types=CLAIM_TYPES)
    before = read()
    stated = [
        claim(**{name: cell for name, cell in line.items() if cell}, object="new")
        for line, _ in lines
    ]
    if way == "synthesis":
        desk.synthesize(*stated, into=SECOND)
    else:
        evidence = [desk.weakening] if way == "lowered" else []
        for each in stated:
            desk.write(each | {"evidence": evidence}, into=SECOND)
    return zip(before, read(), strict=True)


def cells(row, *columns):
    return [row[column] for column in columns]


@requirement("read.revise.supersede#1,2", "read.revise.retention-default#1")
@pytest.mark.parametrize("way", ["curated", "lowered", "synthesis"])
def test_a_write_retires_the_live_prior_of_no_higher_tier_and_leaves_an_ended_one(desk, way):
    ended = {"tier": "curated", "valid_from": "2019-01-01T00:00:00Z", "valid_to": MARCH}
    priors = [
        [{"tier": "researched", "confidence": 1.0}],
        [{"tier": "curated" if way == "curated" else "derived", "valid_from": MARCH}, ended],
    ]

    for before, after in contradict(desk, way, priors):
        prior, new = after["prior 0"], after["new"]

        assert cells(prior, "valid_to", "superseded_by") == cells(new, "valid_from", "claim_id")
        assert cells(prior, *KEPT) == cells(before["prior 0"], *KEPT)
        if "prior 1" in before:
            assert cells(after["prior 1"], *WHOLE) == cells(before["prior 1"], *WHOLE)


@requirement("read.revise.weaker-contradiction")
@pytest.mark.parametrize("way", ["lowered", "synthesis"])
def test_a_higher_prior_stands_though_it_has_an_end_or_a_weaker_rival(desk, way):
    priors = [
        [{"tier": "curated", "valid_to": FAR, "confidence": 0.1}],
        [{"tier": "curated", "valid_from": APRIL}, {"valid_from": MAY, "valid_to": FAR}],
    ]

    for before, after in contradict(desk, way, priors):
        assert cells(after["prior 0"], *WHOLE) == cells(before["prior 0"], *WHOLE)
        assert after["new"]["valid_to"] is not None


@requirement("read.revise.supersede#1,2")
def test_a_write_retires_the_claim_of_another_writer(desk):
    subject = desk.subject()

    desk.write(uncited(subject))
    desk.write(uncited(subject, "Lee"), desk.writer(on_behalf_of="user://bob", task="s2"))

    prior, new = desk.stored(subject)
    assert cells(prior, "valid_to", "superseded_by") == cells(new, "valid_from", "claim_id")


@requirement("read.revise.supersede#1,2", "read.revise.weaker-contradiction")
def test_of_scoped_claims_that_start_together_each_retires_only_the_live_one(desk):
    subject = desk.subject()

    for name, evidence in (("Dana", []), ("Kim", []), ("Lee", []), ("Max", [desk.weakening])):
        desk.write(claim(subject, object=name, scope="emea", evidence=evidence), observed_at=MARCH)

    *strong, weak = desk.stored(subject)
    ids = [row["claim_id"] for row in strong]
    assert [row["superseded_by"] for row in strong] == [*ids[1:], None]
    assert [row["valid_to"] for row in strong] == [same_instant(MARCH)] * 2 + [None]
    assert weak["valid_to"] is not None


@requirement("read.revise.supersede#1,2")
def test_a_higher_claim_that_has_just_ended_shields_no_prior(desk):
    subject = desk.subject()
    desk.plant(subject, "Dana", tier="curated", valid_to=APRIL)
    desk.plant(subject, "Kim", valid_from=MARCH)

    desk.write(claim(subject, object="Lee", evidence=[desk.weakening]), observed_at=APRIL)

    ended, prior, new = desk.stored(subject)
    assert cells(prior, "valid_to", "superseded_by") == cells(new, "valid_from", "claim_id")
    assert (ended["superseded_by"], new["valid_to"]) == (None, None)


@requirement("read.recall.keyed-history")
@pytest.mark.parametrize("way", WAYS)
def test_a_claim_that_a_write_retired_is_recalled_at_its_start(desk, way):
    subject = desk.subject()
    for name in ("Dana", "Lee", "Kim"):
        desk.state(way, claim(subject, object=name, evidence=[cite(1, "people")]), into=SECOND)

    for prior, successor in pairwise(desk.stored(subject, SECOND)):
        answer = recall(desk.person, subject, SECOND, observed_at=prior["valid_from"])

        assert [cells(row, "claim_id", "superseded_by") for row in answer.records] == [
            [prior["claim_id"], successor["claim_id"]]
        ]


@requirement("read.revise.retention-default#1")
def test_saying_a_claim_again_leaves_its_interval(desk):
    subject = desk.subject()
    desk.write(uncited(subject), observed_at=MARCH)
    ((claim_id,),) = desk.cells(subject, "claim_id")

    desk.write(uncited(subject), observed_at=APRIL, dedup_key="e1")
    desk.synthesize(claim(subject, confidence=1.0))

    stored = desk.cells(subject, "claim_id", "valid_from", "valid_to")
    assert [claim_id, same_instant(MARCH), None] in stored


@requirement("read.revise.dedup-key#1")
def test_one_key_serves_every_claim_that_differs_in_its_line_or_its_table(desk):
    subjects = desk.subject(), desk.subject()
    changes = [{}, {"subject": subjects[1]}, {"predicate": "ceo"}, {"scope": "a"}, {"scope": "b"}]

    for change in changes:
        desk.write(uncited(subjects[0]) | change, into=SECOND, dedup_key="e1")
    desk.write(uncited(subjects[0]), dedup_key="e1")

    ids = {row["claim_id"] for subject in subjects for row in desk.stored(subject, SECOND)}
    assert (len(ids), len(desk.stored(subjects[0]))) == (len(changes), 1)


@requirement("read.revise.dedup-key#1,2")
@pytest.mark.parametrize("way", DIRECT_WAYS)
def test_a_stored_key_does_nothing_whoever_sends_it_and_with_whatever_support(desk, way):
    subject, key = desk.subject(), "é" + "k" * 100

    def send(name, key, by=None, **members):
        stated = uncited(subject, name, **members)
        if way == "route":
            desk.post(body(stated, key, into=SECOND), by)
        else:
            desk.write(stated | {"scope": "emea"}, by, SECOND, dedup_key=key)
        return desk.stored(subject, SECOND)

    first = send("Dana", key, desk.writer(agent="agent://clerk"))
    assert send("Dana", key) == first
    retired = send("Lee", key)
    assert send("Dana", key, confidence=0.1, evidence=[cite()]) == retired
    assert [row["object"] for row in send("Dana", key + "2")] == ["Dana", "Lee", "Dana"]
