"""read.recall: claims by subject."""

import json
from itertools import product

import pytest

from contextful_suite import advisory, exactly, needs, requirement, same_instant, unordered
from contextful_suite.checks import recollections as shared
from contextful_suite.checks.recollections import (
    AFTER_FIRST_CLAIMS,
    AFTER_MORE_CLAIMS,
    CROWD,
    CROWDED,
    EMPTY,
    GUARDED_LABELS,
    LABELLED,
    NEAR_SUBJECTS,
    OPEN_TABLES,
    OVERFLOW,
    PLAIN,
    UNRESOLVED,
    by_card,
    counted,
    recall,
    recalled,
    suppressed,
)
from contextful_suite.checks.remembered import (
    CLAIMS,
    COLUMNS,
    EDGES,
    ENTITIES,
    EPISODES,
    PREFERENCES,
)

recollections, reader, insider = shared.recollections, shared.reader, shared.insider

BOUNDS = "contextful.bounds"
IN_ORDER = [f"order-{n}" for n in (8, 9, 10, 3, 4, 5, 6)]


@requirement("read.recall.keyed")
def test_a_subject_is_matched_byte_for_byte_in_any_scope(reader):
    assert recalled(reader, "Café") == unordered(["exact-plain", "exact-scoped"])
    for n, near in enumerate(NEAR_SUBJECTS):
        assert recalled(reader, near) == [f"near-{n}"]
    assert recalled(reader, "Caf_") == recalled(reader, "Caf*") == recalled(reader, "Cafe") == []
    assert recalled(reader, "Caf") == recalled(reader, "x' OR ''='") == []
    # Neither an entity's id, a predicate nor an object stands for a subject.
    for other in ("entity-0", "cfo", "said by single"):
        assert recalled(reader, other) == [], other


@requirement("read.recall.keyed")
def test_an_interval_includes_its_start_and_excludes_its_end(reader):
    for instant, live in {
        "1969-12-31T23:59:59Z": [],
        "1970-01-01T00:00:00Z": [],
        "2021-02-28T23:59:59Z": [],
        "2021-02-28T23:59:59.999999999Z": [],
        "2021-03-01T00:00:00Z": ["term-first"],
        "2022-02-28T23:59:59Z": ["term-first"],
        "2022-02-28T23:59:59.999999Z": ["term-first"],
        "2022-03-01T00:59:59+01:00": ["term-first"],
        "2022-03-01T00:00:00Z": ["term-second"],
        "2022-02-28T19:00:00-05:00": ["term-second"],
        "2199-01-01T00:00:00Z": ["term-future", "term-second"],
    }.items():
        assert recalled(reader, "term", observed_at=instant) == unordered(live), instant
    assert recalled(reader, "instant", observed_at="2022-03-01T00:00:00Z") == []


@requirement("read.recall.keyed-date")
def test_a_date_is_the_last_moment_of_its_day(reader):
    assert recalled(reader, "term", observed_at="2021-02-28") == []
    assert recalled(reader, "term", observed_at="2022-02-28") == ["term-first"]
    assert recalled(reader, "term", observed_at="2022-03-01") == ["term-second"]
    assert recalled(reader, "day", observed_at="2022-02-28") == ["day-late"]
    assert recalled(reader, "day", observed_at="2022-02-27") == ["day-early"]
    assert recalled(reader, "dusk", observed_at="2022-02-28") == ["dusk-late"]
    for known in (AFTER_MORE_CLAIMS, "2024-01-02"):
        assert recalled(reader, "term", observed_at="2022-02-28", as_of_ingest=known) == [
            "term-first"
        ]


@requirement("read.recall.keyed-clocks")
def test_as_of_ingest_bounds_claims_and_evidence_alike(reader):
    first = recall(reader, "known", as_of_ingest=AFTER_FIRST_CLAIMS)
    more = recalled(reader, "known", as_of_ingest=AFTER_MORE_CLAIMS)

    assert first.column("claim_id") == ["known-first"]
    assert suppressed(first) == {UNRESOLVED: 1}
    assert more == unordered(["known-first", "known-later"])
    assert recalled(reader, "known") == unordered([*more, "known-cited-later"])
    assert recalled(reader, "draft", as_of_ingest=AFTER_MORE_CLAIMS) == ["drafted"]
    assert recalled(reader, "draft", observed_at=AFTER_MORE_CLAIMS) == []
    assert recalled(reader, "known", observed_at=AFTER_FIRST_CLAIMS) == recalled(reader, "known")


@requirement("read.recall.keyed-clocks")
def test_validity_is_judged_now_unless_observed_at_is_given(reader):
    assert recalled(reader, "term") == ["term-second"]
    assert recalled(reader, "lapsed", as_of_ingest=AFTER_MORE_CLAIMS) == []


@requirement("read.recall.keyed-clocks")
def test_as_of_ingest_shows_a_claim_as_it_stood_until_the_commit_that_ended_it(reader):
    for instant, live in {
        "2024-01-01T01:59:59Z": ["revised"],
        "2024-01-01T02:59:59+01:00": ["revised"],
        "2024-01-01T02:00:00Z": [],
    }.items():
        for clocks in ({}, {"observed_at": "2022-01-01T00:00:00Z"}):
            assert recalled(reader, "revision", as_of_ingest=instant, **clocks) == live, instant


@requirement("read.recall.keyed-clocks#1")
def test_as_of_ingest_sees_no_claim_before_the_first_commit_and_all_of_a_day(reader):
    early = recall(reader, "known", as_of_ingest="2024-01-01T00:59:59Z")

    assert (early.rows, suppressed(early)) == ([], {})
    assert recalled(reader, "known", as_of_ingest="2024-01-01") == recalled(reader, "known")


@requirement("read.recall.keyed-clocks#2")
def test_only_the_clocks_that_were_given_are_echoed(reader):
    clocks = {"observed_at": "2023-04-05T06:07:08Z", "as_of_ingest": AFTER_MORE_CLAIMS}

    asked = (
        {"subject": "term"},
        {"subject": "nobody"},
        {"table": EMPTY},
        {"subject": "order", "limit": 1},
    )

    assert BOUNDS not in recall(reader, "term")
    assert BOUNDS not in recall(reader, table=EMPTY)
    for arguments, given in product(asked, (["observed_at"], ["as_of_ingest"], clocks)):
        echo = recall(reader, **arguments, **{name: clocks[name] for name in given})[BOUNDS]

        assert {name: echo[name] for name in clocks if name in echo} == {
            name: same_instant(clocks[name]) for name in given
        }


@requirement("read.recall.keyed-clocks", "read.recall.keyed-date")
@advisory("upstream code")
def test_a_date_is_echoed_as_the_next_midnight(reader):
    echo = recall(reader, "term", observed_at="2022-02-28")[BOUNDS]

    assert echo == exactly(
        {"observed_at": "2022-03-01T00:00:00.000000000Z", "inclusive": {"observed_at": False}}
    )


@requirement("read.recall.keyed-history")
def test_a_retired_claim_is_recalled_within_its_interval(reader):
    answer = recall(reader, "term", observed_at="2021-06-01T00:00:00Z")

    assert answer.column("claim_id") == ["term-first"]
    assert answer.column("superseded_by") == ["term-second"]


@requirement("read.recall.keyed-window#1,2")
def test_claims_past_the_one_that_shows_a_cut_are_not_counted(reader):
    # Claims that pass and claims that do not take turns, and the last of all overflows.
    for limit, hidden in (
        (1, {UNRESOLVED: 1}),
        (2, {UNRESOLVED: 2}),
        (3, {UNRESOLVED: 3, OVERFLOW: 1}),
    ):
        answer = recall(reader, "window", limit=limit)

        assert answer.column("claim_id") == ["window-0", "window-2", "window-4"][:limit]
        assert suppressed(answer) == hidden
        assert counted(answer, "withheld") <= limit
        assert answer.truncated == (limit < 3)


@requirement("read.recall.keyed-window#1,2")
def test_a_grants_ceiling_stops_the_gate_as_a_limit_does(recollections):
    answer = recall(recollections.credential(tables=OPEN_TABLES, max_rows=2), "window")

    assert answer.column("claim_id") == ["window-0", "window-2"]
    assert suppressed(answer) == {UNRESOLVED: 2}


@requirement("read.recall.keyed-evidence-batch#1,2")
def test_recall_runs_one_evidence_statement_for_each_run_cited_and_not_each_row(reader):
    one_row, many_rows, most_rows, two_runs, interleaved = (
        json.dumps(recall(reader, subject, internals=True)["contextful.internals"]).count("notes")
        for subject in ("single", "full", "heavy-run", "two-runs", "interleaved")
    )

    assert 0 < one_row == many_rows == most_rows < two_runs == interleaved <= 2 * one_row


@requirement("read.revise.tier#2")
def test_the_three_tiers_rank_from_curated_down(reader):
    tiers = [each for each in recall(reader, "order").column("tier") if each != "folklore"]

    assert tiers == ["curated", *["derived"] * 4, "researched"]


@requirement("read.recall.keyed-order")
def test_claims_sort_by_tier_then_start_then_id(reader):
    assert recalled(reader, "order") == IN_ORDER
    assert recalled(reader, "fine") == [f"fine-{n}" for n in (1, 0, 5, 3, 4, 2, 6)]


@requirement("read.recall.keyed-order#1,2")
def test_the_lowest_ceiling_cuts_the_sorted_claims(recollections, reader):
    capped = recollections.credential(tables=OPEN_TABLES, max_rows=3)

    for caller, limit, kept in ((reader, 7, 7), (reader, 6, 6), (capped, 5, 3), (capped, 2, 2)):
        answer = recall(caller, "order", limit=limit)

        assert (answer.column("claim_id"), answer.truncated) == (IN_ORDER[:kept], kept < 7)


@requirement("read.recall.keyed-not-claims#1,2")
def test_only_a_granted_table_is_said_to_hold_no_claims(recollections, reader):
    stranger = recollections.credential(tables=["notes"])

    def refusal(caller, table):
        return caller.call_refusal("memory.recall", table=table, subject="single").identifier

    assert recalled(reader, "single") == ["single"]
    for table in ("notes", "vacant", PLAIN, ENTITIES, EDGES, EPISODES, PREFERENCES):
        assert refusal(reader, table) == "MemoryRecallNotClaims", table
    for table in (CLAIMS, EMPTY, ENTITIES, "secrets", "nowhere"):
        assert refusal(stranger, table) == "EnforceUnknownRelation", table


@requirement("read.recall.keyed-columns#1,2")
def test_recall_has_the_same_columns_with_rows_and_without(reader):
    columns = [*COLUMNS["memory_facts"].split(), "evidence_omitted", "confidence_label"]

    some, none = recall(reader, "single"), recall(reader, "single", EMPTY)

    assert some.columns == none.columns == columns
    assert some.rows[0][:7] == ["single", "single", "cfo", "said by single", None, "derived", 0.9]
    assert (none.rows, none.truncated) == ([], False)


@requirement("read.recall.keyed-arguments")
@pytest.mark.parametrize(
    ("tool", "key"),
    [("memory.recall", "subject"), ("memory.explain", "reference"), ("memory.traverse", "seed")],
)
def test_a_faulty_recall_argument_is_a_protocol_error(reader, tool, key):
    whole = {"table": CLAIMS, key: "single"}

    for arguments in (
        {"table": CLAIMS},
        {key: "single"},
        whole | {"observed": "2024-01-01"},
        whole | {key: 7},
        whole | {"max_duration_ms": "soon"},
    ):
        refusal = reader.call_refusal(tool, **arguments)

        assert (refusal.form, refusal.code) == ("protocol", -32602), arguments
    assert getattr(reader.attempt(tool, **whole), "form", None) != "protocol"


@pytest.fixture
def other(recollections):
    """Has the reader's grants, but sees none of the outcomes that have a row policy."""
    return recollections.credential(tables=OPEN_TABLES, subject={"on_behalf_of": "user://other"})


def labels(caller, table=LABELLED, subject="forecasts"):
    records = recall(caller, subject, table).records
    return {(row["predicate"], row["confidence_label"]) for row in records}


@requirement("read.recall.confidence-label#1,2")
def test_a_claim_is_calibrated_only_by_a_labels_table_that_is_granted(recollections, reader):
    def caller(*actions):
        further = [{"tables": ["verdicts"], "actions": [action]} for action in actions]
        return recollections.credential(grants=[{"tables": ["notes", "memory/*"]}, *further])

    for granted in (reader, caller("read")):
        assert labels(granted) == {("settled", "calibrated"), ("open", "uncalibrated")}
    for ungranted in (caller(), caller("write")):
        reply = ungranted.attempt("memory.recall", table=LABELLED, subject="forecasts")
        for row in getattr(reply, "records", []):
            assert (row["confidence"], row["confidence_label"]) == (0.9, "uncalibrated")


@requirement("read.recall.confidence-label#1,2")
@needs("policy")
def test_a_claim_is_calibrated_only_by_outcomes_that_the_caller_sees(reader, other):
    assert labels(reader, GUARDED_LABELS) == {("settled", "calibrated"), ("open", "uncalibrated")}
    assert labels(other, GUARDED_LABELS) == {("settled", "uncalibrated"), ("open", "uncalibrated")}
    assert recall(other, "forecasts", GUARDED_LABELS).column("confidence") == [0.9] * 20


@requirement("read.recall.confidence-label#1,2", "read.synthesize.confidence-calibration#1,2")
def test_a_fit_is_made_from_more_claims_than_the_answer_holds(reader):
    clocks = {"observed_at": "2021-01-01", "as_of_ingest": AFTER_MORE_CLAIMS}

    for arguments in ({}, {"limit": 1}, clocks):
        (unsettled,) = recall(reader, "elsewhere", LABELLED, **arguments).records

        assert unsettled["confidence_label"] == "calibrated", arguments
        assert unsettled["confidence"] == pytest.approx(0, abs=0.2)


@requirement("read.recall.confidence-label#1", "read.synthesize.confidence-calibration#1")
def test_a_fit_reaches_neither_a_like_predicate_nor_a_missing_confidence(reader):
    claims = {row["claim_id"]: row for row in recall(reader, "odd", LABELLED).records}

    assert claims["capital"]["confidence"] == 0.123456789
    assert claims["capital"]["confidence_label"] == "uncalibrated"
    assert claims["unstated"]["confidence"] is None
    assert claims["unstated"]["confidence_label"] in ("calibrated", "uncalibrated")


@requirement("read.synthesize.confidence-calibration#1,2")
@pytest.mark.parametrize("table", [LABELLED, GUARDED_LABELS])
def test_a_card_reports_the_confidence_that_recall_does(reader, other, table):
    def confidences(claims):
        return {each["claim_id"]: (each["confidence"], each["confidence_label"]) for each in claims}

    for caller in (reader, other):
        recalled_claims = recall(caller, "forecasts", table).records

        assert confidences(by_card(caller, "forecasts", table).claims) == confidences(
            recalled_claims
        )


@requirement("read.recall.confidence-label#2")
@needs("policy", "http")
def test_one_callers_fit_is_not_served_to_the_next_on_a_listener(reader, other):
    first, others, again = (
        labels(each.over("http"), GUARDED_LABELS) for each in (reader, other, reader)
    )

    assert ("settled", "calibrated") in first
    assert ("settled", "calibrated") not in others
    assert ("settled", "calibrated") in again


@requirement("read.recall.confidence-label")
@advisory("upstream code")
def test_without_a_labels_table_to_read_nothing_is_calibrated(recollections, reader):
    ungranted = recollections.credential(tables=["notes", "memory/*"])

    assert labels(ungranted) == {("settled", "uncalibrated"), ("open", "uncalibrated")}
    assert labels(reader, CLAIMS, "single") == {("cfo", "uncalibrated")}


@requirement("read.recall.plain-sql")
def test_sql_reads_claims_that_recall_would_not_serve(reader):
    sql = f"SELECT claim_id FROM \"{CLAIMS}\" WHERE subject IN ('term', 'tail', 'bound')"

    assert recalled(reader, "term") + recalled(reader, "tail") == ["term-second"]
    assert reader.query(sql).column("claim_id") == unordered(
        ["term-first", "term-second", "term-future", "tail-secret", "bound-at", "bound-over"]
    )


@requirement("read.recall.plain-sql")
def test_sql_counts_and_joins_the_hidden_claims_of_a_further_table(reader):
    for sql in (
        f'SELECT count(*) FROM "{CROWDED}"',
        f'SELECT count(evidence) FROM drafts CROSS JOIN "{CROWDED}" AS claims',
        f'WITH kept AS (SELECT * FROM "{CROWDED}") SELECT count(DISTINCT claim_id) FROM kept',
    ):
        assert int(reader.query(sql).cell) == CROWD + 4, sql


@requirement("read.recall.keyed-window#1,2")
def test_the_gate_goes_on_past_hundreds_of_hidden_claims_and_then_stops(reader):
    for limit, hidden in ((1, CROWD + 1), (2, CROWD + 2)):
        answer = recall(reader, "crowd", CROWDED, limit=limit)

        assert (len(answer.rows), answer.truncated) == (limit, limit == 1)
        assert suppressed(answer) == {UNRESOLVED: hidden}


@requirement("read.recall.keyed")
def test_a_claim_is_recalled_under_the_subject_of_its_latest_row_alone(reader):
    assert (recalled(reader, "moved-from"), recalled(reader, "moved-to")) == ([], ["moved"])
