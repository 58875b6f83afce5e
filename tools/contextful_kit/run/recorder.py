"""A pytest plugin that gathers outcomes, from this process or from pytest-xdist's workers."""

import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import pytest
from contextful_suite.harness.outcomes import Outcome, read_check_report

from contextful_kit.run.results import Results


class Recorder:
    def __init__(self, results: Results, hear: Callable[[Outcome, int], bool]) -> None:
        """`hear` is given each outcome and the number of cases, and says whether to stop."""
        self._results = results
        self._hear = hear
        self._worker_pids: list[int] = []
        self._is_stopping = False
        self.collected: Sequence[str] = ()
        self.was_interrupted = False

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._results.faults.append(report.longreprtext)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.collected = [item.nodeid for item in session.items]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if check_report := read_check_report(report):
            results = self._results
            results.outcomes.append(check_report.outcome)
            results.profiles, results.identity = check_report.profiles, check_report.identity
            results.diagnosis = results.diagnosis or check_report.diagnosis
            if self._hear(check_report.outcome, len(self.collected)) or check_report.diagnosis:
                self._stop()

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # Pytest and pytest-xdist end a session that was told to stop by a subclass of their own.
        self.was_interrupted = excinfo.type is KeyboardInterrupt
        self._stop()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        asked = gateway.remote_exec("import os; channel.send(os.getpid())")
        self._worker_pids.append(asked.receive())

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self.collected = ids

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        if error and not self._is_stopping:
            self._results.faults.append(f"a worker of the kit's ended early: {error}")
            self._stop()

    def _stop(self) -> None:
        """Left to itself, a worker would first finish every file that it has been dealt."""
        self._is_stopping = True
        self._session.shouldfail = "the run was stopped"
        while self._worker_pids:
            with suppress(OSError):
                os.kill(self._worker_pids.pop(), signal.SIGTERM)
