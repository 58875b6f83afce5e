"""The table of guarantees leaves no pair out, and each of its cases has one check."""

import itertools
import subprocess
import sys
from collections import Counter

from contextful_kit.mutants.forgetting import CHECKS
from contextful_suite.guarantees import table


def test_each_pair_is_covered_by_default_or_declared_impossible():
    whole = table.load()
    covered = {
        (one.name, other.name)
        for case in whole.pairs
        for one, other in itertools.permutations(case.entries, 2)
    }

    neither_or_both = [
        (one.name, other.name)
        for one, other in whole.every_pair()
        if ((one.name, other.name) in covered) == bool(whole.why_not(one, other))
    ]

    assert neither_or_both == []


def test_each_rule_names_only_entries_and_tags_that_exist():
    whole = table.load()
    entries = [*whole.guarantees.values(), *whole.paths.values(), *whole.states.values()]
    known = {"all", *(word for entry in entries for word in (entry.name, *entry.tags))}

    named = {
        word
        for rule in whole.cannot + whole.advisory
        for word in itertools.chain(*rule.pair, rule.except_first, rule.except_second)
    }

    assert named - known == set()


def test_each_case_belongs_to_exactly_one_check():
    listing = subprocess.run(
        [sys.executable, "-m", "pytest", "--collect-only", "-q", CHECKS],
        capture_output=True,
        text=True,
        check=True,
    )

    cases = [line.partition("[")[2][:-1] for line in listing.stdout.splitlines() if "::" in line]

    assert Counter(cases) == Counter(map(str, table.load().pairs))
