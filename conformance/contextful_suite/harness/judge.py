"""Sees each check in and out: whether it runs, and what its ending means."""

import fnmatch
import hashlib
import random
from collections.abc import Generator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec
import pytest
from contextful_kit import spec

from contextful_suite.harness.assertions import Comparison
from contextful_suite.harness.blame import (
    classify,
    gather_evidence,
    innermost,
    last_exchanges,
)
from contextful_suite.harness.driver import TRANSPORTS
from contextful_suite.harness.errors import Blocked
from contextful_suite.harness.health import CircuitBreaker, probe
from contextful_suite.harness.journal import JOURNAL
from contextful_suite.harness.outcomes import (
    OPTIONAL_SET_UP,
    CheckReport,
    Evidence,
    Kind,
    Outcome,
    format_block,
)
from contextful_suite.harness.respelling import READER
from contextful_suite.harness.settings import Settings
from contextful_suite.harness.stage import Stage
from contextful_suite.harness.target import choose_target
from contextful_suite.harness.world import Worlds

_LEFT_OUT = pytest.StashKey[Kind]()
_TRANSPORT = "contextful_transport"


def requirements_of(item: pytest.Item) -> list[str]:
    return [name for mark in item.iter_markers("requirement") for name in mark.args]


def _transport_of(item: pytest.Item) -> str | None:
    """Which of its two runs this is, under `--transport both`."""
    callspec = getattr(item, "callspec", None)
    return callspec.params.get(_TRANSPORT) if callspec else None


def name_of(item: pytest.Item) -> str:
    """The same name whichever folder pytest takes for its root."""
    return f"{item.path.name}::{item.nodeid.partition('::')[2]}"


class Judge:
    """A pytest plugin. It leaves alone any test that names no requirement."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._target = choose_target(settings.binary, settings.target, settings.url)
        self._profiles: list[str] | None = None
        self._diagnosis: Evidence | None = None
        self._comparison: Comparison | None = None

    @cached_property
    def stage(self) -> Stage:
        stage = Stage(self._target, self.settings.seed, self.settings.patience)
        JOURNAL.begin(stage.scratch if self.settings.reproductions else None)
        return stage

    @cached_property
    def worlds(self) -> Worlds:
        return Worlds(self.stage)

    @property
    def _run_transport(self) -> str | None:
        return None if self.settings.transport == "both" else self.settings.transport

    @cached_property
    def _breaker(self) -> CircuitBreaker:
        return CircuitBreaker(self.stage)

    @cached_property
    def _spec(self) -> spec.Spec:
        return spec.load()

    @pytest.hookimpl(tryfirst=True)  # Baselines rely on the transport being first in a case's ID.
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if self.settings.transport == "both" and "worlds" in metafunc.fixturenames:
            metafunc.fixturenames.append(_TRANSPORT)
            metafunc.parametrize(_TRANSPORT, TRANSPORTS)

    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        if only := self.settings.only:
            names = {name for item in items for name in requirements_of(item)}
            wanted = {name for glob in only for name in fnmatch.filter(names, glob)}
            chosen = {item: not wanted.isdisjoint(requirements_of(item)) for item in items}
            config.hook.pytest_deselected(items=[item for item in items if not chosen[item]])
            items[:] = [item for item in items if chosen[item]]
        if self.settings.shuffle:
            chance = random.Random(self.settings.seed)
            chance.shuffle(items)
            # A file's checks stay together, since they share worlds and servers.
            places = {file: chance.random() for file in sorted({item.path for item in items})}
            items.sort(key=lambda item: places[item.path])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if not requirements_of(item):
            return
        self.stage.chosen_transport = self._run_transport
        if self._profiles is None and self._diagnosis is None:
            self._meet_target()
        self._comparison = None
        READER.respells = self._binds(item)
        JOURNAL.begin_check()
        self.stage.host.transcript.exchanges.clear()
        if left_out := self._reason_to_leave_out(item):
            item.stash[_LEFT_OUT], reason = left_out
            pytest.skip(reason)
        self.stage.chosen_transport = _transport_of(item) or self._run_transport

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> None:
        self._comparison = (op, left, right)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not requirements_of(item):
            return report
        if call.when != "call" and call.excinfo is None:
            return report
        outcome = self._outcome(item, call)
        if outcome.kind.is_failure:
            self._restate(report, outcome)
        elif report.failed:
            report.outcome = "skipped"
            report.longrepr = (str(item.path), item.location[1] or 0, outcome.evidence.cause)
        if self.settings.preflight and self._diagnosis is None:
            self._diagnosis = self._breaker.diagnose(outcome)
        if self._diagnosis:
            stop = format_block("The target cannot be judged.", self._diagnosis.fields())
            item.session.shouldfail = stop
        check_report = CheckReport(outcome, self._profiles, self._diagnosis, self.stage.identity)
        # As JSON, which is all that pytest-xdist carries back from a worker.
        vars(report)["contextful"] = msgspec.json.encode(check_report).decode()
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None]:
        try:
            yield
        finally:
            READER.respells = True
            if "stage" in vars(self):
                self.stage.end_check()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        if "stage" in vars(self):
            JOURNAL.begin(None)
            self.stage.close()

    def _meet_target(self) -> None:
        try:
            self._profiles = list(self.stage.profiles)
        except Blocked as error:
            self._diagnosis = gather_evidence(error, Kind.BLOCKED, self.stage.host.transcript)
        else:
            self._diagnosis = probe(self.stage) if self.settings.preflight else None

    def _reason_to_leave_out(self, item: pytest.Item) -> tuple[Kind, str] | None:
        if self._diagnosis:
            return Kind.NOT_RUN, "the target cannot be judged"
        needed = {self._spec[name].profile for name in self._known(requirements_of(item))}
        needed.update(name for mark in item.iter_markers("needs") for name in mark.args)
        if "cli" in getattr(item, "fixturenames", ()):
            needed.add("cli")
        if unclaimed := sorted(needed - set(self._profiles or ())):
            return Kind.NOT_CLAIMED, f"the target does not claim the profile {unclaimed[0]}"
        if (transport := _transport_of(item)) and transport not in self.stage.transports:
            return Kind.NOT_CLAIMED, f"the target has no transport `{transport}`"
        if item.get_closest_marker("duckdb_dialect") and not self._target.duckdb_dialect:
            return Kind.NOT_CLAIMED, "the target does not speak DuckDB's dialect"
        if item.get_closest_marker("slow") and self.settings.quick:
            return Kind.NOT_RUN, "slow checks are left out by --quick"
        return None

    def _binds(self, item: pytest.Item) -> bool:
        """Whether the check could fail another implementation."""
        clauses = [self._spec[name] for name in requirements_of(item) if name in self._spec]
        is_advisory = bool(clauses) and not any(clause.binding for clause in clauses)
        return not is_advisory and not item.get_closest_marker("advisory")

    def _known(self, names: list[str]) -> list[str]:
        # The reference claims everything and is bound by everything, whatever the spec says.
        if self.settings.judges_the_reference:
            return []
        return [name for name in names if name in self._spec]

    def _outcome(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Outcome:
        mark = item.get_closest_marker("advisory")
        advisory = str(mark.args[0]) if mark else None
        error = innermost(call.excinfo.value) if call.excinfo else None
        transcript = self.stage.host.transcript
        if error is None:
            # All of them would make the report of a whole run several times as large.
            kind, evidence = Kind.PASSED, last_exchanges(transcript, bool(self.settings.only))
        elif isinstance(error, pytest.skip.Exception):
            kind = item.stash.get(_LEFT_OUT, Kind.NOT_RUN)
            evidence = Evidence(cause=transcript.present(str(error)))
            if kind is Kind.NOT_RUN and self.settings.strict:
                advisory = None  # it would have counted, so its clause cannot pass without it
        else:
            kind = classify(error, target_was_asked=bool(transcript.exchanges))
            evidence = gather_evidence(error, kind, transcript, item.path, self._comparison)
            is_invented = self.stage.check_met_an_invention or item.get_closest_marker("invented")
            if (isinstance(error, Blocked) and error.optional) or (is_invented and kind.is_failure):
                advisory = advisory or OPTIONAL_SET_UP
            is_judged = kind in (Kind.WRONG_ANSWER, Kind.TARGET_BROKE)
            if is_judged and not advisory and self._binds(item):
                accepted = ", ".join(sorted(transcript.optional_set_up))
                evidence = replace(evidence, optional_set_up=accepted)
            if self.settings.reproductions and kind.is_failure and kind is not Kind.KIT_FAULT:
                evidence = self._with_reproduction(item, evidence, self.settings.reproductions)
        return Outcome(name_of(item), requirements_of(item), kind, advisory, evidence)

    def _with_reproduction(self, item: pytest.Item, evidence: Evidence, within: str) -> Evidence:
        name = name_of(item)
        digest = hashlib.sha256(name.encode()).hexdigest()[:8]
        folder = Path(within, f"{requirements_of(item)[0]}-{digest}")
        failure = format_block(name, evidence.fields())
        JOURNAL.write_reproduction(folder, failure, self.stage.host.transcript.redact)
        return replace(evidence, reproduction=str(folder / "replay.py"))

    def _restate(self, report: pytest.TestReport, outcome: Outcome) -> None:
        """Replace pytest's traceback, which shows secrets and the target's text unfiltered."""
        title = f"{outcome.kind}: {', '.join(outcome.requirements)}"
        report.longrepr = format_block(title, outcome.evidence.fields())
        if self.settings.advisory_binds or outcome.kind is Kind.KIT_FAULT:
            return
        known = self._known(outcome.requirements)
        if outcome.advisory or (known and not any(self._spec[name].binding for name in known)):
            report.outcome, report.wasxfail = "skipped", "advisory"
