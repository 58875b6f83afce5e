"""The flags that every server shares."""

import argparse
from typing import TYPE_CHECKING

from contextful_ref.cli.audit_options import add_audit_options, open_audit, stated_pins
from contextful_ref.manifest.project import Project

if TYPE_CHECKING:
    from contextful_ref.read.reader import Reader

_DEFAULT_HOT_BYTES = 512 * 2**20


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number of 0 or more")
    return int(text)


def add_serving_options(parser: argparse.ArgumentParser) -> None:
    add_audit_options(parser)
    parser.add_argument(
        "--hot-table-bytes",
        type=count,
        default=_DEFAULT_HOT_BYTES,
        metavar="N",
        help="memory for copies of often-read tables; 0 for none (default: 512 MiB)",
    )


def open_reader(project: Project, options: argparse.Namespace) -> "Reader":
    from contextful_ref.read.reader import Reader

    cache_bytes = getattr(options, "result_cache_bytes", None) or 0
    # spec: disclosure.record.read-chain
    audit = open_audit(project, options)
    return Reader(project, audit, options.hot_table_bytes, cache_bytes, stated_pins(options))
