"""The suite's pytest plugin: its options, markers and fixtures."""

from collections.abc import Iterator

import pytest

from contextful_suite.harness.caller import Caller
from contextful_suite.harness.deployment import Deployment
from contextful_suite.harness.errors import BadTarget
from contextful_suite.harness.judge import Judge
from contextful_suite.harness.project import Project
from contextful_suite.harness.settings import Settings
from contextful_suite.harness.world import World, Worlds

_JUDGE = pytest.StashKey[Judge]()
_MARKERS = (
    "requirement(*ids): the requirements that this check judges",
    "advisory(source): checks a detail that binds only the reference and strict runs",
    "invented: sets up through a key or a verb that upstream lacks, so its failure is advisory",
    "needs(*profiles): further profiles that the target must claim",
    "guarantee(name, on): takes a `case` for each of its paths and states in guarantees.yaml",
    "slow: left out by --quick",
    "duckdb_dialect: needs DuckDB's own SQL dialect",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    Settings.declare("pytest", parser.getgroup("contextful", "Contextful conformance").addoption)


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    try:
        config.stash[_JUDGE] = Judge(Settings.read("pytest", config.option))
    except BadTarget as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(config.stash[_JUDGE])


@pytest.fixture(scope="session")
def worlds(pytestconfig: pytest.Config) -> Worlds:
    return pytestconfig.stash[_JUDGE].worlds


@pytest.fixture(scope="session")
def seed(pytestconfig: pytest.Config) -> int:
    return pytestconfig.stash[_JUDGE].settings.seed


@pytest.fixture(scope="session")
def deadline_seconds(pytestconfig: pytest.Config) -> float:
    """The deadline of one exchange, for a check that waits by other means than the client."""
    return pytestconfig.stash[_JUDGE].stage.host.seconds


@pytest.fixture
def deployment(pytestconfig: pytest.Config) -> Deployment:
    if (attached := pytestconfig.stash[_JUDGE].stage.deployment) is None:
        pytest.skip("needs --url")
    return attached


@pytest.fixture
def office(worlds: Worlds) -> World:
    """The everyday world: `documents`, and a `payroll` that the analyst may not see."""
    return worlds.shared("office")


@pytest.fixture
def analyst(worlds: Worlds) -> Caller:
    return worlds.shared("office").caller("analyst")


@pytest.fixture
def cli(pytestconfig: pytest.Config) -> Iterator[Project]:
    """An empty folder in which to run the target's verbs."""
    project = pytestconfig.stash[_JUDGE].stage.new_project()
    yield project
    project.close()
