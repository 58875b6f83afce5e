"""Erasure under races and kills, and what it leaves on disk."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count, product
from pathlib import Path

import duckdb
import pytest
from contextful_ref.audit.chain import AuditChain
from contextful_ref.authority.credential import Credential, Subject
from contextful_ref.authority.grant import Grant
from contextful_ref.cli import main
from contextful_ref.erasure import erase as erase_module
from contextful_ref.frontier.exclusion import writing
from contextful_ref.manifest.project import discover
from contextful_ref.read.interruption import Interruption
from contextful_ref.read.reader import Reader
from contextful_ref.read.session import Session
from contextful_ref.store import erasure_files
from contextful_ref.tools.catalog import call_tool

STORE = Path(".contextful/context/shop")
READER = Credential("token", Subject(zone="on-prem:hq"), (Grant(("read",), ("*",)),), 2**63)
ERASE_ADA = ("context", "erase", "--subject", "ada-secret", "--tables", "tickets,calls", "--json")
IDS = "SELECT id FROM tickets UNION ALL SELECT id FROM calls ORDER BY id"
UNREACHED = 100
OLD, NEW = ["c1", "c2", "t1", "t2"], ["c2", "t2"]
TICKETS = 'primary_key = ["id"]\npartition_by = ["customer"]\nsubject_id = "customer"'
CALLS = 'subject_id = "customer"\nerasure_key = "id"'


class Shop:
    def __init__(self, inputs, capsys):
        self._inputs, self._capsys = inputs, capsys

    def run(self, *words, status=0):
        self._capsys.readouterr()
        assert main(words) == status, self._capsys.readouterr()
        output = self._capsys.readouterr()
        return output.err if status else output.out.strip()

    def declare(self, further="", **tables):
        text = 'authoring_posture = "per_request"\nsite_id = "hq"\n'
        text += '[project]\nname = "shop"\n'
        for name, keys in tables.items():
            text += f'[[pipeline.tables]]\nname = "{name}"\nresult_cache = "1h"\n{keys}\n'
        Path("contextful.toml").write_text(text + further)

    def file(self, name, *documents):
        (self._inputs / name).write_text("".join(json.dumps(each) + "\n" for each in documents))
        return str(self._inputs / name)

    def land(self, table, run, *rows, words=()):
        file = self.file("rows.jsonl", *rows)
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("CONTEXTFUL_TOKEN")
            flags = ("--rows", file, "--run-id", run, "--site-id", "hq", *words)
            return self.run("context", "land", table, *flags)

    def as_owner(self, *words):
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("CONTEXTFUL_TOKEN")
            return json.loads(self.run(*words))

    def erase_keys(self, status=0, **members):
        file = self.file("keys.json", {"subject_hash": "hmac-sha256:" + "0" * 64, **members})
        return self.run("context", "erase", "--key-set", file, status=status)

    def column(self, sql):
        return [cell for (cell,) in json.loads(self.run("query", "--json", sql))["rows"]]


@pytest.fixture
def empty_shop(tmp_path, monkeypatch, capsys):
    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path / "shop")
    monkeypatch.delenv("CONTEXTFUL_TOKEN", raising=False)
    shop = Shop(tmp_path, capsys)
    shop.declare()
    shop.run("token", "policy", "init", "--audience", "contextful://shop")
    monkeypatch.setenv("CONTEXTFUL_ISSUER_PUBKEY", shop.run("token", "keygen"))
    grant = ("--on-behalf-of", "user://officer", "--action", "forget", "--table", "*")
    monkeypatch.setenv("CONTEXTFUL_TOKEN", shop.run("token", "mint", *grant))
    return shop


@pytest.fixture
def shop(empty_shop):
    empty_shop.declare(tickets=TICKETS, calls=CALLS)
    for table in ("tickets", "calls"):
        empty_shop.land(table, "r1", *rows_of(table))
    empty_shop.run("context", "compact", "tickets")
    return empty_shop


def rows_of(table):
    return [
        {"id": f"{table[0]}1", "customer": "ada-secret", "note": "secret note"},
        {"id": f"{table[0]}2", "customer": "bo", "note": "plain"},
    ]


def serve():
    """A server's reader, opened without a key, as one is before the first erasure."""
    project = discover(None, None)
    pins = os.environ["CONTEXTFUL_ISSUER_PUBKEY"]
    return Reader(project, AuditChain(project.directory), 2**26, 2**20, pins)


def ask(reader, sql, **arguments):
    given = {"sql": sql, "internals": True, **arguments}
    return json.loads(call_tool(reader, READER, "context.query", given, Interruption()))


def ids(reader):
    return [cell for (cell,) in ask(reader, IDS)["rows"]]


def places_holding(word):
    places = []
    for path in Path().rglob("*"):
        content = path.read_bytes() if path.is_file() else b""
        if content.startswith(b"PAR1"):
            content += repr(duckdb.read_parquet(str(path)).fetchall()).encode()
        if word in str(path) or word.encode() in content.lower():
            places.append(str(path))
    return places


def test_a_kill_at_any_step_leaves_the_old_state_or_the_new(shop, tmp_path, monkeypatch):
    command = [sys.executable, Path(__file__).with_name("faults.py"), "kill", *ERASE_ADA]
    states = []
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as killer:
        for step in count():
            monkeypatch.chdir(shutil.copytree(tmp_path / "shop", tmp_path / str(step)))
            print(step, Path.cwd(), file=killer.stdin, flush=True)
            if (status := int(killer.stdout.readline())) == UNREACHED:
                break
            assert status == -signal.SIGKILL

            # Whichever command comes next deals with what was left.
            if step % 3 == 1:
                shop.run("context", "erase", "--recover")
            elif step % 3 == 2:
                shop.run("context", "compact")
            states.append(shop.column(IDS))

            recorded = b"".join(map(Path.read_bytes, Path(".contextful/audit").glob("*/*.jsonl")))
            assert (b"context.erase" in recorded) == (states[-1] == NEW)
            assert states[-1] == OLD or places_holding("secret") == []

    survived = states.count(OLD)
    assert 0 < survived < len(states)
    assert states == [OLD] * survived + [NEW] * (len(states) - survived)
    monkeypatch.chdir(tmp_path / str(survived - 1))
    shop.run(*ERASE_ADA)
    assert (shop.column(IDS), places_holding("secret")) == (NEW, [])


@pytest.mark.parametrize(
    ("moment", "cached"),
    [("fetch", False), *product(["ceilings", "bounds_blocks", "append"], [False, True])],
)
def test_a_read_that_an_erasure_overtakes_is_redone(shop, monkeypatch, moment, cached):
    reader = serve()
    if cached:
        assert [ask(reader, IDS)["contextful.internals"]["cache"] for _ in "ab"] == ["miss", "hit"]
    owner = AuditChain if moment == "append" else Session
    step, erased = getattr(owner, moment), []

    def erase_first(*arguments):
        if not erased:
            erased.append(shop.run(*ERASE_ADA))
        return step(*arguments)

    monkeypatch.setattr(owner, moment, erase_first)

    assert ids(reader) == NEW
    assert erased


def test_racing_reads_and_cache_hits_release_nothing_once_the_erasure_returns(shop):
    reader, returned, warm = serve(), threading.Event(), threading.Barrier(4)

    def read(sql):
        seen = [(False, ask(reader, sql)["rows"]) for _ in range(5)]
        warm.wait()
        while sum(late for late, _ in seen) < 10:
            seen.append((returned.is_set(), ask(reader, sql)["rows"]))
        return [(late, [cell for (cell,) in rows]) for late, rows in seen]

    uncached = f"SELECT id FROM ({IDS}) WHERE random() < 2 ORDER BY id"
    with ThreadPoolExecutor(3) as threads:
        readers = [threads.submit(read, sql) for sql in (IDS, IDS, uncached)]
        warm.wait(30)
        try:
            shop.run(*ERASE_ADA)
        finally:
            returned.set()

    for seen in (each.result() for each in readers):
        answers = [answer for _, answer in seen]
        assert answers == [OLD] * answers.count(OLD) + [NEW] * answers.count(NEW)
        assert answers[0] == OLD
        assert all(answer == NEW for late, answer in seen if late)
    assert shop.as_owner("audit", "verify")["signed_by"]


def test_a_landing_waits_for_an_erasure_and_an_erasure_for_a_writer(shop, monkeypatch):
    order, inside, stage = [], threading.Event(), erase_module._stage

    def write():
        with writing(STORE.absolute()):
            order.append("writer")

    with ThreadPoolExecutor(2) as threads:

        def staging(*arguments):
            inside.set()
            late = threads.submit(write)
            with pytest.raises(TimeoutError):
                late.result(0.05)
            order.append("erasure")
            return stage(*arguments)

        monkeypatch.setattr(erase_module, "_stage", staging)
        with writing(STORE.absolute()):
            erasure = threads.submit(main, ERASE_ADA)
            assert not inside.wait(0.1)
        assert erasure.result() == 0

    assert order == ["erasure", "writer"]


def test_no_file_keeps_an_erased_value(shop):
    request = {"request_id": "GET /ada-secret", "connector": "crm", "method": "GET"}
    request |= {"url_host": "crm.test", "started_at": "2030-01-01T00:00:00Z", "duration_ms": 1}
    ledger = ("--requests", shop.file("requests.jsonl", request))
    shop.land("calls", "r2", {"id": "c3", "customer": "ada-secret"}, words=ledger)
    shop.land("other", "r1", {"id": "o1"})
    part = next((STORE / "tables/calls/data/runs/r1").glob("*/*.parquet"))
    for leftover in (
        "calls/data/runs/r9/n",
        "calls/data/runs/r1/n",
        "new/data/snapshots/s.staging",
    ):
        (STORE / "tables" / leftover).mkdir(parents=True)
        shutil.copy(part, STORE / "tables" / leftover)
    reader, harmless = serve(), "SELECT id FROM other"
    for sql in (f"{harmless} WHERE id = 'Secret Note'", "FROM calls WHERE note LIKE 'secret%'"):
        ask(reader, sql, as_of="2999-01-01")
    ask(reader, harmless, as_of="2999-01-01")
    texts = "SELECT query FROM audit_reads JOIN audit_queries USING (query_digest)"
    assert len(shop.as_owner("audit", "query", "--sql", texts)["rows"]) == 3

    shop.run(*ERASE_ADA)

    assert places_holding("secret") == []
    assert shop.as_owner("audit", "query", "--sql", texts)["rows"] == [[harmless]]
    assert shop.column("SELECT url_host FROM calls__requests") == ["crm.test"]


def test_replaying_an_erased_run_brings_nothing_back(shop):
    shop.run(*ERASE_ADA)

    for table in ("tickets", "calls"):
        assert "replayed" in shop.land(table, "r1", *rows_of(table))
        shop.run("context", "compact", table, "--now", "2200-01-01T00:00:00Z")
        shop.run("context", "compact", table, "--now", "2201-01-01T00:00:00Z")
        assert "replayed" in shop.land(table, "r1", *rows_of(table))

    assert (shop.column(IDS), places_holding("secret")) == (NEW, [])


def test_rows_that_an_erased_one_displaced_do_not_return(empty_shop):
    shop = empty_shop
    shop.declare(tickets=TICKETS, calls=f'{CALLS}\nwrite_mode = "replace"')
    for run, customers in (("r1", ["bo", "ada-secret"]), ("r2", ["ada-secret", "bo"])):
        shop.land(
            "tickets", run, *({"id": f"t{n}", "customer": c} for n, c in enumerate(customers))
        )
        shop.land("calls", run, {"id": "c1", "customer": customers[0]})

    shop.run(*ERASE_ADA)

    assert (shop.column(IDS), places_holding("secret")) == (["t1"], [])


@pytest.mark.parametrize(
    ("spelling", "cells", "key"),
    [
        ("int64", [2, 1], 2),
        ("float64", [2.0, 2.5], 2),
        ("decimal(5,2)", ["2.50", "2.51"], 2.5),
        (
            "timestamp",
            ["2030-01-01T00:00:00Z", "2030-01-02T00:00:00Z"],
            "2030-01-01T01:00:00+01:00",
        ),
        ("json", ["ada", 7], "ada"),
    ],
)
def test_a_key_matches_by_value_in_any_column_type(empty_shop, spelling, cells, key):
    rows = ({"id": f"t{n}", "code": cell} for n, cell in enumerate(cells))
    empty_shop.land("tickets", "r1", *rows, words=("--type", f"code={spelling}"))

    empty_shop.erase_keys(column="code", keys=[key, "1.2", "2.509"])

    assert empty_shop.column("SELECT id FROM tickets") == ["t1"]


def test_a_cascade_takes_16_levels_and_refuses_17(empty_shop):
    shop = empty_shop
    shop.declare(notes='erasure_key = "id"\nreferenced_by = [{table = "notes", column = "next"}]')
    shop.land("notes", "r1", *({"id": n, "next": n + 1} for n in range(18)))

    assert "ErasureCascadeUnbounded" in shop.erase_keys(1, keys=[{"table": "notes", "key": 0}])
    assert shop.column("SELECT count(*) FROM notes") == ["18"]
    assert not (STORE / erasure_files.FRONTIER).exists()

    shop.erase_keys(keys=[{"table": "notes", "key": 1}])
    assert shop.column("SELECT id FROM notes") == ["0"]


def test_an_older_or_absent_frontier_stops_reads_until_recovery(shop):
    shop.run(*ERASE_ADA)
    frontier = STORE / erasure_files.FRONTIER
    older = frontier.read_bytes()
    shop.erase_keys(keys=[{"table": "calls", "key": "c2"}])

    for damage in (frontier.unlink, lambda: frontier.write_bytes(older)):
        damage()
        assert "ErasureTransactionIncomplete" in shop.run("query", "--json", IDS, status=1)
        shop.run("context", "erase", "--recover")
        assert shop.column(IDS) == ["t2"]


def test_builds_that_read_an_erased_row_are_emptied_at_any_distance(empty_shop):
    shop = empty_shop
    model = (
        '[[model]]\nid = "{}"\nsql = "SELECT upper(note) AS note FROM {}"\n'
        'contract = {{version = "1.0.0", columns = [{{name = "note", type = "utf8"}}]}}\n'
    )
    models = model.format("near", "calls") + model.format("far", "near")
    shop.declare(models, tickets=TICKETS, calls=CALLS)

    def build():
        return [shop.as_owner("build", name, "--json")["build_id"] for name in ("near", "far")]

    theirs, other = rows_of("calls")
    shop.land("calls", "r1", other)
    clean = build()
    shop.land("calls", "r2", theirs)
    near, far = build()
    shop.as_owner("build", "hold", "--for", "30d", "--by", "officer", "far", far, "--json")
    reader = serve()

    assert json.loads(shop.run(*ERASE_ADA))["emptied_builds"] == {"near": [near], "far": [far]}

    assert places_holding("secret") == []
    assert ask(reader, "SELECT note FROM far")["rows"] == []
    assert ask(reader, "SELECT note FROM far", pin={"far": clean[1]})["rows"] == [["PLAIN"]]
    build()
    assert ask(reader, "SELECT note FROM far")["rows"] == [["PLAIN"]]
