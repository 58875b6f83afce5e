"""One pytest session, which imports and runs one file of checks after another as it is given them.

Importing a file costs about as much as running it, so no session imports another's files.
"""

import io
from collections.abc import Collection, Iterable, Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple, Protocol, cast

import pytest
from contextful_suite.harness.judge import name_of, requirements_of
from contextful_suite.harness.outcomes import Bulletin, Kind, Outcome, read_bulletin


class Collected(NamedTuple):
    file: Path
    checks: list[Outcome]
    """Each as it stands until it has run."""


class Fault(NamedTuple):
    """A fault of the kit outside any one check."""

    text: str


News = Collected | Bulletin | Fault


class Foreman(Protocol):
    def next_file(self) -> Path | None: ...

    def hear(self, news: News) -> None: ...


def _modules_in(
    nodes: Iterable[pytest.Item | pytest.Collector],
) -> Iterator[tuple[Path, pytest.Item | pytest.Collector]]:
    for node in nodes:
        if isinstance(node, pytest.Directory):
            yield from _modules_in(node.collect())
        else:
            yield node.path, node


class Shift:
    """A pytest plugin that takes the place of pytest's own collection and run loop."""

    def __init__(self, arguments: list[str], wanted: Collection[str], stop_early: bool) -> None:
        self._arguments = arguments
        self._wanted = set(wanted)
        self._stop_early = stop_early
        self._interrupted = False

    def work(self, foreman: Foreman) -> None:
        self._foreman = foreman
        with redirect_stdout(io.StringIO()) as printed:
            status = pytest.main(self._arguments, plugins=[self])
        if self._interrupted:
            raise KeyboardInterrupt
        if status in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR):
            foreman.hear(Fault(f"pytest could not run the checks:\n{printed.getvalue()}"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool:
        self._session = session
        self._modules = dict(_modules_in(session.perform_collect(genitems=False)))
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        hook = session.config.hook
        while not session.shouldfail and (file := self._foreman.next_file()):
            found = session.genitems(self._modules[file])
            items = [item for item in found if self._wanted.intersection(requirements_of(item))]
            hook.pytest_collection_modifyitems(session=session, config=session.config, items=items)
            checks = [Outcome(name_of(item), requirements_of(item), Kind.NOT_RUN) for item in items]
            self._foreman.hear(Collected(file, checks))
            # After a file's last check, only what belongs to the whole session is kept.
            for item, following in zip(
                items, [*items[1:], cast(pytest.Item, session)], strict=False
            ):
                if not session.shouldfail:
                    hook.pytest_runtest_protocol(item=item, nextitem=following)
        return True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._foreman.hear(Fault(report.longreprtext))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if bulletin := read_bulletin(report):
            self._foreman.hear(bulletin)
            if self._stop_early and bulletin.outcome.kind.is_failure:
                self._session.shouldfail = "stopping at the first failure"

    def pytest_keyboard_interrupt(self) -> None:
        self._interrupted = True
