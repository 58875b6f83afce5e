"""The `run` verb."""

import argparse
import os
from dataclasses import replace

from contextful_suite.harness.errors import BadTarget
from contextful_suite.harness.outcomes import Outcome
from contextful_suite.harness.settings import Settings
from contextful_suite.harness.target import choose_target

from contextful_kit import spec
from contextful_kit.onboarding.init import TARGET_FILE
from contextful_kit.problems import KitError, printable
from contextful_kit.run import conclusion, outputs
from contextful_kit.run.execute import run_checks
from contextful_kit.run.saved import read_report
from contextful_kit.run.shards import Shard
from contextful_kit.run.terminal import ProgressDisplay
from contextful_kit.signals import interrupted_by_termination

_MOST_JOBS_BY_DEFAULT = 8


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"With no target named, {TARGET_FILE} is judged if it is here, else the reference."
    )
    add = parser.add_argument
    Settings.declare("kit", add)
    add("--profile", choices=spec.PROFILES, action="append", default=[], help="repeatable")
    add("--failed", action="store_true", help="only what failed in the last report in --out")
    add("--fail-fast", action="store_true", help="stop at the first check that fails the run")
    add("--shard", metavar="I/N", type=Shard.parse, help="run one part of N, to `merge` later")
    cores = min(os.cpu_count() or 1, _MOST_JOBS_BY_DEFAULT)
    add("--jobs", metavar="N", type=int, default=cores, help="workers (default: %(default)s)")
    conclusion.configure(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    settings, clauses = _settings(arguments), spec.load()
    chosen = _selection(arguments, settings, clauses)
    try:
        target = choose_target(settings.binary, settings.target, settings.url)
    except BadTarget as error:
        raise KitError(str(error)) from None
    attestations = _attested(target.attestations, clauses)
    ending = conclusion.Conclusion(arguments, settings, clauses, chosen)
    outputs.clear(arguments.out)

    print(printable(f"Judging {ending.judged}."), flush=True)
    progress = ProgressDisplay()

    def hear(outcome: Outcome, cases: int) -> bool:
        progress(outcome, cases)
        return arguments.fail_fast and ending.fails_the_run(outcome)

    with interrupted_by_termination():
        results = run_checks(
            chosen, settings, hear=hear, jobs=arguments.jobs, shard=arguments.shard
        )
    progress.clear()
    results.attestations = attestations
    return ending.draw(results, arguments.shard)


def _settings(arguments: argparse.Namespace) -> Settings:
    settings = Settings.read("kit", arguments)
    if settings.url is not None and settings.transport not in (None, "http"):
        raise KitError("--url reaches a deployment over HTTP alone; leave out --transport")
    if arguments.fail_fast and arguments.write_baseline:
        raise KitError("--write-baseline needs every failure; leave out --fail-fast")
    if arguments.shard and (arguments.require_profile or arguments.write_baseline):
        raise KitError(
            "a shard is part of a run; give --require-profile or --write-baseline to `merge`"
        )
    # A broken link is a target file too: the reference must never be judged in its place.
    if settings.judges_the_reference and os.path.lexists(TARGET_FILE):
        settings = replace(settings, target=TARGET_FILE)
    # Nothing was set up on a deployment, so a failure's exchange is all there is to replay.
    if settings.url is None:
        settings = replace(settings, reproductions=str(arguments.out / outputs.REPRODUCTIONS))
    return settings


def _selection(arguments: argparse.Namespace, settings: Settings, clauses: spec.Spec) -> set[str]:
    chosen = {each.id for each in clauses.select(list(settings.only), arguments.profile)}
    if arguments.failed:
        last = read_report(arguments.out).requirements
        chosen &= {each.id for each in last if each.verdict in ("fail", "blocked", "advisory")}
    if not chosen:
        raise KitError("nothing is chosen" + ": none failed last time" * arguments.failed)
    return chosen


def _attested(attestations: dict[str, str], clauses: spec.Spec) -> dict[str, str]:
    for name in attestations:
        if name not in clauses or clauses[name].observed != "inspection":
            raise KitError(f"attestations: {name} is not a clause that `list --checklist` shows")
    return {name: evidence for name, evidence in attestations.items() if evidence.strip()}
