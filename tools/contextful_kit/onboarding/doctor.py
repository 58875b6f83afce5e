"""The `doctor` verb: tries each driver step once, and says which is wrong and how."""

import argparse
import shlex
from contextlib import closing
from pathlib import Path

from contextful_suite.harness.settings import DEFAULT_SEED, patience

from contextful_kit.onboarding.init import TARGET_FILE
from contextful_kit.problems import KitError, printable
from contextful_kit.signals import interrupted_by_termination


def configure(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group().add_argument
    target("--binary", metavar="CMD", help="a command that takes upstream's verbs")
    target("--target", metavar="FILE", help=f"a target file (default: {TARGET_FILE})")
    parser.add_argument(
        "--patience", metavar="X", type=patience, default=1, help="multiplies the 10 s deadline"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from contextful_suite.harness.errors import BadTarget
    from contextful_suite.harness.outcomes import format_block
    from contextful_suite.harness.stage import Stage
    from contextful_suite.harness.target import choose_target

    from contextful_kit.onboarding.examination import State, examine

    binary, file = arguments.binary, arguments.target
    if binary is None and file is None:
        file = TARGET_FILE
        if not Path(file).exists():
            raise KitError(f"no {file} here; give --binary or --target, or write one with `init`")
    try:
        target = choose_target(binary, file)
    except BadTarget as error:
        raise KitError(str(error)) from None

    wrong = []
    with (
        interrupted_by_termination(),
        closing(Stage(target, DEFAULT_SEED, arguments.patience)) as stage,
    ):
        for finding in examine(stage):
            title = f"{finding.state:<9} {finding.name:<20} {finding.remark}".rstrip()
            print(printable(format_block(title, finding.evidence.fields())), flush=True)
            if finding.state is State.WRONG:
                wrong.append(finding.name)
    if wrong:
        print(f"\nTo mend: {', '.join(wrong)}.")
        return 1
    chosen = ["--target", file] if binary is None else ["--binary", binary]
    print(printable(f"\nThe driver works. Next: {shlex.join(['contextful-kit', 'run', *chosen])}"))
    return 0
