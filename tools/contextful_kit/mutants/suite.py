"""The suite, collected once, then run a few tests at a time in forks of this process."""

import gc
import io
import os
import pickle
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import NoReturn

import pytest
from contextful_suite.harness.errors import BadTarget
from contextful_suite.harness.outcomes import Evidence, Kind, Outcome, read_bulletin
from contextful_suite.harness.settings import Settings
from contextful_suite.harness.target import choose_target

from contextful_kit.problems import KitError
from contextful_kit.run.execute import pytest_arguments

# The harness has a deadline for each exchange. This one is for a test that loops on them.
TEST_DEADLINE_SECONDS = 120


class Suite:
    """A pytest plugin that takes the place of pytest's own run loop."""

    def __init__(self) -> None:
        self._items: dict[str, pytest.Item] = {}
        self._tests: dict[str, list[str]] = {}
        self._errors: list[str] = []
        self._outcomes: list[Outcome] = []

    def open(
        self,
        files: Iterable[Path],
        patience: float,
        work: Callable[[], None],
        target: str | None = None,
    ) -> None:
        """Collect the tests of `files`, and call `work` while they can be run."""
        try:
            choose_target(None, target)
        except BadTarget as error:
            raise KitError(str(error)) from None
        self._work, self._stdout = work, sys.stdout
        self._raised: BaseException | None = KitError("pytest could not start")
        # Whether a mutant can serve at all is no question here: the tests' outcomes say.
        options = pytest_arguments(Settings(target=target, patience=patience, preflight=False))
        # Only the kind of an outcome matters, so pytest need not prepare any explanation.
        options += ["-qq", "--no-summary", "--capture=no", "--assert=plain", "--tb=native"]
        os.environ.pop("PYTEST_ADDOPTS", None)
        os.environ.pop("PYTEST_PLUGINS", None)
        with redirect_stdout(io.StringIO()):
            pytest.main([*options, *sorted(map(str, set(files)))], plugins=[self])
        if self._raised:
            raise self._raised

    def tests_of(self, requirement: str, quick: bool = False) -> list[str]:
        """With `quick`, slow tests are left out unless there is no other."""
        tests = self._tests.get(requirement, [])
        return [test for test in tests if not (quick and self.is_slow(test))] or tests

    def quick_tests(self) -> list[str]:
        return [test for test in self._items if not self.is_slow(test)]

    def is_slow(self, test: str) -> bool:
        return self._items[test].get_closest_marker("slow") is not None

    def is_advisory(self, test: str) -> bool:
        return self._items[test].get_closest_marker("advisory") is not None

    def run(
        self,
        tests: Sequence[str],
        folder: Path,
        *,
        until: Callable[[Outcome], bool] = lambda _: False,
        after: Callable[[str], None] = lambda _: None,
    ) -> dict[str, Outcome]:
        """Run tests against the copy of the reference in `folder`, which also takes their files."""
        if not tests:
            return {}
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            self._become_run(tests, folder, until, after, writing)
        os.close(writing)
        outcomes: dict[str, Outcome] = {}
        with os.fdopen(reading, "rb") as stream, suppress(EOFError):
            while True:
                test, outcome = pickle.load(stream)
                outcomes[test] = outcome
        os.waitpid(child, 0)
        lost = Evidence(cause="the test did not finish")
        return {
            test: outcomes.get(test, Outcome(test, [], Kind.NOT_RUN, None, lost)) for test in tests
        }

    def _become_run(
        self,
        tests: Sequence[str],
        folder: Path,
        until: Callable[[Outcome], bool],
        after: Callable[[str], None],
        pipe: int,
    ) -> NoReturn:
        items = [self._items[test] for test in tests]
        config = items[0].config
        try:
            inherited = filter(None, [os.environ.get("PYTHONPATH")])
            os.environ["PYTHONPATH"] = os.pathsep.join([str(folder), *inherited])
            os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
            os.chdir(folder)
            sys.stdout = io.StringIO()
            for ending in (signal.SIGALRM, signal.SIGINT):
                signal.signal(ending, signal.default_int_handler)
            with os.fdopen(pipe, "wb", buffering=0) as stream:
                for test, item, following in zip(tests, items, [*items[1:], None], strict=True):
                    signal.alarm(TEST_DEADLINE_SECONDS)
                    self._outcomes.clear()
                    config.hook.pytest_runtest_protocol(item=item, nextitem=following)
                    # A test whose call passed may still fail in its teardown.
                    outcome = min(self._outcomes, key=lambda each: each.kind is Kind.PASSED)
                    pickle.dump((test, outcome), stream)
                    after(test)
                    if until(outcome):
                        break
        except Exception:
            traceback.print_exc()
        finally:
            try:
                signal.alarm(TEST_DEADLINE_SECONDS)
                config.hook.pytest_unconfigure(config=config)  # stops the target's processes
            finally:
                os._exit(0)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(f"cannot load {report.nodeid}:\n{report.longrepr}")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if bulletin := read_bulletin(report):
            self._outcomes.append(bulletin.outcome)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        # A binding test's kill says more than an advisory one's, and a quick one comes sooner.
        for item in sorted(session.items, key=_priority):
            self._items[item.nodeid] = item
            names = (name for mark in item.iter_markers("requirement") for name in mark.args)
            for name in dict.fromkeys(names):
                self._tests.setdefault(name, []).append(item.nodeid)
        gc.freeze()  # or each fork's first collection would copy every page
        try:
            if self._errors:
                raise KitError("\n".join(self._errors))
            with redirect_stdout(self._stdout):
                self._work()
            self._raised = None
        except BaseException as error:  # pytest would turn it into an exit code
            self._raised = error
        return True


def _priority(item: pytest.Item) -> tuple[bool, ...]:
    return tuple(item.get_closest_marker(name) is not None for name in ("advisory", "slow"))
