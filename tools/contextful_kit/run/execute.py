"""Runs chosen checks with pytest, and collects how each one ended."""

import os
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from contextful_suite.harness.outcomes import Evidence, Kind, Outcome
from contextful_suite.harness.settings import Settings

from contextful_kit.run.rota import Rota
from contextful_kit.run.shift import Collected, Fault, News, Shift
from contextful_kit.run.workers import work_in_processes
from contextful_kit.trace import markers

ATTACHED_CHECKS = markers.CHECKS.with_name("attached")
_FILES_WORTH_A_WORKER = 3

Progress = Callable[[Outcome, int, int], None]
"""Told of each outcome, the number of files begun, and their total."""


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
        "--thorough": settings.thorough,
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
        # These spend time on gathering what no report shows.
        *("-p", "no:unraisableexception", "-p", "no:logging"),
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
    claims = [marker for marker in found if marker.requirement in wanted]
    slow, idle = (
        {claim.file for claim in claims if mark in claim.marks and not settings.quick}
        for mark in ("slow", "idle")
    )
    # A slow check, or a long file, that started late would leave the other workers with nothing.
    lengths = Counter(claim.file for claim in claims)
    first = slow | {file for file, _ in lengths.most_common(1)}
    in_order = sorted(files, key=lambda file: (file not in first, -lengths[file], file))
    if settings.shuffle:
        random.Random(settings.seed).shuffle(in_order)
    board = _Board(results, Rota(in_order, keeps_order=settings.shuffle), claims, progress)
    # Given each file by name, pytest would list the whole folder once for every one of them.
    shift = Shift([*pytest_arguments(settings, checks), str(checks)], wanted, stop_at_first_failure)
    with _own_environment():
        # A file's checks share worlds, so they stay together. A worker takes a second to start.
        if (workers := min(jobs, len(files) // _FILES_WORTH_A_WORKER)) > 1:
            # An idle check needs no core of its own, so it gets a worker beyond the count.
            shares = [files - idle] * workers + [idle] * bool(idle)
            work_in_processes(shift, [_Foreman(board, share) for share in shares])
        else:
            shift.work(_Foreman(board, files))
    results.outcomes += board.unreported()
    return results


def _claims(found: list[markers.Marker]) -> set[tuple[str, str]]:
    return {(each.requirement, each.check) for each in found}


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


class _Board:
    """The files that are left, and the account of their checks wherever they run."""

    def __init__(
        self,
        results: Results,
        rota: Rota,
        claims: list[markers.Marker],
        progress: Progress | None,
    ) -> None:
        self._results = results
        self._rota = rota
        self._file_count = len(rota)
        self._progress = progress
        # Whatever stops a run, a check that has not reported stays here, and so as not run.
        self._unopened: dict[Path, list[Outcome]] = defaultdict(list)
        self._waiting: dict[str, Outcome] = {}
        for claim in claims:
            self._unopened[claim.file].append(
                Outcome(claim.check, [claim.requirement], Kind.NOT_RUN)
            )

    def take_file(self, among: Collection[Path], own_worlds: set[str]) -> Path | None:
        return None if self._results.diagnosis else self._rota.take(among, own_worlds)

    def hear(self, news: News) -> None:
        results = self._results
        if isinstance(news, Fault):
            results.faults.append(news.text)
        elif isinstance(news, Collected):
            self._unopened.pop(news.file, None)
            self._waiting |= {check.test: check for check in news.checks}
        else:
            self._waiting.pop(news.outcome.test, None)
            results.outcomes.append(news.outcome)
            results.profiles, results.identity = news.profiles, news.identity
            results.diagnosis = results.diagnosis or news.diagnosis
            if self._progress:
                begun = self._file_count - len(self._rota)
                self._progress(news.outcome, begun, self._file_count)

    def unreported(self) -> list[Outcome]:
        return [*self._waiting.values(), *chain.from_iterable(self._unopened.values())]


@dataclass(frozen=True)
class _Foreman:
    board: _Board
    share: Collection[Path]
    """The files that its worker may be given."""
    worlds: set[str] = field(default_factory=set)

    def next_file(self) -> Path | None:
        return self.board.take_file(self.share, self.worlds)

    def hear(self, news: News) -> None:
        self.board.hear(news)
