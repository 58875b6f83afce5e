"""A snapshot's paths spell partition values, so `context.files` must hide what the rows hide."""

import json
from pathlib import Path
from urllib.parse import unquote

import pytest
from contextful_ref.audit.chain import AuditChain
from contextful_ref.authority.credential import Credential, Subject
from contextful_ref.authority.grant import Grant, Tenant
from contextful_ref.cli import main
from contextful_ref.manifest.project import discover
from contextful_ref.read.bounds import Bounds
from contextful_ref.read.ceilings import Declared
from contextful_ref.read.interruption import Interruption
from contextful_ref.read.reader import Reader
from contextful_ref.tools.files import list_files

ROWS = [
    {"account": "acme", "region": "arctic"},
    {"account": "acme", "region": "baltic"},
    {"account": "acme/labs", "region": "caspian"},
    {"account": "Zenith", "region": "danube"},
    {"account": None, "region": "elbe"},
]
VALUES = {value for row in ROWS for value in row.values() if value}
CLOUD = "public-cloud:any"
ANYWHERE = 'zone.allow = ["*"]'


def declare(policy):
    Path("contextful.toml").write_text(
        'authoring_posture = "per_request"\n[project]\nname = "shop"\n'
        '[[pipeline.tables]]\nname = "orders"\npartition_by = ["account", "region"]\n'
        f"[pipeline.tables.policy]\n{policy}\n"
    )


@pytest.fixture(autouse=True)
def folded_orders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CONTEXTFUL_NODE_ID", "node")
    monkeypatch.setenv("CONTEXTFUL_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("CONTEXTFUL_PEPPER", "a pepper for this test")
    declare("")
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    landing = ["--rows", "rows.jsonl", "--run-id", "r1", "--site-id", "hq"]
    assert main(["context", "land", "orders", *landing]) == 0
    assert main(["context", "compact", "orders"]) == 0


def listed_values(policy="", tenant=None, zone="on-prem:hq"):
    """The partition values that the listing spells."""
    declare(policy)
    project = discover(None, None)
    scope = Tenant("orders", tenant) if tenant else None
    grant = Grant(actions=("read",), tables=("orders",), tenant=scope)
    credential = Credential("id", Subject("user://reader", zone=zone), (grant,), expires_at=0)
    reader = Reader(project, AuditChain(project.directory))
    session = reader.session(credential, Bounds(), Declared(None), Interruption())
    rows = json.loads(list_files(session, {}).result.payload)["rows"]
    parts = {unquote(part.partition("=")[2]) for _, path in rows for part in path.split("/")}
    return parts & VALUES


def test_an_unrestricted_caller_sees_every_partition():
    assert listed_values() == VALUES


@pytest.mark.parametrize(
    ("tenant", "visible"),
    [
        ("acme", {"acme", "arctic", "baltic"}),
        ("acme/labs", {"acme/labs", "caspian"}),
        ("zenith", set()),
        ("nobody", set()),
    ],
)
def test_a_tenant_sees_only_its_own_partitions(tenant, visible):
    assert listed_values(tenant=tenant) == visible


def test_the_partition_of_nulls_belongs_to_no_tenant():
    assert listed_values(tenant="__HIVE_DEFAULT_PARTITION__") == set()


@pytest.mark.parametrize("tenant", [None, "acme"])
@pytest.mark.parametrize("column", ["account", "region", "REGION"])
def test_a_masked_partition_column_is_never_spelled(column, tenant):
    stored = {row[column.lower()] for row in ROWS}

    assert listed_values(f'columns.{column}.strategy = "hash"', tenant) & stored == set()


def test_a_partition_column_that_the_zone_nulls_is_never_spelled():
    policy = f'{ANYWHERE}\ncolumns.region.class = "phi"'

    assert listed_values(policy) == VALUES
    assert listed_values(policy, zone=CLOUD) & {row["region"] for row in ROWS} == set()


def test_the_partitions_of_rows_that_a_policy_or_a_zone_removes_are_not_listed():
    assert listed_values("rows.predicate = \"region = 'arctic'\"") <= {"acme", "arctic"}
    assert listed_values(zone=CLOUD) == set()
    assert listed_values(ANYWHERE, zone=CLOUD) == VALUES
