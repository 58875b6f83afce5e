"""Verbs that are one tool call: they print its result, and leave its audit entry."""

import argparse
import sys
from typing import Any

import msgspec

from contextful_ref.cli.admission import add_admission_options, admit
from contextful_ref.cli.audit_options import add_audit_options
from contextful_ref.cli.options import open_project
from contextful_ref.cli.serving import count, open_reader

_BUDGETS = ("max_duration_ms", "max_response_bytes")


def add_call_options(parser: argparse.ArgumentParser) -> None:
    for budget in _BUDGETS:
        parser.add_argument(f"--{budget.replace('_', '-')}", type=count, metavar="N")
    parser.add_argument("--json", action="store_true", help="the output is JSON in any case")
    add_admission_options(parser)
    add_audit_options(parser)
    parser.set_defaults(hot_table_bytes=0)


def call(options: argparse.Namespace, tool: str, arguments: dict[str, Any]) -> int:
    from contextful_ref.face import rpc
    from contextful_ref.face.messages import Message
    from contextful_ref.read.interruption import Interruption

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
