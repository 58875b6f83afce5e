"""The `run` verb."""

import argparse
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from contextful_suite.harness.settings import (
    DEFAULT_SEED,
    SHUFFLE_HELP,
    THOROUGH_HELP,
    TRANSPORT_CHOICES,
    TRANSPORT_HELP,
    Settings,
    patience,
)

from contextful_kit import spec
from contextful_kit.onboarding.init import TARGET_FILE
from contextful_kit.problems import KitError, printable

_MOST_JOBS_BY_DEFAULT = 8


def configure(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group().add_argument
    target("--binary", metavar="CMD", help="a command that takes upstream's verbs")
    target(
        "--target",
        metavar="FILE",
        help=f"a target file (default: {TARGET_FILE} if it is here, else the reference server)",
    )
    target("--url", help="a running deployment, read with the token in CONTEXTFUL_TOKEN")
    add = parser.add_argument
    add("--only", metavar="GLOB", action="append", default=[], help="requirement IDs; repeatable")
    add("--profile", choices=spec.PROFILES, action="append", default=[], help="repeatable")
    add("--failed", action="store_true", help="only what failed in the last report in --out")
    add("--quick", action="store_true", help="leave out the checks marked slow")
    add("--thorough", action="store_true", help=THOROUGH_HELP)
    add("--strict", action="store_true", help="let advisory checks fail the run")
    add("--transport", choices=TRANSPORT_CHOICES, help=TRANSPORT_HELP)
    add("--seed", metavar="N", type=int, default=DEFAULT_SEED, help="varies the worlds' values")
    add("--shuffle", action="store_true", help=SHUFFLE_HELP)
    add("--patience", metavar="X", type=patience, default=1, help="multiplies the 10 s deadline")
    add(
        "--out",
        metavar="DIR",
        type=Path,
        default=Path("contextful-report"),
        help="where the reports go (default: %(default)s)",
    )
    cores = min(os.cpu_count() or 1, _MOST_JOBS_BY_DEFAULT)
    add("--jobs", metavar="N", type=int, default=cores, help="workers (default: %(default)s)")
    add = parser.add_argument_group("gating a release").add_argument
    add(
        "--require-profile",
        choices=spec.PROFILES,
        action="append",
        default=[],
        help="fail unless this profile is claimed and wholly run; repeatable",
    )
    add("--baseline", metavar="FILE", type=Path, help="the failures that are expected")
    add("--write-baseline", metavar="FILE", type=Path, help="expect this run's failures")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from contextful_suite.harness.errors import BadTarget
    from contextful_suite.harness.target import choose_target

    from contextful_kit.review.page import write_page
    from contextful_kit.run import outputs
    from contextful_kit.run.baseline import Baseline, read_baseline, write_baseline
    from contextful_kit.run.execute import run_checks
    from contextful_kit.run.gate import Gate
    from contextful_kit.run.report import build_report
    from contextful_kit.run.terminal import ProgressDisplay, render
    from contextful_kit.run.verdicts import NO_VERDICT, Ruling

    if arguments.url is not None and arguments.transport not in (None, "http"):
        raise KitError("--url reaches a deployment over HTTP alone; leave out --transport")
    is_unnamed = all(each is None for each in (arguments.binary, arguments.target, arguments.url))
    # A broken link is a target file too: the reference must never be judged in its place.
    if is_unnamed and os.path.lexists(TARGET_FILE):
        arguments.target = TARGET_FILE
    settings = Settings(
        binary=arguments.binary,
        target=arguments.target,
        url=arguments.url,
        only=tuple(arguments.only),
        quick=arguments.quick,
        thorough=arguments.thorough,
        strict=arguments.strict,
        seed=arguments.seed,
        shuffle=arguments.shuffle,
        patience=arguments.patience,
        transport=arguments.transport,
        reproductions=str(arguments.out / outputs.REPRODUCTIONS),
    )
    requirements = spec.load()
    chosen = _selection(arguments, requirements)
    try:
        target = choose_target(settings.binary, settings.target, settings.url)
    except BadTarget as error:
        raise KitError(str(error)) from None
    attestations = _attested(target.attestations, requirements)
    baseline = read_baseline(arguments.baseline) if arguments.baseline else Baseline()
    rewritten = arguments.write_baseline
    earlier = read_baseline(rewritten) if rewritten and rewritten.exists() else Baseline()
    outputs.clear(arguments.out)

    print(printable(f"Judging {_naming(settings)}."), flush=True)
    progress = ProgressDisplay()
    with interrupted_by_termination():
        results = run_checks(chosen, settings, progress=progress, jobs=arguments.jobs)
    progress.clear()
    results.attestations = attestations

    ruling = Ruling(requirements, chosen, results, settings.advisory_binds)
    if rewritten and ruling.exit_code != NO_VERDICT and not results.diagnosis:
        write_baseline(rewritten, ruling, earlier)
        baseline = read_baseline(rewritten)
    gate = Gate(ruling, baseline, arguments.require_profile)
    try:
        report = build_report(gate, settings, requirements)
        outputs.write(arguments.out, gate, report)
        write_page([report], arguments.out / "report.html")
    finally:
        print(render(gate, settings))
    print(printable(f"Judged {_naming(settings)}. Report: {arguments.out / outputs.REPORT}"))
    return gate.exit_code


def _naming(settings: Settings) -> str:
    return "the reference server" if settings.judges_the_reference else settings.target_name


def _selection(arguments: argparse.Namespace, clauses: spec.Spec) -> set[str]:
    chosen = {each.id for each in clauses.select(arguments.only, arguments.profile)}
    if arguments.failed:
        from contextful_kit.run.saved import read_report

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


@contextmanager
def interrupted_by_termination() -> Iterator[None]:
    """Clean up after a cancelled CI job or a closed terminal as after Ctrl-C."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup, a hang-up is ignored and has to stay so.
    defaulted = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in defaulted:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in defaulted:
            signal.signal(number, signal.SIG_DFL)
