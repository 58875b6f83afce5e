"""Finding a project and reading its declarations."""

from pathlib import Path

import pytest
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.cli import main
from contextful_ref.manifest.project import discover

TABLE = '[[pipeline.tables]]\nname = "t"\n'
TEMPLATE = '[[query_templates]]\nid = "q"\nsql = "SELECT 1"\n'


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(text):
    Path("contextful.toml").write_text(text, encoding="utf-8")
    return discover("p", None).manifest


def test_the_declaration_set_takes_both_naming_modes():
    Path("pipelines").mkdir()
    Path("pipelines/a.toml").write_text(f'[[pipeline]]\nid = "My-Feed"\n{TABLE}')
    Path("pipelines/b.json").write_text('{"id": "b", "tables": ["Items"]}')

    manifest = load(f"\ufeff{TABLE}policy.limits.max_rows = 5\n{TEMPLATE}parameters = ['n:float']")

    assert list(manifest.tables) == ["t", "my_feed_t", "b_items"]
    assert manifest.table("t").policy.limits.max_rows == 5
    assert manifest.table("undeclared").policy.limits.max_rows is None
    assert manifest.templates[0].parameters == (("n", "float"),)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            TABLE + "primary_keys = []",
            "`t`: unknown key `primary_keys`; did you mean `primary_key`",
        ),
        (TABLE + "policy.limits.maxrows = 1", "limits: unknown key `maxrows`; did you mean"),
        (TABLE + "retain_rows = {column = 'a', ages = '1d'}", "did you mean `age`"),
        (TABLE + "policy.limits.max_rows = 0", "max_rows"),
        (TABLE + "retain_runs = '1w'", "not a duration"),
        (TABLE + "columns.a = 'varchar'", "not a column type"),
        (TABLE + "policy.rows.predicate = 'a != 1'", "EnforcePredicateOutsideGrammar"),
        (TABLE + "class = 'pii'", "EnforceUnknownClass"),
        (TABLE + TABLE.replace('"t"', '"T"'), "declared twice"),
        (TABLE.replace('"t"', '"_runs/x"'), "StoreReservedTableName"),
        (TABLE.replace("tables", "table"), "did you mean `tables`"),
        ("[project.zone]\ndefaults = 'x'", "did you mean `default`"),
        ("[[acl_sweep]]\nid = 'm'", "does not enforce `acl_sweep`"),
        ("[node]\nid = 'a'", "StoreNodeIdShared"),
        ("[[pipelines]]", "PipelineUnknownBlock"),
        ("[[pipeline]]\ntables = []", "PipelineSpecInvalid"),
        ("name = ", "PipelineSpecInvalid"),
        ("[[job]]\nname = 'j'\nkind = 'fold'\ncommand = 'x'", "JobKindUnknown"),
        (TEMPLATE + "parameters = ['n:int']", "not name:type"),
        (TEMPLATE + "parameters = ['pin:string']", "argument of every tool"),
    ],
)
def test_a_faulty_manifest_is_refused_with_its_file_and_cause(text, cause):
    with pytest.raises(ContextfulError, match=r"contextful\.toml") as raised:
        load(text)

    assert cause in str(raised.value)


def test_the_nearest_manifest_names_the_project(tmp_path, monkeypatch):
    load("[project]\nname = 'a/b'")
    Path("below").mkdir()
    monkeypatch.chdir("below")

    assert discover(None, None).store_root == tmp_path / ".contextful/context/a/b"
    load("")
    with pytest.raises(Refusal, match="StoreProjectUndiscovered"):
        discover(None, None)
    with pytest.raises(Refusal, match="StoreProjectNameInvalid"):
        discover("../a", None)


@pytest.mark.parametrize("before", ["# note", "\ufeff[project]\r\n", "[project]", TABLE])
def test_init_adds_to_a_manifest_once(before):
    path = Path("contextful.toml")
    path.write_bytes(before.encode())

    assert main(["init", "p", "--authoring-posture", "session"]) == 0
    after = path.read_bytes()
    assert main(["init", "p", "--authoring-posture", "per_request"]) == 0
    assert main(["init", "other"]) == 1

    assert path.read_bytes() == after
    assert before.removeprefix("\ufeff").encode() in after
    assert discover(None, None).manifest.authoring_posture == "session"


def test_validation_warns_until_a_fold_job_covers_a_keyed_table(capsys):
    keyed = TABLE + "primary_key = ['k']\n"
    load(keyed)
    assert main(["pipeline", "validate"]) == 0
    assert "`t`" in capsys.readouterr().err

    load(keyed + "[[job]]\nname = 'j'\nkind = 'fold'\ntarget = 't'\nschedule = 'every 1h'")
    assert main(["pipeline", "validate"]) == 0
    assert capsys.readouterr().err == ""
