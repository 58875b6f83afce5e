"""`contextful-kit mutants`: show that each tested requirement is able to fail."""

import argparse
import math
import os
import statistics
from collections import Counter
from collections.abc import Mapping

from contextful_suite.harness.outcomes import Kind

from contextful_kit import ledger, paths, spec
from contextful_kit.mutants import collateral, forgetting, planted, sample, scratch, written
from contextful_kit.mutants.campaign import Campaign
from contextful_kit.mutants.hunt import Finding, summary
from contextful_kit.mutants.suite import Suite
from contextful_kit.problems import KitError, counted, printable
from contextful_kit.trace import markers
from contextful_kit.trace.links import gather


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", action="append", metavar="GLOB", help="requirement IDs, or globs over them")
    add("--list", action="store_true", help="print the mutants in the order of trial; run none")
    add(
        "--jobs",
        type=int,
        default=os.cpu_count() or 1,
        metavar="N",
        help="how many mutants to run at once (default: one for each core)",
    )
    add(
        "--patience",
        type=float,
        default=0.5,
        metavar="FACTOR",
        help="multiplies the suite's deadlines (default: %(default)s)",
    )
    drawn = parser.add_mutually_exclusive_group().add_argument
    drawn("--sample", type=int, metavar="N", help="judge N of mutmut's mutants, drawn at random")
    drawn("--collateral", type=int, metavar="N", help="count what else N killed mutants fail")
    drawn(
        "--planted",
        nargs="?",
        const="*",
        metavar="NAME",
        help="judge the realistic bugs in one file of fixtures/mutants/planted, or in all",
    )
    drawn("--paths", action="store_true", help="drop each guarantee on each path alone")
    add("--seed", type=int, default=1, metavar="N", help="of the sample (default: %(default)s)")
    parser.set_defaults(run=mutants)


def mutants(arguments: argparse.Namespace) -> int:
    if arguments.jobs < 1 or not 0 < arguments.patience < math.inf:
        raise KitError("--jobs and --patience must be greater than 0")
    if any(size is not None and size < 1 for size in (arguments.sample, arguments.collateral)):
        raise KitError("--sample and --collateral must be greater than 0")
    whole = spec.load()
    chosen = whole.select(arguments.only)
    with scratch.snapshot(paths.REFERENCE) as package:
        links = gather([package])
        written_mutants, problems = written.load(whole, package=package)
        # A faulty file hides which requirements it was about, but its name gives the operation.
        operations = {requirement.operation for requirement in chosen}
        problems = [each for each in problems if not arguments.only or each.file.stem in operations]
        problems += [each for each in links.problems if not arguments.only]
        for problem in problems:
            print(problem)

        campaign = Campaign(Suite(), package, links.tags, written_mutants, ledger.KILLS.load())
        if arguments.sample:
            return _judge_sample(campaign, arguments)
        if arguments.paths:
            return _judge_paths(campaign, [each.id for each in chosen], arguments)
        if arguments.planted:
            return _judge_planted(campaign, whole, {each.id for each in chosen}, arguments)
        if arguments.collateral:
            return _count_collateral(campaign, arguments)
        if arguments.list:
            for requirement in chosen:
                lines = [f"  {mutant}" for mutant in campaign.mutants_of(requirement.id)]
                print(printable("\n".join([requirement.id, *lines])))
            return 1 if problems else 0

        tested = [requirement.id for requirement in chosen if links.tests[requirement.id]]
        if not tested:
            raise KitError("none of the chosen requirements has a test")
        findings: list[Finding] = []

        files = [marker.file for name in tested for marker in links.tests[name]]
        campaign.suite.load(files, arguments.patience)
        for finding in campaign.findings(tested, arguments.jobs):
            findings.append(finding)
            print(printable(_describe(finding)), flush=True)
            _remember({finding.requirement: finding.killed.label if finding.killed else None})

    untested = {requirement.id for requirement in chosen}.difference(tested)
    _remember({name: None for name in campaign.remembered if name in untested or name not in whole})
    kills = sum(finding.killed is not None for finding in findings)
    print(
        f"\n{kills} of {counted(len(tested), 'tested requirement')} killed a mutant "
        f"({sum(finding.tried for finding in findings)} tried); {len(untested)} without a test"
        + (f"; {counted(len(problems), 'problem')} above" if problems else "")
    )
    return 0 if kills == len(tested) and not problems else 1


def _judge_sample(campaign: Campaign, arguments: argparse.Namespace) -> int:
    drawn, caught = sample.draw(campaign, arguments.sample, arguments.seed), []

    campaign.suite.load(markers.CHECKS.glob("test_*.py"), arguments.patience)
    for each, test in zip(drawn, sample.verdicts(campaign, drawn, arguments.jobs), strict=True):
        caught.append(test is not None)
        outcome = f"by {test}" if test else f"under {', '.join(each.requirements)}"
        label = "caught  " if test else "SURVIVED"
        print(printable(f"{label} {each.mutant}\n  {outcome}"), flush=True)
    print(f"\n{sum(caught)} of {counted(len(drawn), 'mutant')} caught")
    return 0


def _judge_planted(
    campaign: Campaign, whole: spec.Spec, chosen: set[str], arguments: argparse.Namespace
) -> int:
    bugs, problems = planted.load(whole, arguments.planted, campaign.package)
    bugs = [bug for bug in bugs if bug.requirements[0] in chosen]
    if problems or not bugs:
        raise KitError("\n".join(map(str, problems)) or "no planted bug is chosen")
    caught: Counter[str] = Counter()
    named: list[planted.Bug] = []

    campaign.suite.load(markers.CHECKS.glob("test_*.py"), arguments.patience)
    found = planted.catches(campaign, whole, bugs, arguments.jobs)
    for bug, catch in zip(bugs, found, strict=True):
        caught[bug.kind] += catch is not None
        named.extend([bug] if catch and catch.is_named else [])
        if catch:
            label, detail = "named" if catch.is_named else "caught", [catch.test]
        else:
            label, detail = ("free", [bug.advisory]) if bug.advisory else ("MISSED", [])
        lines = [f"{label:<7}{bug.requirements[0]}", str(bug.mutant), *detail]
        print(printable("\n  ".join(lines)), flush=True)
    kinds = Counter(bug.kind for bug in bugs)
    shares = ", ".join(f"{caught[kind]} of {count} {kind}" for kind, count in sorted(kinds.items()))
    print(
        f"\n{caught.total()} of {counted(len(bugs), 'bug')} caught ({shares}); "
        f"{len(named)} under a clause that the bug's author named"
    )
    return 0 if caught.total() == sum(not bug.advisory for bug in bugs) else 1


def _judge_paths(campaign: Campaign, chosen: list[str], arguments: argparse.Namespace) -> int:
    kills: list[bool] = []

    campaign.suite.load([forgetting.CHECKS], arguments.patience, str(forgetting.TARGET))
    if not (tests := forgetting.tests(campaign, chosen)):
        raise KitError("none of the chosen requirements is in the table of guarantees")
    for outcome in forgetting.outcomes(campaign, tests, arguments.jobs):
        kills.append(outcome.kind is Kind.WRONG_ANSWER)
        if not kills[-1]:
            print(printable(f"NO KILL  {outcome.test}\n  {summary(outcome)}"), flush=True)
    print(f"\n{sum(kills)} of {counted(len(kills), 'path mutant')} killed")
    return 0 if all(kills) else 1


def _count_collateral(campaign: Campaign, arguments: argparse.Namespace) -> int:
    drawn, counts = collateral.draw(campaign, arguments.collateral, arguments.seed), []

    campaign.suite.load(markers.CHECKS.glob("test_*.py"), arguments.patience)
    found = collateral.others_failed(campaign, drawn, arguments.jobs)
    for (name, mutant), others in zip(drawn, found, strict=True):
        counts.append(len(others))
        count = f"{len(others)}{'+' * (len(others) > collateral.MOST_COUNTED)}"
        lines = [f"{count:<4}{name}", str(mutant), *sorted(others)]
        print(printable("\n    ".join(lines)), flush=True)
    print(f"\nThe median mutant fails {statistics.median(counts):g} other requirements")
    return 0


def _remember(kills: Mapping[str, str | None]) -> None:
    if kills and not paths.INSTALLED:
        ledger.KILLS.update(kills)


def _describe(finding: Finding) -> str:
    if finding.killed:
        return f"killed   {finding.requirement}\n  {finding.killed}\n  by {finding.killer}"
    return "\n  ".join([f"NO KILL  {finding.requirement}", *finding.notes])
