"""What worlds and projects share with each other, and what each keeps to itself."""

import json
import sys

import pytest
from contextful_kit import paths
from contextful_suite.harness.journal import JOURNAL
from contextful_suite.harness.stage import Stage
from contextful_suite.harness.target import Target
from contextful_suite.harness.world import Worlds

# Each key and token that it prints is a new one.
MINIATURE = (sys.executable, "-S", str(paths.FIXTURES / "targets/miniature.py"), "behaves", "-")


@pytest.fixture
def stage(tmp_path):
    stage = Stage(Target("binary", MINIATURE, tmp_path), seed=1)
    JOURNAL.begin(stage.scratch)
    yield stage
    JOURNAL.begin(None)
    stage.close()


def token_in(world, **options):
    return world.credential(tables=["*"], **options).credential


def replayed_verbs(folder):
    """The verbs that a replay of the running check would start."""
    JOURNAL.write_reproduction(folder, "", str)
    events = json.loads((folder / "events.json").read_text())
    commands = [each["command"][len(MINIATURE) :] for each in events if each["do"] == "start"]
    return [words[1] if words[0] in ("token", "context") else words[0] for words in commands]


def test_worlds_share_a_token_but_none_gets_it_twice(stage):
    first, second = Worlds(stage).own("probe"), Worlds(stage).own("probe")

    assert token_in(first) == token_in(second)
    assert token_in(second, fresh=True) != token_in(first)


@pytest.mark.parametrize(
    "options",
    [
        {"tenant": {"table": "probe", "value": "north"}},
        {"owner": True},
        {"expired": True},
        {"lifetime_seconds": 3601},
    ],
)
def test_a_token_that_depends_on_its_world_or_its_age_is_not_shared(stage, options):
    first, second = Worlds(stage).own("probe"), Worlds(stage).own("probe")

    assert token_in(first, **options) != token_in(second, **options)


@pytest.mark.parametrize(
    "change",
    [
        lambda project: project.succeed("token", "revoke"),
        lambda project: project.allow_lifetime(600),
        lambda project: project.declare(project={"zone": {"incognito_default": True}}),
        lambda project: project.write("contextful.toml", "no TOML"),
    ],
)
def test_a_project_that_has_a_say_in_its_tokens_mints_them_itself(stage, change):
    first, second, changed = (stage.new_project() for _ in range(3))
    assert changed.public_key == first.public_key

    change(changed)

    assert first.mint() == second.mint() != changed.mint()


def test_a_replay_makes_the_key_and_only_the_tokens_that_its_check_borrowed(stage, tmp_path):
    earlier = Worlds(stage).own("probe")
    token_in(earlier)
    token_in(earlier, max_rows=1)
    JOURNAL.begin_check()

    Worlds(stage).own("probe").credential(tables=["*"]).query("who")

    assert replayed_verbs(tmp_path) == ["keygen", "mint", "land", "mcp"]


def test_a_world_without_a_landing_is_initialized_before_it_is_served(stage, tmp_path):
    Worlds(stage).own(tables={"notes": {}}).credential(tables=["*"]).query("who")

    assert replayed_verbs(tmp_path) == ["keygen", "mint", "init", "mcp"]
