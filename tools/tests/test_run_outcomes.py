"""Scratch checks against a miniature target: what runs, how it ends, and when a run stops."""

import json
import shlex
import sys
import textwrap
import uuid

import pytest
from contextful_kit import paths
from contextful_kit.run.execute import pytest_arguments, run_checks
from contextful_suite.harness.health import MOST_BREAKS_IN_A_ROW
from contextful_suite.harness.settings import Settings

ID = "read.guard.table-function"
TAG = f'@requirement("{ID}")'


def miniature(fault="behaves", when="always"):
    script = paths.FIXTURES / "targets" / "miniature.py"
    return shlex.join([sys.executable, "-S", str(script), fault, when])


@pytest.fixture
def run(tmp_path):
    def run(*checks, stop=False, **settings):
        """Each check is a body, or a pair of a decorator and a body."""
        source = "from contextful_suite import advisory, duckdb_dialect, requirement, slow\n"
        for number, check in enumerate(checks):
            decorator, body = check if isinstance(check, tuple) else ("", check)
            fixtures = ", ".join(name for name in ("analyst", "worlds", "cli") if name in body)
            source += f"{TAG}\n{decorator}\ndef test_{number}({fixtures}):\n"
            source += textwrap.indent(body, "    ") + "\n"
        # Python would hand a later run the module of an earlier one with the same name.
        (tmp_path / f"test_{uuid.uuid4().hex}.py").write_text(source)
        target = {} if "target" in settings else {"binary": miniature()}
        chosen = Settings(**{**target, **settings})
        return run_checks(
            [ID], chosen, hear=lambda each, _: stop and each.kind.is_failure, checks=tmp_path
        )

    return run


def kinds(results):
    return [outcome.kind for outcome in results.outcomes]


def test_a_shuffled_run_has_every_check_in_an_order_that_its_seed_decides(run, tmp_path):
    def order(**settings):
        for earlier in tmp_path.glob("test_*.py"):
            earlier.unlink()
        return [each.test.partition("::")[2] for each in run(*["pass"] * 8, **settings).outcomes]

    first, again, other = (order(shuffle=True, seed=seed) for seed in (1, 1, 2))

    assert first == again != other
    assert sorted(first) == order() != first


def test_each_ending_is_blamed_on_the_right_party(run):
    endings = {
        "assert analyst.query('a').rows[0][0] == 'a'": "passed",
        "assert analyst.query('a').rows[0][0] == 'b'": "wrong-answer",
        "analyst.refusal('admitted')": "wrong-answer",
        "analyst.query('a').rows[5]": "wrong-answer",
        "analyst.query('a').payload['absent']": "wrong-answer",
        "analyst.refusal('exits')": "target-broke",
        "worlds.own().land('refused')": "blocked",
        "{}['no target was asked']": "kit-fault",
        "analyst.query('a'), misspelt": "kit-fault",
        "analyst.query('a').rowz": "kit-fault",
        "analyst.query('a'), analyst.refusal()": "kit-fault",
        "worlds.shared('no-such-world')": "kit-fault",
    }

    results = run(*endings)

    assert dict(zip(endings, kinds(results), strict=True)) == endings
    assert results.diagnosis is None


def test_a_failed_comparison_gives_both_sides_and_the_exchange(run):
    (outcome,) = run("assert analyst.query('SELECT 1').truncated == True").outcomes

    evidence = outcome.evidence
    assert evidence.expected == "analyst.query('SELECT 1').truncated to be true"
    assert evidence.received == "false"
    sent, answer = evidence.exchanges[-1]
    assert "SELECT 1" in sent
    assert json.loads(answer)["result"]["structuredContent"]["truncated"] is False


def test_evidence_holds_no_token_key_or_pepper(run):
    (outcome,) = run("analyst.query('leaks')").outcomes

    assert outcome.evidence.stderr == "bad token [redacted], [redacted]"
    assert "made-by" not in repr(outcome)
    assert "kit-pepper" not in repr(outcome)


def test_checks_outside_the_claim_or_the_mode_are_left_out(run, tmp_path):
    target = {"adapter": "binary", "command": miniature(), "profiles": ["sql"]}
    (tmp_path / "target.yaml").write_text(json.dumps({**target, "duckdb_dialect": False}))

    results = run(
        "assert cli is None",
        ('@requirement("store.init.repeat")', "assert False"),
        ("@duckdb_dialect", "assert False"),
        ("@slow", "assert False"),
        "assert analyst.query('a').rows",
        target=str(tmp_path / "target.yaml"),
        quick=True,
    )

    assert kinds(results) == [*["not-claimed"] * 3, "not-run", "passed"]
    assert results.profiles == ["sql"]


def test_advisory_checks_and_invented_set_up_carry_their_source(run):
    results = run(
        ('@advisory("upstream code")', "assert False"),
        "worlds.own(invented=True).land('refused')",
    )

    assert [each.advisory for each in results.outcomes] == ["upstream code", "optional set-up"]


def test_a_run_can_stop_at_its_first_failure(run):
    results = run("assert True", "assert False", "assert True", stop=True, preflight=False)

    assert kinds(results) == ["passed", "wrong-answer", "not-run"]


def test_only_the_files_that_are_needed_are_imported(run, tmp_path):
    other = "import absent\n@requirement('store.init.repeat')\ndef test_other(): pass\n"
    (tmp_path / "test_other.py").write_text(other)

    assert run("assert True").faults == []


def test_a_file_that_cannot_be_imported_is_the_kits_fault(run):
    results = run(("@absent", "assert True"))

    assert "NameError" in results.faults[0]


@pytest.mark.parametrize("when", ["always", "serving"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("exits", "status 1"), ("hangs", "hung"), ("prints_junk", "stdout"), ("floods", "flooded")],
)
def test_an_unusable_target_gets_one_diagnosis_and_no_check_runs(run, fault, cause, when):
    patience = 0.1 if fault == "hangs" else 1

    results = run("assert True", "assert True", binary=miniature(fault, when), patience=patience)

    assert cause in results.diagnosis.cause
    assert kinds(results) == ["not-run", "not-run"]


def test_a_target_that_goes_bad_in_mid_run_stops_the_run(run):
    results = run(
        "assert analyst.query('turn').rows",
        "analyst.connect()",
        "analyst.connect()",
        binary=miniature("floods", "later"),
    )

    assert kinds(results) == ["passed", "target-broke", "not-run"]
    assert "flooded" in results.diagnosis.cause


def test_a_target_that_passes_the_probe_and_breaks_on_all_else_stops_the_run(run):
    results = run(*["analyst.query('exits')"] * (MOST_BREAKS_IN_A_ROW + 1))

    assert kinds(results) == ["target-broke"] * MOST_BREAKS_IN_A_ROW + ["not-run"]
    assert "in a row" in results.diagnosis.cause


@pytest.mark.parametrize(("options", "exit_code"), [([], 0), (["--strict-advisory"], 1)])
def test_under_plain_pytest_an_advisory_check_binds_only_a_strict_run(tmp_path, options, exit_code):
    check = tmp_path / f"test_{uuid.uuid4().hex}.py"
    check.write_text(
        "from contextful_suite import advisory, requirement\n"
        f"{TAG}\n@advisory('inferred')\ndef test_detail():\n    assert False\n"
    )
    arguments = pytest_arguments(Settings(binary=miniature(), preflight=False), tmp_path)

    assert pytest.main([*arguments, *options, str(check)]) == exit_code


def test_a_broken_listener_costs_no_verdict_on_stdio(run):
    on_http = ["analyst.over('http').query('a')"] * (MOST_BREAKS_IN_A_ROW + 1)

    results = run(*on_http, "analyst.query('a')")

    assert kinds(results) == ["blocked"] * len(on_http) + ["passed"]
    assert results.diagnosis is None


@pytest.mark.parametrize(
    ("transports", "chosen", "endings"),
    [
        ("[stdio, http]", None, ["wrong-answer", "passed"]),
        ("[stdio, http]", "http", ["passed", "passed"]),
        ("[stdio, http]", "both", ["wrong-answer", "passed", "passed", "passed"]),
        ("[http]", None, ["passed", "not-claimed"]),
        ("[stdio]", "both", ["wrong-answer", "not-claimed", "passed", "not-claimed"]),
        ("[stdio]", "http", ["not-run", "not-run"]),
    ],
)
def test_checks_run_on_the_transports_that_were_chosen_and_exist(
    run, tmp_path, transports, chosen, endings
):
    provisioner = paths.FIXTURES / "targets/reference/provisioner.py"
    command = json.dumps([sys.executable, str(provisioner)])
    target = tmp_path / "target.yaml"
    target.write_text(f"adapter: provisioner\ncommand: {command}\ntransports: {transports}\n")
    only_on_http = "analyst.query('SELECT 1'); assert analyst.transport == 'http'"

    results = run(only_on_http, "analyst.connect()", target=str(target), transport=chosen)

    assert kinds(results) == endings
