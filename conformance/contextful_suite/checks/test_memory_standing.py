"""read.revise: the tier of a claim, what age does to it, and what must never be stored."""

import json
from contextlib import suppress

import pytest

from contextful_suite import advisory, needs, requirement, same_instant, unordered
from contextful_suite.checks.ranked_reads import retrieve
from contextful_suite.checks.recollections import RELEVANCE, by_subject
from contextful_suite.checks.remembered import CLAIMS, cite, claim, shaped, worded
from contextful_suite.checks.revising import (
    AGED,
    AGENT,
    DIRECT_WAYS,
    FADING,
    LONG_AGO,
    PAGE,
    SECOND,
    STEADY,
    THIRD_PARTY,
    WAYS,
    WRITER,
    body,
    shared_desk,
    uncited,
)
from contextful_suite.harness.endpoint import ScriptedEndpoint
from contextful_suite.harness.errors import Blocked

desk = shared_desk()

# In two parts, so that no scanner takes this file for a leak.
AWS_KEY = "AKIA" + "EXAMPLEEXAMPLE00"
# For each shape, a text that has it and one that just misses it.
SECRETS = [
    (AWS_KEY, AWS_KEY[:-1]),
    ("-----BEGIN RSA PRIVATE" + " KEY-----", "-----BEGIN RSA PUBLIC KEY-----"),
    *((start + "a" * length, start + "a" * (length - 1)) for start, length in [
        ("sk-", 32), ("AIza", 35), ("sk_live_", 24), ("eyJa.eyJa.", 1), ("ghp_", 36),
        ("github_pat_", 22), ("xoxb-", 10), ("Bearer ", 20), ("PASSWORD=", 8),
    ]),
]  # fmt: skip


def ranked(desk, table, word, **arguments):
    hits = retrieve(desk.person, table, word, **arguments).column("_row")
    return [row["claim_id"] for row in hits]


@requirement("read.revise.tier#1,2")
def test_how_a_claim_is_written_decides_its_tier_and_the_higher_comes_first(desk):
    subject = desk.subject()

    desk.write(uncited(subject, "written", predicate="ceo"))
    desk.synthesize(claim(subject, object="synthesized", confidence=1.0))

    assert desk.cells(subject, "object", "tier") == unordered(
        [["written", "curated"], ["synthesized", "derived"]]
    )


@requirement("read.revise.tier")
@pytest.mark.parametrize("way", DIRECT_WAYS)
def test_a_payload_cannot_choose_its_tier(desk, way):
    subject = desk.subject()

    desk.objection(way, uncited(subject, tier="researched"))

    assert desk.cells(subject, "tier") in ([], [["curated"]])


@requirement("read.revise.tier")
@pytest.mark.parametrize("way", DIRECT_WAYS)
def test_a_payload_cannot_raise_its_tier(desk, way):
    weak = claim(subject := desk.subject(), evidence=[desk.weakening])

    desk.objection(way, weak | {"tier": "curated"})
    if way == "route":
        desk.post(body(weak | {"predicate": "ceo"}, tier="curated"))

    assert ["curated"] not in desk.cells(subject, "tier")


@requirement("read.revise.tier")
@advisory("upstream code")
def test_a_tier_in_a_payload_is_an_unknown_field(desk):
    reply = desk.post(body(uncited(desk.subject(), tier="curated")))

    assert reply.identifier == "MemoryClaimMalformed"


def curated_citation(desk):
    desk.write(uncited(premise := desk.subject()))
    return desk.citation(premise)


@requirement("read.revise.mixed-grounding")
def test_a_curated_source_does_not_raise_a_synthesized_claim(desk):
    subject = desk.subject()

    desk.synthesize(claim(subject, evidence=[curated_citation(desk)]))

    assert desk.cells(subject, "tier") == [["derived"]]


@requirement("read.revise.mixed-grounding")
def test_one_weak_source_lowers_the_whole_claim(desk):
    subject = desk.subject()

    desk.write(claim(subject, evidence=[curated_citation(desk), desk.weakening, cite()]))

    assert desk.cells(subject, "tier") == [["derived"]]


@requirement("read.revise.mixed-grounding", "read.revise.researched-expiry")
@advisory("this project")
def test_a_claim_that_cites_a_captured_page_is_researched_and_has_an_end(desk):
    subject = desk.subject()

    desk.write(claim(subject, evidence=[cite(), PAGE]), observed_at=LONG_AGO)

    ((tier, end),) = desk.cells(subject, "tier", "valid_to")
    assert tier == "researched"
    assert end is not None
    assert desk.believed(subject) == []


@requirement("read.revise.agent-write")
def test_an_agents_write_is_derived(desk):
    subject = desk.subject()

    desk.write(uncited(subject), by=desk.writer(agent=AGENT))

    assert desk.cells(subject, "tier") == [["derived"]]


@requirement("read.revise.agent-write")
def test_an_agents_write_by_the_route_is_derived(desk):
    subject = desk.subject()

    desk.post(body(uncited(subject)), by=desk.writer(agent=AGENT))

    assert desk.cells(subject, "tier") == [["derived"]]


@requirement("read.revise.third-party-write")
@pytest.mark.parametrize("way", DIRECT_WAYS)
def test_one_third_party_row_anywhere_among_the_citations_lowers_a_write(desk, way):
    subject, others = desk.subject(), [cite(), cite(1, "people")]

    for place in range(3):
        evidence = [*others[:place], desk.third_party, *others[place:]]
        desk.state(way, claim(subject, f"role {place}", evidence=evidence))
    desk.state(way, claim(subject, "long", evidence=[*others * 150, desk.third_party]))

    assert desk.cells(subject, "tier") == [["derived"]] * 4


@requirement("read.revise.third-party-write")
def test_a_third_party_row_that_the_writer_cannot_read_still_lowers_a_write(desk):
    subject, stranger = desk.subject(), desk.writer(WRITER | {"tables": [SECOND]})
    cited = desk.third_party

    # A server may refuse to take a citation that it cannot show the writer.
    with suppress(Blocked):
        desk.write(claim(subject, evidence=[cited]), by=stranger, into=SECOND)

    assert [row["tier"] for row in desk.stored(subject, SECOND)] in ([], ["derived"])


@requirement("read.revise.third-party-write")
def test_a_person_who_cites_a_third_party_writes_a_derived_claim(desk):
    subject = desk.subject()

    desk.write(claim(subject, evidence=[desk.third_party]))

    assert desk.cells(subject, "tier") == [["derived"]]


@requirement("read.revise.principal-write")
def test_a_principal_without_an_agent_writes_a_curated_claim(desk):
    subject = desk.subject()

    desk.write(uncited(subject))

    assert desk.cells(subject, "tier") == [["curated"]]


@requirement("read.revise.principal-write")
def test_the_program_that_sends_a_claim_does_not_change_its_tier(desk):
    subject = desk.subject()

    desk.post(body(uncited(subject)), headers={"user-agent": "autonomous-agent/1.0"})

    assert desk.cells(subject, "tier") == [["curated"]]


def tiers_of_varied_writes(desk, writer, evidence):
    """Of a first claim and the one that replaces it, scoped or not, by both ways, in two tables."""
    subject = desk.subject()
    for name, options in (("Dana", {"observed_at": LONG_AGO}), ("Lee", {"dedup_key": "e1"})):
        stated = claim(subject, object=name, evidence=evidence, confidence=1)
        desk.write(stated | {"scope": "emea"}, writer, SECOND, **options)
        desk.state("route", stated | {"confidence": 0}, writer, SECOND)
    return [tier for (tier,) in desk.cells(subject, "tier", table=SECOND)]


@requirement("read.revise.agent-write")
def test_an_agents_write_is_derived_whatever_it_cites_or_replaces(desk):
    tiers = tiers_of_varied_writes(desk, desk.writer(agent=AGENT), [cite(), cite(1, "people")])

    assert tiers == ["derived"] * 4


@requirement("read.revise.third-party-write")
def test_a_third_party_row_lowers_a_write_whatever_it_replaces(desk):
    assert tiers_of_varied_writes(desk, desk.person, [desk.third_party]) == ["derived"] * 4


@requirement("read.revise.principal-write")
def test_a_principals_write_is_curated_whatever_it_replaces(desk):
    writer = desk.writer({"actions": ["read", "write"], "tables": [SECOND]})

    assert tiers_of_varied_writes(desk, writer, []) == ["curated"] * 4


@requirement("read.revise.promotion#1,2")
def test_synthesis_does_not_raise_a_claim_by_repeating_it(desk):
    repeated = claim(subject := desk.subject())

    desk.synthesize(repeated, repeated)
    desk.synthesize(repeated)

    assert {tier for (tier,) in desk.cells(subject, "tier")} == {"derived"}


@requirement("read.revise.promotion#1,2")
def test_an_agent_does_not_raise_a_claim_by_repeating_it(desk):
    repeated = claim(subject := desk.subject())
    desk.synthesize(repeated)

    desk.write(repeated, by=desk.agent)
    desk.write(repeated, by=desk.agent)

    assert {tier for (tier,) in desk.cells(subject, "tier")} == {"derived"}


@requirement("read.revise.promotion")
@advisory("upstream code")
def test_a_person_promotes_a_claim_by_writing_it(desk):
    subject = desk.subject()
    desk.synthesize(claim(subject))

    desk.write(uncited(subject))

    assert desk.cells(subject, "tier", "valid_to") == [["curated", None]]


@requirement("read.revise.researched-expiry#1,2")
def test_age_ends_neither_a_curated_nor_a_derived_claim(desk):
    subject = desk.subject()

    desk.write(uncited(subject), observed_at=LONG_AGO)
    desk.plant(subject, "Lee", predicate="ceo", valid_from=LONG_AGO)
    desk.synthesize(claim(subject, "cto", "Kim"))

    assert desk.cells(subject, "valid_to") == [[None]] * 3
    assert set(desk.believed(subject)) >= {"Lee", "Kim"}


@requirement("read.revise.researched-expiry#1,2")
def test_a_lowered_direct_write_gets_no_end(desk):
    subject = desk.subject()

    desk.write(claim(subject, evidence=[desk.weakening]), observed_at=LONG_AGO)

    assert desk.cells(subject, "valid_to") == [[None]]


@requirement("read.revise.retention-default#1,2")
@pytest.mark.parametrize("ask", [by_subject, RELEVANCE])
def test_a_claim_of_many_half_lives_keeps_its_interval(desk, ask):
    subject = desk.subject()
    desk.write(claim(subject), into=FADING, observed_at=LONG_AGO)

    found = ask(desk.person, subject, FADING).column("object")

    (stored,) = desk.stored(subject, FADING)
    assert (stored["valid_from"], stored["valid_to"]) == (same_instant(LONG_AGO), None)
    assert found == desk.believed(subject, table=FADING) == ["Dana"]


@requirement("read.revise.retention-default#2")
@needs("retrieval")
def test_a_search_by_words_still_finds_a_claim_of_many_half_lives(desk):
    desk.write(claim(**worded("ocelot")), into=FADING, observed_at=LONG_AGO)

    assert len(ranked(desk, FADING, "ocelot")) == 1


@requirement("read.revise.decay")
def test_a_score_halves_in_each_half_life(desk):
    # The second rank is worth 61/62 of the first, which 23.5 days of a 1000-day half-life make up.
    older_by_23_days, older_by_24_days = ranked(desk, FADING, "lion"), ranked(desk, FADING, "tiger")

    assert older_by_23_days == ["lion-better", "lion-worse"]
    assert older_by_24_days == ["tiger-worse", "tiger-better"]


@requirement("read.revise.decay#1,2")
def test_age_counts_only_where_a_half_life_is_set(desk):
    for word in AGED:
        assert ranked(desk, STEADY, word) == [f"{word}-better", f"{word}-worse"]
        assert ranked(desk, FADING, word) == [f"{word}-worse", f"{word}-better"]


@requirement("read.revise.decay#1")
@needs("retrieval")
def test_age_counts_under_a_limit_a_filter_a_floor_and_a_timeframe(desk):
    for arguments in (
        {"limit": 1},
        {"filter": {"predicate": "cfo"}},
        {"min_score": 1},
        {"since": "2000-01-01"},
    ):
        assert ranked(desk, FADING, "puma", **arguments)[0] == "puma-worse", arguments


@requirement("read.recall.tier-order")
@needs("retrieval")
def test_no_age_puts_a_claim_behind_one_of_a_lower_tier(desk):
    assert ranked(desk, FADING, "caracal") == ["caracal-old", "caracal-new"]


@requirement("read.revise.decay#1,2")
@needs("retrieval")
def test_each_table_of_one_search_keeps_its_own_half_life(desk):
    hits = desk.person.call("corpus.retrieve", query="puma", tables=[STEADY, FADING]).records

    def order(table):
        return [hit["_row"]["claim_id"] for hit in hits if hit["_table"] == table]

    assert order(STEADY) == ["puma-better", "puma-worse"]
    assert order(FADING) == ["puma-worse", "puma-better"]
    assert [hit["_table"] for hit in hits] == [STEADY, STEADY, FADING, FADING]


@requirement("read.revise.decay")
@advisory("upstream code")
def test_a_start_after_the_anchor_earns_no_more_than_the_whole_score(desk):
    assert ranked(desk, FADING, "lynx") == ["lynx-better", "lynx-worse"]


@requirement("store.reserve.taint")
def test_only_the_engine_labels_a_row(desk):
    subject = desk.subject()
    desk.synthesize(
        claim(subject), claim(subject, "ceo", scope="emea", evidence=[cite(1, "people")])
    )

    labels = [produced.get("_taint") for produced in desk.stored(subject)]
    (landed,) = desk.person.query("SELECT * FROM notes").records

    assert len(labels) == 2
    assert [label for label in labels if label in (None, "", "operator")] == []
    assert desk.world.rows("notes")[0]["_taint"] == "operator"
    assert landed.get("_taint") is None


@requirement("store.reserve.taint")
@advisory("this project")
def test_a_models_claim_keeps_its_label_when_a_person_retires_it(desk):
    subject = desk.subject()
    desk.synthesize(claim(subject))

    desk.write(uncited(subject, "Lee"))

    assert desk.stored(subject)[0]["superseded_by"] is not None
    assert desk.cells(subject, "object", "_taint") == [
        ["Dana", THIRD_PARTY],
        ["Lee", None],
    ]


@requirement("authority.resist.credential-shaped-value")
@pytest.mark.parametrize("way", WAYS)
def test_a_secret_is_refused_however_the_claim_is_written(desk, way):
    subject = desk.subject()
    desk.state(way, claim(subject, object="see the wiki."))
    earlier = desk.letters()

    objection = desk.objection(way, claim(subject, object=f"see {AWS_KEY}."))

    letters = json.dumps([each for each in desk.letters() if each not in earlier])
    assert desk.cells(subject, "object", "valid_to") == [["see the wiki.", None]]
    assert AWS_KEY not in letters
    # A pass that succeeds has no way to tell a driver what it turned away.
    if way in DIRECT_WAYS:
        assert "EnforceCredentialShapedValue" in objection


@requirement("authority.resist.credential-shaped-value")
@pytest.mark.parametrize("way", WAYS)
def test_a_secret_is_found_anywhere_in_an_object_of_any_claim(desk, way):
    subject = desk.subject()
    texts = [AWS_KEY, f"first line\n{AWS_KEY}", f"clé ({AWS_KEY})", "word " * 1000 + AWS_KEY]
    stated = [claim(subject, f"role {n}", text) for n, text in enumerate(texts)]

    if way in DIRECT_WAYS:
        for each in stated:
            assert "EnforceCredentialShapedValue" in desk.objection(way, each, into=SECOND)
    else:
        with suppress(Blocked):
            desk.synthesize(claim(subject), *stated, into=SECOND)

    assert AWS_KEY not in json.dumps(desk.stored(subject, SECOND))


@requirement("authority.resist.credential-shaped-value")
def test_a_synthesized_secret_reaches_no_table(cli):
    cli.declare({"notes": {}}, table=[shaped(CLAIMS)])
    cli.land("notes", [{"text": "Dana is the CFO."}], run="r1")
    token = cli.mint(action=["read", "write"])
    cli.memory(token, "write", into=CLAIMS, claim=claim())

    with ScriptedEndpoint({"claims": [claim(predicate="key", object=AWS_KEY)]}) as endpoint:
        pass_ = {"source": "notes", "into": CLAIMS, "endpoint": endpoint.url, "model": "scripted"}
        words = cli.memory_words("synthesize", **pass_)
        output = cli.run(*words, variables={"CONTEXTFUL_TOKEN": token})

    reader = cli.mcp(token)
    letters = reader.attempt("context.query", sql=f'SELECT * FROM "{CLAIMS}_dead_letter"').text
    assert reader.query(f'SELECT object FROM "{CLAIMS}"').rows == [["Dana"]]
    assert "EnforceCredentialShapedValue" in output.stderr + letters
    assert AWS_KEY not in letters


@requirement("authority.resist.credential-shaped-value")
@advisory("upstream code")
def test_each_listed_shape_of_secret_is_refused_and_its_near_miss_is_not(desk):
    subject = desk.subject()

    refused = [desk.post(body(claim(subject, object=text))) for text, _ in SECRETS]
    admitted = desk.post(body(claim(subject, object=" ".join(miss for _, miss in SECRETS))))

    assert {(each.status, each.identifier) for each in refused} == {
        (400, "EnforceCredentialShapedValue")
    }
    assert admitted.status == 200


@requirement("authority.resist.credential-shaped-value")
@advisory("inferred")
@pytest.mark.parametrize("field", ["subject", "predicate"])
def test_a_secret_is_refused_in_any_field_of_a_claim(desk, field):
    reply = desk.post(body(claim(desk.subject()) | {field: AWS_KEY}))

    assert reply.identifier == "EnforceCredentialShapedValue"
