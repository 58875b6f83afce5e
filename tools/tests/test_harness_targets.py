"""Target files, the provisioner protocol, and the reference's fork server."""

import os
import shutil
import signal
import sys

import pytest
from contextful_kit import paths
from contextful_suite.harness.errors import BadTarget, Blocked, TargetBroke
from contextful_suite.harness.project import Project
from contextful_suite.harness.stage import Stage
from contextful_suite.harness.target import Target, choose_target
from contextful_suite.harness.world import Worlds

TARGET_FILE = "adapter: binary\ncommand: ./server --fast\nprofiles: [sql]\nvariables: {PORT: 80}\n"


@pytest.fixture
def open_stage():
    stages = []

    def open_stage(target):
        stages.append(Stage(target, seed=1, patience=3))
        return stages[-1]

    yield open_stage
    for stage in stages:
        stage.close()


def project_on(stage):
    return Project(stage.host, stage.abilities.command, stage.new_folder("project"))


@pytest.mark.parametrize("saved", [TARGET_FILE, "\ufeff" + TARGET_FILE.replace("\n", "\r\n\r\n")])
def test_a_target_file_is_read_relative_to_its_folder(tmp_path, saved):
    (tmp_path / "server").touch()
    (tmp_path / "target.yaml").write_bytes(saved.encode())

    target = choose_target(None, str(tmp_path / "target.yaml"))

    command = (str(tmp_path / "server"), "--fast")
    assert target == Target("binary", command, tmp_path, {"PORT": "80"}, ("sql",))


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (TARGET_FILE.replace("profiles", "profile").encode(), "unknown key `profile`"),
        (TARGET_FILE.replace("sql", "SQL").encode(), "unknown profile `SQL`"),
        (TARGET_FILE.encode("utf-16"), "not UTF-8"),
        (b"adapter: binary\ncommand: [a\n", "line 2"),
        (b"adapter: binary\ncommand: ''\n", "the command is empty"),
        (b"", "Expected `object`"),
    ],
)
def test_a_bad_target_file_is_refused_with_its_cause(tmp_path, saved, cause):
    (tmp_path / "target.yaml").write_bytes(saved)

    with pytest.raises(BadTarget, match=cause):
        choose_target(None, str(tmp_path / "target.yaml"))


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("print('ready!')", "junk on stdout"),
        ("raise SystemExit(3)", "exited with status 3"),
        ("""print('{"ok": false, "error": "no disk"}')""", "no disk"),
        ("""print('{"ok": true, "profiles": "sql"}')""", "`profiles` as a list"),
    ],
)
def test_a_bad_hello_is_diagnosed(open_stage, tmp_path, program, cause):
    stage = open_stage(Target("provisioner", (sys.executable, "-S", "-c", program), tmp_path))

    with pytest.raises(Blocked, match=cause):
        _ = stage.abilities


def test_a_step_that_the_provisioner_lacks_blocks(open_stage, tmp_path):
    hello = '{"ok": true, "steps": [], "transports": ["stdio"], "profiles": ["sql"]}'
    stage = open_stage(Target("provisioner", (sys.executable, "-c", f"print({hello!r})"), tmp_path))

    with pytest.raises(Blocked, match="no step `declare`") as raised:
        Worlds(stage).shared("office")

    assert not raised.value.optional


@pytest.mark.parametrize("binary", [None, "${python} -m contextful_ref"])
def test_both_adapters_change_a_world_under_its_running_server(open_stage, binary):
    world = Worlds(open_stage(choose_target(binary, None))).own("probe")
    reader = world.caller("reader")
    before = reader.query("SELECT count(*) FROM probe").cell

    world.land("probe", [{"id": 2}])
    world.fold("probe")

    assert (before, reader.query("SELECT count(*) FROM probe").cell) == ("1", "2")


@pytest.mark.skipif(sys.platform != "linux", reason="the fork server runs on Linux")
class TestForkServer:
    SCRATCH_COMMAND = """
import os, signal, sys, time

def run():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
    print(os.getpid(), os.getcwd(), os.environ.get("WORD"), sys.stdout.encoding, flush=True)
    if sys.argv[1] == "wait":
        time.sleep(600)
    if sys.argv[1] == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    sys.exit(int(sys.stdin.read() or 0))
"""

    @pytest.fixture
    def stage(self, open_stage, tmp_path, monkeypatch):
        package = tmp_path / "contextful_ref"
        package.mkdir()
        (package / "__init__.py").touch()
        (package / "cli.py").write_text(self.SCRATCH_COMMAND)
        shutil.copy(paths.REFERENCE / "__main__.py", package)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        return open_stage(choose_target(None, None))

    def test_a_fork_gets_the_launchers_folder_variables_streams_and_status(self, stage):
        project = project_on(stage)

        output = project.run("read", variables={"WORD": "given"}, stdin="3")

        assert output.status == 3
        assert output.stdout.split()[1:3] == [str(project.directory), "given"]
        with pytest.raises(TargetBroke, match="signal 9"):
            project.run("die")

    def test_a_start_up_variable_gets_a_fresh_interpreter_on_the_same_copy(self, stage):
        output = project_on(stage).succeed("read", variables={"PYTHONIOENCODING": "cp1252"})

        assert output.stdout.split()[3] == "cp1252"

    def test_each_verb_has_a_process_of_its_own(self, stage):
        project = project_on(stage)

        first, second = (project.succeed("read").stdout.split()[0] for _ in range(2))

        assert first != second

    def test_a_started_verb_may_print_more_than_a_pipe_holds(self, stage):
        output = project_on(stage).succeed("read", variables={"WORD": "x" * 100_000})

        assert "x" * 100_000 in output.stdout

    def test_a_started_verb_that_hangs_is_ended(self, stage):
        project = project_on(stage)
        project.succeed("read")
        stage.host.seconds = 0.5

        with pytest.raises(TargetBroke, match="hung"):
            project.run("wait")

    def test_a_signal_reaches_the_fork(self, stage):
        child = stage.host.start(project_on(stage).launch("wait"))
        child.read_line(child.deadline())

        child.signal(signal.SIGTERM)
        child.wait()

        assert child.status == 7

    def test_the_launchers_death_ends_the_fork(self, stage):
        child = stage.host.start(project_on(stage).launch("wait"))
        child.read_line(child.deadline())

        child.signal(signal.SIGKILL)

        # The fork holds the pipes, so this wait ends only when the fork does.
        assert child.wait() == b""
