"""`contextful-kit guide`: print what an implementer of one profile needs, as Markdown."""

import argparse
import sys

from contextful_kit import spec
from contextful_kit.guide.document import render


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "profile", choices=spec.PROFILES, metavar="PROFILE", help=", ".join(spec.PROFILES)
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    # A document that is sent to a file is UTF-8 under any locale.
    sys.stdout.buffer.write(render(arguments.profile).encode())
    return 0
