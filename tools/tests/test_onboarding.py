"""`init` and `doctor`, and how a mistake in a target file or a world is named."""

import sys

import pytest
from contextful_kit import paths
from contextful_kit.cli import main
from contextful_kit.onboarding.trials import TRIALS
from contextful_suite.harness import blueprint
from contextful_suite.harness.binary import STEPS
from contextful_suite.harness.errors import BadTarget, KitFault
from contextful_suite.harness.target import choose_target

# The skeleton's steps, filled in with the reference's.
BORROWED_STEPS = """
import functools, pathlib
sys.path.insert(0, {folder!r})
from contextful_suite.harness.binary import BinaryDriver
from contextful_suite.harness.process import Host
from fork_server import warm_command

def borrowed(driver, request):
    print("a step may log to stdout")
    {fault}
    return driver.perform(request.pop("step"), pathlib.Path(request.pop("world")), request)

with warm_command() as command:
    STEPS = dict.fromkeys(STEPS, functools.partial(borrowed, BinaryDriver(Host(3), command)))
    main()
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def states(printed):
    lines = [line for line in printed.partition("\n\n")[0].splitlines() if line[0] != " "]
    return {line[10:30].strip(): line[:9].strip() for line in lines}


def doctor(capsys):
    capsys.readouterr()
    status = main(["doctor", "--patience", "3"])
    return status, capsys.readouterr().out


def fill_in(folder, fault="pass"):
    main(["init"])
    skeleton = (folder / "provisioner.py").read_text().partition("if __name__")[0]
    steps = BORROWED_STEPS.format(folder=str(paths.FIXTURES / "targets/reference"), fault=fault)
    (folder / "provisioner.py").write_text(skeleton + steps)


def test_the_skeleton_runs_and_the_doctor_names_the_first_step_to_write(capsys):
    assert main(["init"]) == 0

    status, printed = doctor(capsys)

    found = states(printed)
    assert status == 1
    assert (found["hello"], found["land"], found["erase"]) == ("ok", "waiting", "left out")
    assert [name for name in found if found[name] == "WRONG"] == ["declare"]
    assert "write the function `declare`" in printed


def test_a_skeleton_that_is_filled_in_is_found_sound(tmp_path, capsys):
    fill_in(tmp_path)

    status, printed = doctor(capsys)

    sound = [name for name, state in states(printed).items() if state == "ok"]
    assert status == 0, printed
    assert sound == ["hello", "declare", "land", "credential", "serve (stdio)", "fold"]


@pytest.mark.parametrize(
    ("fault", "step", "cause"),
    [
        ("if request['step'] == 'credential': return {}", "credential", "`credential` as a string"),
        ("if request.get('run') == 'r2': return {}", "serve (stdio)", "while the server ran"),
    ],
)
def test_a_step_that_says_ok_and_does_nothing_is_found(tmp_path, capsys, fault, step, cause):
    fill_in(tmp_path, fault)

    status, printed = doctor(capsys)

    assert status == 1
    assert [name for name, state in states(printed).items() if state == "WRONG"] == [step]
    assert cause in printed


def test_a_claim_without_its_steps_is_wrong(tmp_path, capsys):
    main(["init"])
    target = tmp_path / "target.yaml"
    target.write_text(target.read_text().replace("# profiles:", "profiles:"))

    assert "which the profile policy needs" in doctor(capsys)[1]


def test_every_step_has_a_trial():
    beyond_the_verbs = {"compound-credential", "land-requests", "break-audit"}

    assert {trial.step for trial in TRIALS} == {*STEPS, *beyond_the_verbs}


def test_init_overwrites_nothing(tmp_path, capsys):
    (tmp_path / "provisioner.py").write_text("mine")

    assert main(["init"]) == 2
    assert "provisioner.py exists" in capsys.readouterr().err
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("provisioner.py", "mine")
    ]


def test_a_binary_s_target_file_works_from_another_folder(tmp_path):
    (tmp_path / "my: server #1").touch()

    assert main(["init", "kit", "--binary", "${python} './my: server #1' --é"]) == 0

    target = choose_target(None, "kit/target.yaml")
    assert target.command == (sys.executable, str(tmp_path / "my: server #1"), "--é")
    assert [file.name for file in (tmp_path / "kit").iterdir()] == ["target.yaml"]


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    ("last_lines", "message"),
    [
        ("varaibles: {}", "target.yaml:4: unknown key `varaibles`; did you mean variables?"),
        ("Profiles: []", "target.yaml:4: unknown key `Profiles`; did you mean profiles?"),
        ("zzz: 1", "target.yaml:4: unknown key `zzz`; the keys are adapter, command"),
        (
            "profiles:\n- sql\n- polcy",
            "target.yaml:6: unknown profile `polcy`; did you mean policy",
        ),
        ("transports: [htp]", "target.yaml:4: unknown value `htp`; did you mean http?"),
        ("variables:\n  A: a\n  B: [b]", "target.yaml:6: `B`: Expected `int | str`, got `array`"),
        ("command: other", "the key `command` is given twice at line 4"),
    ],
)
def test_a_mistake_in_a_target_file_is_placed(tmp_path, saved, last_lines, message):
    text = saved(f"adapter: binary\n\ncommand: server\n{last_lines}\n")
    (tmp_path / "target.yaml").write_bytes(text.encode())

    with pytest.raises(BadTarget) as raised:
        choose_target(None, "target.yaml")

    assert message in str(raised.value)


def test_every_mistake_in_a_world_is_placed(tmp_path, monkeypatch):
    monkeypatch.setattr(blueprint, "WORLDS", tmp_path)
    lines = [
        "steps:",
        "  - land: {table: notes, generate: {count: '${many}', row: {}}}",
        "  - lnad: {table: notes}",
        "  - fold: {tabel: notes}",
        "callers:",
        "  first: {grants: [{tables: [notes]}]}",
        "  second:",
        "    grants: [{tables: [notes], max_row: 3}]",
    ]
    (tmp_path / "shop.yaml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))

    with pytest.raises(KitFault) as raised:
        blueprint.read_world_file("shop")

    assert str(raised.value).splitlines() == [
        "shop.yaml:3: unknown key `lnad`; did you mean land?",
        "shop.yaml:4: unknown key `tabel`; did you mean table?",
        "shop.yaml:8: unknown key `max_row`; did you mean max_rows?",
    ]
