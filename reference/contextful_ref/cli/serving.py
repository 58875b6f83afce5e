"""The flags that every server shares."""

import argparse
from typing import TYPE_CHECKING

from contextful_ref.cli.audit_options import add_audit_options, open_audit, stated_pins
from contextful_ref.manifest.project import Project

if TYPE_CHECKING:
    from contextful_ref.read.reader import Reader

_DEFAULT_HOT_BYTES = 512 * 2**20
_LEAST_MEMORY_BYTES = 256 * 2**20


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number of 0 or more")
    return int(text)


def _allowance(text: str) -> int:
    if count(text) < _LEAST_MEMORY_BYTES:
        raise argparse.ArgumentTypeError(f"a server needs {_LEAST_MEMORY_BYTES} bytes or more")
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
    parser.add_argument(
        "--max-memory-bytes",
        type=_allowance,
        metavar="N",
        help="how far the server may grow (default: three quarters of the memory)",
    )


def open_reader(project: Project, options: argparse.Namespace) -> "Reader":
    from contextful_ref.read import footprint
    from contextful_ref.read.reader import Reader

    allowance = getattr(options, "max_memory_bytes", None) or footprint.default_allowance()
    hot_bytes = min(options.hot_table_bytes, allowance // 4)
    cache_bytes = getattr(options, "result_cache_bytes", None) or 0
    # spec: disclosure.record.read-chain
    audit = open_audit(project, options)
    reader = Reader(project, audit, hot_bytes, cache_bytes, stated_pins(options), allowance // 2)
    if "max_memory_bytes" in options:
        footprint.cap(allowance)
    return reader
