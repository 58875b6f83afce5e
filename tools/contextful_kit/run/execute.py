"""Runs chosen checks with pytest, and collects how each one ended."""

import io
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path

import pytest
from contextful_suite.harness.outcomes import Kind, Outcome
from contextful_suite.harness.settings import Settings

from contextful_kit.run.recorder import Recorder
from contextful_kit.run.results import Results
from contextful_kit.run.shards import ELSEWHERE, Shard
from contextful_kit.trace import markers

ATTACHED_CHECKS = markers.CHECKS.with_name("attached")
# A worker takes a second to start.
_FILES_WORTH_A_WORKER = 3


def run_checks(
    requirement_ids: Collection[str],
    settings: Settings,
    *,
    hear: Callable[[Outcome, int], bool] = lambda outcome, cases: False,
    checks: Path = markers.CHECKS,
    jobs: int = 1,
    shard: Shard | None = None,
) -> Results:
    """Run the checks of these requirements, importing only the files that hold one.

    `hear` is given each outcome and the number of cases, and stops the run by returning True.
    """
    results = before_any_check(settings, checks)
    checks = ATTACHED_CHECKS if settings.url else checks
    found, problems = markers.scan(checks)
    claims = [marker for marker in found if marker.requirement in requirement_ids]
    files = shard.files_of(claims) if shard else {claim.file for claim in claims}
    # The scan cannot say what a file with a problem holds, so pytest has to look.
    files |= {problem.file for problem in problems}
    recorder = Recorder(results, hear)
    if files:
        only = () if len(claims) == len(found) else tuple(requirement_ids)
        arguments = pytest_arguments(replace(settings, only=only), checks)
        # Given each file by name, pytest would list the whole folder once for every one of them.
        arguments += [f"--ignore={file}" for file in set(checks.rglob("test_*.py")) - files]
        arguments += _workers(min(jobs, len(files) // _FILES_WORTH_A_WORKER), settings)
        results.faults += run_pytest([*arguments, str(checks)], recorder)
    if recorder.was_interrupted:
        raise KeyboardInterrupt
    own = [claim for claim in claims if claim.file in files]
    others = [claim for claim in claims if claim.file not in files]
    results.outcomes += _unreported(own, recorder.collected, results.outcomes)
    results.outcomes += [replace(each, evidence=ELSEWHERE) for each in _unreported(others)]
    return results


def before_any_check(settings: Settings, checks: Path = markers.CHECKS) -> Results:
    """What the suite's source says: which checks exist."""
    found = markers.scan(checks)[0]
    # Under --url the suite's own checks stay in `tested`, so that their requirements are `not-run`.
    attached = markers.scan(ATTACHED_CHECKS)[0] if settings.url else []
    return Results(
        tested={each.requirement for each in found},
        written={(each.requirement, each.check) for each in [*found, *attached]},
    )


def pytest_arguments(settings: Settings, checks: Path = markers.CHECKS) -> list[str]:
    """The options for a run that no pytest configuration or plugin of the user's can alter."""
    return [
        *("-p", "contextful_suite.harness.plugin", "-p", "no:cacheprovider"),
        *("--disable-plugin-autoload", "--continue-on-collection-errors", "--tb=short"),
        # These spend time on gathering what no report shows.
        *("-p", "no:unraisableexception", "-p", "no:logging", "--no-summary"),
        *(f"--rootdir={checks}", f"--confcutdir={checks}", f"--config-file={os.devnull}"),
        "--import-mode=importlib",
        *map("=".join, settings.arguments("pytest")),
    ]


def run_pytest(arguments: list[str], *plugins: object) -> list[str]:
    """Run one session, which prints nothing and leaves no file. Return its own fault, if any."""
    with _own_environment() as folder, redirect_stdout(io.StringIO()) as printed:
        status = pytest.main([f"--basetemp={folder / 'pytest'}", *arguments], list(plugins))
    if status in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR):
        return [f"pytest could not run the checks:\n{printed.getvalue()}"]
    return []


def _workers(count: int, settings: Settings) -> list[str]:
    if count < 2:
        return []
    return [
        *("-p", "xdist.plugin", "-p", "contextful_kit.run.worker", f"--numprocesses={count}"),
        # A file's checks share worlds, so they stay together. The longest files start first.
        *("--dist=loadfile", "--max-worker-restart=0"),
        *["--no-loadscope-reorder"] * settings.shuffle,
    ]


@contextmanager
def _own_environment() -> Iterator[Path]:
    saved = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="contextful-") as folder:
        for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
            os.environ.pop(name, None)
        os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = folder  # Not the user's working directory.
        try:
            yield Path(folder)
        finally:
            os.environ.clear()
            os.environ.update(saved)


def _unreported(
    claims: list[markers.Marker], collected: Sequence[str] = (), outcomes: Iterable[Outcome] = ()
) -> list[Outcome]:
    """Whatever stops a run, a check that has not reported counts as not run."""
    requirements: dict[str, list[str]] = defaultdict(list)
    for claim in claims:
        requirements[claim.check].append(claim.requirement)
    reached = {case.partition("[")[0] for case in collected}
    expected = [*collected, *(check for check in requirements if check not in reached)]
    reported = {outcome.test for outcome in outcomes}
    return [
        Outcome(case, requirements[case.partition("[")[0]], Kind.NOT_RUN)
        for case in expected
        if case not in reported
    ]
