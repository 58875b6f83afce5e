"""Which statements of the reference each test makes it execute.

In a scratch copy, every statement first sets its own byte of one mapped file. That reaches across
all of a test's processes, and survives those that the test kills.
"""

import ast
import hashlib
import multiprocessing
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from contextful_suite.harness.outcomes import Kind

from contextful_kit.mutants.derive import line_below
from contextful_kit.mutants.scratch import compile_package, variant
from contextful_kit.mutants.suite import Suite
from contextful_kit.problems import read_text

_MAP = "reached"
_PRELUDE = f"""
import builtins, mmap, os
with open(os.path.join(os.path.dirname(os.path.dirname(__file__)), {_MAP!r}), "r+b") as file:
    builtins._reached = mmap.mmap(file.fileno(), 0)
"""


@dataclass(frozen=True)
class Statement:
    file: str
    first: int
    last: int


class Reach:
    def __init__(self, suite: Suite, package: Path) -> None:
        """Instrument a copy of the snapshot `package`."""
        self._suite = suite
        self._statements: list[Statement] = []
        self._package = package.parent / "instrumented" / package.name
        shutil.copytree(package, self._package, ignore=shutil.ignore_patterns("__pycache__"))
        for file in sorted(self._package.rglob("*.py")):
            name, tree = file.relative_to(self._package).as_posix(), ast.parse(read_text(file))
            self._instrument(name, tree, in_function=False)
            prelude = _PRELUDE if name == "__init__.py" else ""
            file.write_text(prelude + ast.unparse(tree), encoding="utf-8")
        compile_package(self._package)

    def statement_at(self, file: str, line: int) -> int | None:
        """The innermost statement around a line; None for one that runs at import."""
        around = (
            number
            for number, each in enumerate(self._statements)
            if each.file == file and each.first <= line <= each.last
        )
        return max(around, default=None)

    def of_suite(self, tests: Iterable[str], jobs: int) -> dict[str, bytes]:
        """Each file starts afresh, so what builds its shared worlds counts for one of its tests."""
        files = groupby(sorted(tests), key=lambda test: test.partition("::")[0])
        batches = [list(batch) for _, batch in files]
        return {
            test: each for found in self.of_batches(batches, jobs) for test, each in found.items()
        }

    def of_batches(self, batches: Sequence[Sequence[str]], jobs: int) -> Iterator[dict[str, bytes]]:
        """For each batch of tests, which share their worlds: a test's byte for each statement."""
        global _reach
        _reach = self  # forked workers inherit the collected suite, which could not be pickled
        with multiprocessing.get_context("fork").Pool(jobs) as pool:
            yield from pool.imap(_of_batch, batches)

    def of_batch(self, tests: Sequence[str]) -> dict[str, bytes]:
        nothing = bytes(len(self._statements))
        with variant(self._package) as folder:
            (folder / _MAP).write_bytes(nothing)

            def kept(test: str) -> Path:
                return folder / hashlib.sha256(test.encode()).hexdigest()

            def keep(test: str) -> None:
                with (folder / _MAP).open("r+b") as reached:
                    kept(test).write_bytes(reached.read())
                    reached.seek(0)
                    reached.write(nothing)

            outcomes = self._suite.run(tests, folder, after=keep)
            # A test that fails on the reference as it is would seem to catch every mutant.
            passed = (each for each in tests if outcomes[each].kind is Kind.PASSED)
            return {each: kept(each).read_bytes() for each in passed if kept(each).exists()}

    def _instrument(self, file: str, node: ast.AST, in_function: bool) -> None:
        in_function |= isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        for field, children in ast.iter_fields(node):
            if not isinstance(children, list):
                continue
            marked = []
            for child in children:
                if in_function and isinstance(child, ast.stmt):
                    marked += ast.parse(f"_reached[{len(self._statements)}] = 1").body
                    self._statements.append(Statement(file, child.lineno, child.end_lineno or 0))
                if isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
                    self._instrument(file, child, in_function)
                marked.append(child)
            setattr(node, field, marked)

    def tagged_statement(self, file: str, source: str, tag_line: int) -> int | None:
        """The statement that must run for a tag to be reached: of a function, its first."""
        line = line_below(source, tag_line)
        if source.split("\n")[line - 1].lstrip().startswith(("def ", "async def ", "@")):
            inside = (
                n for n, s in enumerate(self._statements) if s.file == file and s.first > line
            )
            return next(inside)
        return self.statement_at(file, line)


_reach: Reach  # in a worker


def _of_batch(tests: Sequence[str]) -> dict[str, bytes]:
    return _reach.of_batch(tests)
