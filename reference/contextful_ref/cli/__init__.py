"""The `contextful-ref` command: finds the verb's module, runs it, and reports its failure."""

import argparse
import importlib
import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib.util import find_spec

from contextful_ref import __version__
from contextful_ref.base.errors import ContextfulError

UNAVAILABLE = 69
INTERNAL_FAULT = 70

_LACKS_BISCUIT = (
    "contextful-ref needs the package biscuit-python, which Python {}.{} here lacks. "
    "It has wheels for Python 3.11 to 3.13: install contextful-ref on one of those."
)

# A verb's module is imported only when it runs, so `token mint` never loads the SQL engine. Where
# only some of a module's verbs need the engine, those import it themselves.
# Each module has `configure(parser)`, which adds the flags and sets `run` among the defaults.
VERBS = {
    "init": "start a project in this directory",
    "context": "land, fold and list the tables of a store",
    "build": "build a model, hold one of its builds, or report on it",
    "memory": "write, synthesize, recall and settle claims",
    "pipeline": "validate the manifest, or run its jobs",
    "token": "make keys, and mint and check credentials",
    "query": "run one statement as the operator, with no credential",
    "eval": "measure retrieval on a judged collection",
    "audit": "check, sign and query the audit chain",
    "mcp": "serve the read tools over stdio",
    "serve": "serve the read tools over HTTP",
}


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    """A parser that lists every verb, and knows the flags of the chosen one."""
    parser = argparse.ArgumentParser(prog="contextful-ref", allow_abbrev=False)
    parser.add_argument(
        "--version", action="version", version=f"contextful {__version__} contextful-ref"
    )
    verbs = parser.add_subparsers(required=True, metavar="VERB")
    for verb, summary in VERBS.items():
        verb_parser = verbs.add_parser(verb, help=summary, description=summary)
        if verb == chosen:
            importlib.import_module(f"{__name__}.{verb}").configure(verb_parser)
    return parser


def main(arguments: Sequence[str]) -> int:
    parser = build_parser(arguments[0] if arguments else None)
    options, rest = parser.parse_known_args(arguments)
    if rest and ("extra_words" not in options or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    options.extra_words = rest
    try:
        return int(options.run(options) or 0)
    except (ContextfulError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception:
        traceback.print_exc()
        return INTERNAL_FAULT


def run() -> None:
    if find_spec("biscuit_auth") is None:
        print(_LACKS_BISCUIT.format(*sys.version_info), file=sys.stderr)
        sys.exit(UNAVAILABLE)
    # The engine's allocator reads this as it loads. By default it never unmaps what it has freed,
    # and a server that had once met its memory ceiling would stay at it.
    if sys.argv[1:2] in (["mcp"], ["serve"]):
        os.environ.setdefault("DUCKDB_JE_MALLOC_CONF", "retain:false")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.exit(main(sys.argv[1:]))
