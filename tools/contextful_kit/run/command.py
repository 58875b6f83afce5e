"""The `run` verb."""

import argparse
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from contextful_suite.harness.settings import (
    DEFAULT_SEED,
    TRANSPORT_CHOICES,
    TRANSPORT_HELP,
    Settings,
    patience,
)

from contextful_kit import spec
from contextful_kit.problems import KitError, printable


def configure(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group().add_argument
    target("--binary", metavar="CMD", help="a command that takes upstream's verbs")
    target("--target", metavar="FILE", help="a target file (default: the reference server)")
    add = parser.add_argument
    add("--only", metavar="GLOB", action="append", default=[], help="requirement IDs; repeatable")
    add("--quick", action="store_true", help="leave out the checks marked slow")
    add("--strict", action="store_true", help="let advisory checks fail the run")
    add("--transport", choices=TRANSPORT_CHOICES, help=TRANSPORT_HELP)
    add("--seed", metavar="N", type=int, default=DEFAULT_SEED, help="varies the worlds' values")
    add("--patience", metavar="X", type=patience, default=1, help="multiplies the 10 s deadline")
    add(
        "--out",
        metavar="DIR",
        type=Path,
        default=Path("contextful-report"),
        help="where report.json goes (default: %(default)s)",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from contextful_suite.harness.errors import BadTarget
    from contextful_suite.harness.target import choose_target

    from contextful_kit.run.execute import run_checks
    from contextful_kit.run.report import write_report
    from contextful_kit.run.terminal import ProgressDisplay, render
    from contextful_kit.run.verdicts import Ruling

    settings = Settings(
        binary=arguments.binary,
        target=arguments.target,
        only=tuple(arguments.only),
        quick=arguments.quick,
        strict=arguments.strict,
        seed=arguments.seed,
        patience=arguments.patience,
        transport=arguments.transport,
    )
    requirements = spec.load()
    selection = requirements.select(settings.only) if settings.only else requirements
    chosen = {requirement.id for requirement in selection}
    try:
        choose_target(settings.binary, settings.target)
    except BadTarget as error:
        raise KitError(str(error)) from None
    report: Path = arguments.out / "report.json"
    with _writing_to(arguments.out):
        arguments.out.mkdir(parents=True, exist_ok=True)
        report.unlink(missing_ok=True)  # An interrupted run must not leave an older verdict.

    progress = ProgressDisplay()
    with _interrupted_by_termination():
        results = run_checks(chosen, settings, progress=progress)
    progress.clear()

    ruling = Ruling(requirements, chosen, results, settings.advisory_binds)
    try:
        with _writing_to(arguments.out):
            write_report(report, ruling, settings)
    finally:
        print(render(ruling, settings))
    print(printable(f"Report: {report}"))
    return ruling.exit_code


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KitError(f"cannot write the report in {folder}: {error.strerror}") from None


@contextmanager
def _interrupted_by_termination() -> Iterator[None]:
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
