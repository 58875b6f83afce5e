"""Opens the `Reader` behind a server, or behind a verb that is one tool call."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from contextful_ref.audit.chain import AuditChain
from contextful_ref.audit.signing import Signer
from contextful_ref.authority.keys import load_key, parse_pins
from contextful_ref.cli.admission import add_admission_options, admit, stated_pins
from contextful_ref.cli.options import count, flag, open_project
from contextful_ref.face.messages import Message
from contextful_ref.manifest.project import Project
from contextful_ref.read.interruption import Interruption

if TYPE_CHECKING:
    from contextful_ref.read.reader import Reader

_DEFAULT_HOT_BYTES = 512 * 2**20
_LEAST_MEMORY_BYTES = 256 * 2**20
_BUDGETS = ("max_duration_ms", "max_response_bytes")


def add_serving_options(parser: argparse.ArgumentParser) -> None:
    _add_signing_option(parser)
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


def add_call_options(parser: argparse.ArgumentParser) -> None:
    for budget in _BUDGETS:
        parser.add_argument(flag(budget), type=count, metavar="N")
    parser.add_argument("--json", action="store_true", help="the output is JSON in any case")
    add_admission_options(parser)
    _add_signing_option(parser)
    parser.set_defaults(hot_table_bytes=0)


def _add_signing_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--issuer-key",
        type=Path,
        metavar="FILE",
        help="the seed that signs the audit chain; needed once the chain is anchored",
    )


def _allowance(text: str) -> int:
    if count(text) < _LEAST_MEMORY_BYTES:
        raise argparse.ArgumentTypeError(f"a server needs {_LEAST_MEMORY_BYTES} bytes or more")
    return int(text)


def open_reader(project: Project, options: argparse.Namespace) -> "Reader":
    # These load the SQL engine, which most verbs of `context` do without.
    from contextful_ref.read import footprint
    from contextful_ref.read.reader import Reader

    allowance = getattr(options, "max_memory_bytes", None) or footprint.default_allowance()
    hot_bytes = min(options.hot_table_bytes, allowance // 4)
    cache_bytes = getattr(options, "result_cache_bytes", None) or 0
    # spec: disclosure.record.read-chain
    audit = _open_audit(project, options)
    reader = Reader(project, audit, hot_bytes, cache_bytes, stated_pins(options), allowance // 2)
    if "max_memory_bytes" in options:
        footprint.cap(allowance)
    return reader


def _open_audit(project: Project, options: argparse.Namespace) -> AuditChain:
    signer = None
    if options.issuer_key is not None:
        signer = Signer(load_key(options.issuer_key), parse_pins(stated_pins(options)))
    return AuditChain(project.directory, signer)


def call(options: argparse.Namespace, tool: str, arguments: dict[str, Any]) -> int:
    """Print the result of one call, which leaves an audit entry as any other does."""
    from contextful_ref.face import rpc  # loads the SQL engine

    credential = admit(options)
    reader = open_reader(open_project(options), options)
    arguments = arguments | {budget: getattr(options, budget) for budget in _BUDGETS}
    request = Message(1, "tools/call", {"name": tool, "arguments": arguments})
    answer = rpc.answer(reader, credential, request, Interruption())
    result = msgspec.json.decode(answer).get("result")
    if result is None or result.get("isError"):
        print(answer.decode(), file=sys.stderr)
        return 1
    print(result["content"][0]["text"])
    return 0
