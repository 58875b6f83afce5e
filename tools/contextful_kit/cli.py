"""The `contextful-kit` command. A verb's module is imported only when that verb is given."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from contextful_kit import __version__
from contextful_kit.problems import KitError, printable

NO_VERDICT = 2
INTERRUPTED = 130

# Each module has `configure(parser)`, which adds the verb's flags and sets `run` in the defaults.
VERBS = {
    "init": ("onboarding.init", "write a target file and a provisioner to fill in"),
    "guide": ("guide.command", "print one profile as one document, for an implementer"),
    "doctor": ("onboarding.doctor", "try each driver step once, and say which is wrong"),
    "run": ("run.command", "judge an implementation, requirement by requirement"),
    "merge": ("run.merge", "join the shards of a run into one report and one gate"),
    "compare": ("run.compare", "list what broke, what was fixed and what is new in two reports"),
    "report": ("review.command", "write reports, or the spec alone, as an HTML page or as CSV"),
    "list": ("spec.listing", "list the requirements"),
    "show": ("trace.show", "print one requirement, with its tests and its reference lines"),
    "trace": ("trace.command", "list or check the links between spec, tests and source"),
    "mutants": ("mutants.command", "break the reference to prove that each test can fail"),
    "spec": ("spec.difference", "compare the spec with another folder of clauses"),
    "lint": ("spec.command", "report every problem in the spec's files"),
}


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else list(argv)
    try:
        arguments = _parser(words[0] if words else None).parse_args(words)
        code: int = arguments.run(arguments)
        sys.stdout.flush()
    except KitError as error:
        print(f"contextful-kit: {printable(str(error))}", file=sys.stderr)
        return NO_VERDICT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has gone. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return NO_VERDICT
    except Exception:
        # Python's own exit code, 1, would read as "the target does not conform".
        sys.excepthook(*sys.exc_info())
        print("contextful-kit: this is a fault in the kit, not in the target", file=sys.stderr)
        return NO_VERDICT
    return code


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="contextful-kit", description="Conformance kit for the Contextful read contract."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    for verb, (module, summary) in VERBS.items():
        verb_parser = verbs.add_parser(verb, help=summary, description=f"{summary.capitalize()}.")
        if verb == chosen:
            import_module(f"contextful_kit.{module}").configure(verb_parser)
    return parser
