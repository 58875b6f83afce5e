"""The suite's tests by requirement, and a pytest session for a few of them on a scratch copy."""

import gc
import os
import pickle
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pytest
from contextful_suite.harness.errors import BadTarget
from contextful_suite.harness.judge import requirements_of
from contextful_suite.harness.outcomes import Evidence, Kind, Outcome
from contextful_suite.harness.settings import Settings
from contextful_suite.harness.target import choose_target

from contextful_kit.problems import KitError
from contextful_kit.run.execute import pytest_arguments, run_pytest
from contextful_kit.run.recorder import Recorder
from contextful_kit.run.results import Results

# The harness has a deadline for each exchange. This one is for a test that loops on them.
TEST_DEADLINE_SECONDS = 120


class Suite:
    def __init__(self) -> None:
        self._items: dict[str, pytest.Item] = {}
        self._tests: dict[str, list[str]] = {}

    def load(self, files: Iterable[Path], patience: float, target: str | None = None) -> None:
        """Collect the tests of `files`. Each later session is a fork, and so starts warm."""
        try:
            choose_target(None, target)
        except BadTarget as error:
            raise KitError(str(error)) from None
        # Whether a mutant can serve at all is no question here: the tests' outcomes say.
        self._arguments = pytest_arguments(
            Settings(target=target, patience=patience, preflight=False)
        )
        # Only the kind of an outcome matters, so pytest need not prepare any explanation.
        self._arguments += ["-qq", "--capture=no", "--assert=plain", "--tb=native"]
        results, names = Results(), sorted(map(str, set(files)))
        recorder = Recorder(results, lambda outcome, cases: False)
        faults = run_pytest([*self._arguments, "--collect-only", *names], self, recorder)
        if faults or results.faults:
            raise KitError("\n".join([*faults, *results.faults]))
        # Collected again from the same module, a case would have its name escaped again.
        for name, module in list(sys.modules.items()):
            if getattr(module, "__file__", None) in names:
                del sys.modules[name]
        gc.freeze()  # or each fork's first collection would copy every page

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        # A binding test's kill says more than an advisory one's, and a quick one comes sooner.
        for item in sorted(session.items, key=_priority):
            self._items[item.nodeid] = item
            for name in dict.fromkeys(requirements_of(item)):
                self._tests.setdefault(name, []).append(item.nodeid)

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
            try:
                with os.fdopen(writing, "wb") as stream:
                    pickle.dump(self._session(tests, folder, until, after), stream)
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        os.close(writing)
        with os.fdopen(reading, "rb") as stream:
            sent = stream.read()
        os.waitpid(child, 0)
        # A test whose call passed may still fail in its teardown, which reports last.
        outcomes = {each.test: each for each in (pickle.loads(sent) if sent else [])}
        lost = Evidence(cause="the test did not finish")
        return {
            test: outcomes.get(test, Outcome(test, [], Kind.NOT_RUN, None, lost)) for test in tests
        }

    def _session(
        self,
        tests: Sequence[str],
        folder: Path,
        until: Callable[[Outcome], bool],
        after: Callable[[str], None],
    ) -> list[Outcome]:
        inherited = filter(None, [os.environ.get("PYTHONPATH")])
        os.environ["PYTHONPATH"] = os.pathsep.join([str(folder), *inherited])
        os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
        os.chdir(folder)
        for ending in (signal.SIGALRM, signal.SIGINT):
            signal.signal(ending, signal.default_int_handler)
        results = Results()
        files = sorted({str(self._items[test].path) for test in tests})
        recorder = Recorder(results, lambda outcome, _: until(outcome))
        if faults := run_pytest([*self._arguments, *files], _Selection(tests, after), recorder):
            raise KitError(faults[0])
        return results.outcomes


class _Selection:
    """A pytest plugin that runs just these tests, in this order, each under a deadline."""

    def __init__(self, tests: Sequence[str], after: Callable[[str], None]) -> None:
        self._tests = tests
        self._after = after

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        found = {item.nodeid: item for item in items}
        items[:] = [found[test] for test in self._tests]

    def pytest_runtest_logstart(self) -> None:
        signal.alarm(TEST_DEADLINE_SECONDS)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._after(nodeid)


def _priority(item: pytest.Item) -> tuple[bool, ...]:
    return tuple(item.get_closest_marker(name) is not None for name in ("advisory", "slow"))
