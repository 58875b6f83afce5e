"""Runs chosen checks with pytest, in this process, and collects how each one ended."""

import io
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from contextful_suite.harness.judge import name_of, requirements_of
from contextful_suite.harness.outcomes import Evidence, Kind, Outcome, read_bulletin
from contextful_suite.harness.settings import Settings

from contextful_kit.trace import markers

ATTACHED_CHECKS = markers.CHECKS.with_name("attached")
_FILES_WORTH_A_WORKER = 3

Progress = Callable[[Outcome, int, int], None]
"""Told of each outcome, the number of checks done, and their total."""


@dataclass
class Results:
    outcomes: list[Outcome] = field(default_factory=list)
    tested: set[str] = field(default_factory=set)
    """Every requirement that has a check, chosen or not."""
    written: set[tuple[str, str]] = field(default_factory=set)
    """Each requirement with each of its checks, as `file::function`."""
    attestations: dict[str, str] = field(default_factory=dict)
    identity: str | None = None
    profiles: list[str] | None = None
    diagnosis: Evidence | None = None
    faults: list[str] = field(default_factory=list)
    """Faults of the kit outside any one check, such as a file that cannot be imported."""


def pytest_arguments(settings: Settings, checks: Path = markers.CHECKS) -> list[str]:
    """The options for a run that no pytest configuration or plugin of the user's can alter."""
    switches = {
        "--quick": settings.quick,
        "--shuffle": settings.shuffle,
        "--strict-advisory": settings.strict,
        "--no-preflight": not settings.preflight,
    }
    values = {
        "--binary": settings.binary,
        "--target": settings.target,
        "--url": settings.url,
        "--seed": settings.seed,
        "--patience": settings.patience,
        "--transport": settings.transport,
        # Nothing was set up on a deployment, so a failure's exchange is all there is to replay.
        "--reproductions": None if settings.url else settings.reproductions,
        "--rootdir": checks,
        "--confcutdir": checks,
        "--config-file": os.devnull,
        "--import-mode": "importlib",
    }
    return [
        *("-p", "contextful_suite.harness.plugin", "-p", "no:cacheprovider"),
        *("--disable-plugin-autoload", "--continue-on-collection-errors", "--tb=short"),
        # It ends a run with five full collections, in search of warnings that nobody would see.
        *("-p", "no:unraisableexception"),
        *(switch for switch, wanted in switches.items() if wanted),
        *(f"{option}={value}" for option, value in values.items() if value is not None),
    ]


def run_checks(
    requirement_ids: Collection[str],
    settings: Settings,
    *,
    stop_at_first_failure: bool = False,
    progress: Progress | None = None,
    checks: Path = markers.CHECKS,
    jobs: int = 1,
) -> Results:
    """Run the checks of these requirements, importing only the files that hold one."""
    found, problems = markers.scan(checks)
    results = Results(tested={marker.requirement for marker in found})
    results.written = _claims(found)
    if settings.url:
        # The suite's own checks stay in `tested`, so that their requirements are `not-run`.
        found, problems = markers.scan(checks := ATTACHED_CHECKS)
        results.written |= _claims(found)
    wanted = set(requirement_ids)
    files = {marker.file for marker in found if marker.requirement in wanted}
    # The scan cannot say what a file with a problem holds, so pytest has to look.
    files |= {problem.file for problem in problems}
    if not files:
        return results
    collector = _Collector(results, wanted, stop_at_first_failure, progress)
    plugins: list[object] = [collector]
    # A slow check that started late would leave the other workers idle.
    slow = {marker.file for marker in found if marker.is_slow and not settings.quick}
    in_order = sorted(files, key=lambda file: (file not in slow, file))
    arguments = [*pytest_arguments(settings, checks), *map(str, in_order)]
    # A file's checks share worlds, so they stay together. A worker takes a second to start.
    if (workers := min(jobs, len(files) // _FILES_WORTH_A_WORKER)) > 1:
        arguments += ["-p", "xdist.plugin", f"--numprocesses={workers}", "--dist=loadfile"]
        arguments += ["--no-loadscope-reorder"]
        arguments += [f"--only={name}" for name in sorted(wanted)]
        plugins.append(_Workers(collector))
    with _own_environment(), redirect_stdout(io.StringIO()) as printed:
        status = pytest.main(arguments, plugins=plugins)
    if collector.interrupted:
        raise KeyboardInterrupt
    if status in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR):
        results.faults.append(f"pytest could not run the checks:\n{printed.getvalue()}")
    return results


def _claims(found: list[markers.Marker]) -> set[tuple[str, str]]:
    return {(each.requirement, f"{each.file.name}::{each.test}") for each in found}


@contextmanager
def _own_environment() -> Iterator[None]:
    saved = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="contextful-") as folder:
        for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
            os.environ.pop(name, None)
        os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = folder  # Not the user's working directory.
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(saved)


class _Collector:
    """A pytest plugin that reads outcomes from reports, wherever the checks themselves ran."""

    def __init__(
        self, results: Results, wanted: set[str], stop_early: bool, progress: Progress | None
    ) -> None:
        self.interrupted = False
        self.results = results
        self._wanted = wanted
        self._stop_early = stop_early
        self._progress = progress
        self._waiting: dict[str, Outcome] = {}
        self._total = 0

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.results.faults.append(report.longreprtext)

    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> None:
        items[:] = [item for item in items if self._wanted.intersection(requirements_of(item))]
        self._session = session
        self.expect({item.nodeid: (name_of(item), requirements_of(item)) for item in items})

    def expect(self, checks: dict[str, tuple[str, list[str]]]) -> None:
        self._total = len(checks)
        self._waiting = {node: Outcome(*check, Kind.NOT_RUN) for node, check in checks.items()}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (bulletin := read_bulletin(report)) is None:
            return
        self._waiting.pop(report.nodeid, None)
        self.results.outcomes.append(bulletin.outcome)
        self.results.profiles = bulletin.profiles
        self.results.diagnosis = self.results.diagnosis or bulletin.diagnosis
        self.results.identity = bulletin.identity
        if self._progress:
            self._progress(bulletin.outcome, self._total - len(self._waiting), self._total)
        if self._stop_early and bulletin.outcome.kind.is_failure:
            self._session.shouldfail = "stopping at the first failure"

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest-xdist ends a diagnosed run with a subclass.
        self.interrupted = excinfo.type is KeyboardInterrupt

    def pytest_sessionfinish(self) -> None:
        self.results.outcomes += self._waiting.values()


class _Workers:
    """Under pytest-xdist, the workers collect the checks, and this process learns only names."""

    def __init__(self, collector: _Collector) -> None:
        self._collector = collector
        self._has_collected = False

    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        if self._has_collected:
            return
        self._has_collected = True
        claims = defaultdict(list)
        for requirement, test in sorted(self._collector.results.written):
            claims[test].append(requirement)
        self._collector.expect({node: (node, claims[node.partition("[")[0]]) for node in ids})

    def pytest_handlecrashitem(self, crashitem: str) -> None:
        self._collector.results.faults.append(f"a worker of the kit's died in {crashitem}")
