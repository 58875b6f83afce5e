"""disclosure.attest: the operator's check of the audit chain."""

import re

import pytest

from contextful_suite import advisory, requirement
from contextful_suite.checks.audit_chain import (
    auditing,
    choose_segment_size,
    entries,
    entries_in,
    entry_digest,
    land_a_note,
    record_reads,
    rewrite,
    segment_files,
)
from contextful_suite.harness.project import ISSUER_KEY

ROWS = "contextful.result.rows"


@pytest.fixture(autouse=True)
def notes(cli):
    land_a_note(cli)


def changed(entry):
    return {**entry, "attributes": {**entry["attributes"], ROWS: 999}}


def changed_and_digested_anew(entry):
    return {**changed(entry), "entry_hash": entry_digest(changed(entry))}


def numbers_in(cli, text):
    """The numbers that stand alone in a message, whatever its wording."""
    return {int(word) for word in re.findall(r"\b\d+\b", text.replace(str(cli.directory), ""))}


@requirement("disclosure.attest.verify-verb")
def test_verify_prints_where_an_intact_chain_ends(cli):
    record_reads(cli, 13)

    report = cli.succeed(*auditing(cli, "verify"))

    last = entries(cli)[-1]
    assert last["entry_hash"] in report.stdout or last["seq"] in numbers_in(cli, report.stdout)


@requirement("disclosure.attest.verify-verb")
def test_verify_goes_back_to_the_first_entry_of_a_closed_segment(cli):
    choose_segment_size(cli, 2)
    record_reads(cli, 5)
    cli.succeed(*auditing(cli, "verify"))
    oldest = segment_files(cli)[0]
    first, second = entries_in(oldest)

    rewrite(oldest, [changed(first), second])

    assert "AuditChainBroken" in cli.refusal(*auditing(cli, "verify")).identifiers


@requirement("disclosure.attest.broken-chain")
def test_verify_names_the_earliest_entry_that_was_tampered_with(cli):
    record_reads(cli, 23)
    cli.succeed(*auditing(cli, "verify"))
    (file,) = segment_files(cli)
    chain = entries_in(file)
    before, thirteenth = chain[:12], chain[12]
    after = [changed(entry) if entry["seq"] == 19 else entry for entry in chain[13:]]
    # Where a link is broken, the entry on either side of it may be named.
    faults = {
        "changed": ([changed(thirteenth)], {13}),
        "given an extra member": ([{**thirteenth, "remark": "seen"}], {13}),
        "removed": ([], {13, 14}),
        "changed and digested anew": ([changed_and_digested_anew(thirteenth)], {13, 14}),
    }

    for fault, (replacement, at_fault) in faults.items():
        rewrite(file, before + replacement + after)
        refusal = cli.refusal(*auditing(cli, "verify"))

        assert "AuditChainBroken" in refusal.identifiers, fault
        named = numbers_in(cli, refusal.stderr + refusal.stdout)
        assert named & at_fault, fault


@requirement("disclosure.attest.broken-chain")
@advisory("inferred")
def test_verify_notices_an_entry_cut_from_the_end(cli):
    record_reads(cli, 3)
    cli.succeed(*auditing(cli, "verify"))
    (file,) = segment_files(cli)

    rewrite(file, entries_in(file)[:-1])

    assert "AuditChainBroken" in cli.refusal(*auditing(cli, "verify")).identifiers


@requirement("disclosure.attest.owner-only")
def test_no_audit_verb_runs_under_a_credential(cli):
    record_reads(cli, 1)
    variables = {"CONTEXTFUL_TOKEN": cli.mint(action=["read", "admin"])}
    verbs = [
        auditing(cli, "verify"),
        auditing(cli, "query", "--sql", "SELECT agent FROM audit_reads"),
        auditing(cli, "anchor", "--issuer-key", ISSUER_KEY),
    ]

    for words in verbs:
        refusal = cli.refusal(*words, variables=variables)
        cli.succeed(*words)

        assert "AuditRequiresOwner" in refusal.identifiers
        assert refusal.stdout == ""
