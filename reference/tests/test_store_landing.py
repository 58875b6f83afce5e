"""Landing, folding and reading, driven through the command line."""

import errno
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest
from contextful_ref.base import disk
from contextful_ref.base.clock import parse_instant
from contextful_ref.base.errors import Refusal
from contextful_ref.cli import main
from contextful_ref.manifest.project import discover
from contextful_ref.store.rows import Files, choose_files, rows_sql
from contextful_ref.store.state import Store


class Shop:
    """A project with one table, `t`."""

    def __init__(self, capsys):
        self.capsys = capsys
        self.runs = 0
        self.declare("")
        self.store = Store(discover(None, None).store_root)

    def declare(self, keys):
        Path("contextful.toml").write_text(
            'authoring_posture = "per_request"\n[project]\nname = "shop"\n'
            f'[[pipeline.tables]]\nname = "t"\n{keys}\n'
        )

    def call(self, *arguments, status=0):
        assert main(["context", *arguments]) == status, self.capsys.readouterr()
        return "".join(self.capsys.readouterr())

    def land(self, rows, *flags, suffix="jsonl", run=None, table="t", status=0):
        self.runs += 1
        path = Path(f"rows.{suffix}")
        if isinstance(rows, list):
            rows = "\n".join(map(json.dumps, rows))
        if rows is not None:
            path.write_bytes(rows.encode() if isinstance(rows, str) else rows)
        flags = ("--run-id", run or f"r{self.runs}", "--site-id", "hq", *flags)
        return self.call("land", table, "--rows", str(path), *flags, status=status)

    def refusal(self, rows, *flags, **options):
        before = self.files()
        message = self.land(rows, *flags, status=1, **options)
        assert self.files() == before
        return message

    def files(self):
        return {path: path.is_file() and path.read_bytes() for path in self.store.root.rglob("*")}

    def sql(self, as_of=None):
        table, state = discover(None, None).manifest.table("t"), self.store.state("t")
        files = choose_files(table, state, as_of and parse_instant(as_of))
        return rows_sql(self.store.root, table, state, files)

    def read(self, columns, as_of=None):
        with duckdb.connect() as engine:
            rows = f"SELECT {columns} FROM ({self.sql(as_of)}) ORDER BY _commit_seq, _row_seq"
            return engine.execute(rows).fetchall()

    def types(self):
        columns = self.store.state("t").columns
        return {c.name: c.type.described for c in columns if not c.name.startswith("_")}


@pytest.fixture
def shop(tmp_path, monkeypatch, capsys):
    directory = tmp_path / "it's a=1 [odd]*"
    directory.mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.delenv("CONTEXTFUL_TOKEN", raising=False)
    monkeypatch.setenv("CONTEXTFUL_NODE_ID", "n")
    return Shop(capsys)


def day(number):
    return "--now", f"2024-05-{number:02}T00:00:00Z"


def test_json_values_are_typed_by_kind_and_never_by_look(shop):
    shop.land(
        '\ufeff{"a":1,"rowid":"2024-01-01","f":1,"j":[1],"big":18446744073709551615,"n":null}\r\n'
        '\r\n {"a":-9223372036854775808,"f":0.5,"j":"x","_row_seq":7,"_taint":"x"}\r\n'
    )

    assert shop.types() == {
        "a": "Int64", "rowid": "Utf8", "f": "Float64", "j": "Json", "big": "Float64", "n": "Null",
    }  # fmt: skip
    assert shop.read("a, rowid, f, j, _row_seq") == [
        (1, "2024-01-01", 1.0, "[1]", 0),
        (-(2**63), None, 0.5, '"x"', 1),
    ]


def test_rows_keep_file_order_and_a_late_column_is_seen(shop):
    shop.land([{"n": n} for n in range(150_000)] + [{"n": 150_000, "late": True}])

    assert shop.read("n, late")[-1] == (150_000, True)
    assert set(shop.read("n = _row_seq")) == {(True,)}


@pytest.mark.parametrize("lines", [2, 2000])
def test_columns_are_ordered_alike_in_files_of_any_size(shop, lines):
    shop.land([{"a": "x" * 600, "c": 1}] * lines + [{}, {"a": "x", "b": 1, "c": 1}])

    assert list(shop.types()) == ["a", "b", "c"]


@pytest.mark.parametrize("last", ['{"n":"1"}', '{"s":1}', '{"n":1,"n":2}', '{"N":1}', "7"])
def test_the_last_line_of_a_large_file_is_checked_like_the_first(shop, last):
    lines = (json.dumps({"n": 1, "s": 'x"' * 300}) + "\n") * 2000

    shop.refusal(lines + last)
    shop.land(lines + '{}\n{"n": 0.5, "b": [], "a": {}}')

    assert shop.read("n, a, b")[-2:] == [(None, None, None), (0.5, "{}", "[]")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"a":', "not one JSON object"),
        (b'{"a":1}{"a":2}', "not one JSON object"),
        (b"[1]", "not a JSON object"),
        (b"null", "not a JSON object"),
        (b'{"a":1,"a":2}', "repeats a key"),
        (b'{"b":"\xe9"}', "not UTF-8"),
        (b'{"b":"\\ud800"}', "not UTF-8"),
        (b'{"a":"1"}', "StoreSchemaIncompatible"),
    ],
)
def test_a_bad_line_is_named_by_number(shop, line, cause):
    message = shop.refusal(b'{"a":1}\n\n' + line + b"\n")

    assert "line 3" in message
    assert cause in message


def test_the_earliest_misfit_is_named_though_a_later_row_group_begins_with_one(shop):
    message = shop.refusal(b'{"c":1}\n' * 120_000 + b'{"c":0.5}\n' * 130_000, "--type", "c=int32")

    assert "line 120001 " in message


@pytest.mark.parametrize(
    ("spelling", "good", "reads", "bad"),
    [
        ("int32", 7, 7, [2**31, 1.5, "7", True]),
        ("int64", 7, 7, [2**63, 1.5, "7"]),
        ("utf8", "7", "7", [7, {}]),
        ("bool", True, True, [1, "true"]),
        ("date", "2024-02-29", date(2024, 2, 29), ["2023-02-29", "1/2/2024"]),
        ("decimal(5,2)", 1.5, Decimal("1.50"), [1.005, 1000, "", "1e2"]),
        (
            "timestamp",
            "2024-01-01T02:00:00+02:00",
            datetime(2024, 1, 1, tzinfo=UTC),
            ["2024-01-01", "2024-01-01T00:00:00", "2300-01-01T00:00:00Z", 0],
        ),
        ("binary(2)", "AAE=", b"\0\1", ["AAE", "AA==", "!!!!"]),
        ("float32[2]", [1, 0.5], (1.0, 0.5), [[1], [1, None], [1, "2"], [1, 1e60], "[1,2]"]),
        ("float16[1]", [2049], (2048.0,), [[70000]]),
        ("list<float32[1]>", [[1], None], [(1.0,), None], [[[1, 2]], {}]),
        ("struct<a/b: int64>", {"a/b": 1}, {"a/b": 1}, [{"c": 1}, {"a/b": "1"}, []]),
        ("map<utf8, json>", {"k": "v", "n": None}, {"k": '"v"', "n": None}, [[], 1]),
    ],
)
def test_a_typed_column_takes_only_exact_values(shop, spelling, good, reads, bad):
    for value in bad:
        message = shop.refusal([{"c": good}, {"c": value}], "--type", f"c={spelling}")
        assert "StoreSchemaIncompatible" in message
        assert "line 2" in message
    shop.land([{"c": good}, {"c": None}, {}], "--type", f"c={spelling}")
    shop.call("compact", "t")

    assert shop.read("c") == [(reads,), (None,), (None,)]


def test_a_variant_sets_one_field(shop):
    shop.refusal([{"v": {"kind": "int", "int": 1, "str": "x"}}], "--type", "v=variant")
    shop.land([{"v": "x"}, {"v": 2}, {"v": {"kind": "bool", "bool": True}}], "--type", "v=variant")

    assert shop.read('v.kind, v.str, v."int", v.bool') == [
        ("str", "x", None, None),
        ("int", None, 2, None),
        ("bool", None, None, True),
    ]


def test_older_files_read_under_the_widened_schema(shop):
    old = ("--type", "s=list<struct<a: utf8>>", "--type", "m=map<utf8, utf8>")
    new = ("--type", "s=list<struct<b: bool, a: json>>", "--type", "m=map<utf8, json>")
    shop.land([{"n": 1, "j": "x", "z": None, "s": [{"a": "y"}, None], "m": {"k": "v"}}, {}], *old)
    shop.land([{"n": 0.5, "j": {}, "z": 3, "s": [{"b": True}], "m": {}}], *new)
    expected = [
        (1.0, '"x"', None, [{"a": '"y"', "b": None}, None], {"k": '"v"'}),
        (None, None, None, None, None),
        (0.5, "{}", 3, [{"a": None, "b": True}], {}),
    ]

    assert shop.read("n, j, z, s, m") == expected
    shop.call("compact", "t")
    assert shop.read("n, j, z, s, m") == expected


def test_names_that_differ_only_by_case_are_refused(shop):
    shop.land([{"a": 1}], table="other")
    shop.land([{"a": 1}])

    assert "one column name" in shop.refusal([{"b": 1}, {"B": 1}])
    assert "differ only by case" in shop.refusal([{"A": 1}])
    assert "one name in SQL" in shop.refusal([{"a": 1}], table="OTHER")


@pytest.mark.parametrize("name", ["", "..", "../x", "/t", "t/", "t\0", "x" * 999, "t/data/runs"])
def test_a_name_that_is_no_table_touches_no_file(shop, name):
    shop.land([{"a": 1}])

    assert not shop.store.state(name).landed
    assert "cannot name a table" in shop.refusal([{"a": 1}], table=name)


def test_csv_keeps_codes_money_and_dates(shop):
    shop.land(
        "\ufeff\r\nid;zip;total;on;at;note\r\n"
        '1;0171;1.10;2021-01-02;2021-01-02 03:04:05;"a;""b""\r\nc"\r\n'
        ";;;;;\r\n\r\n"
        "2;70174;3;;2021-01-02T04:04:05+01:00;#x\r\n",
        suffix="CSV",
    )
    shop.land("zip,total\n12345,0.125\n", suffix="csv")

    instant = datetime(2021, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert shop.read('id, zip, total, "on", "at", note') == [
        (1, "0171", Decimal("1.1"), date(2021, 1, 2), instant, 'a;"b"\r\nc'),
        (2, "70174", Decimal(3), None, instant, "#x"),
        (None, "12345", Decimal("0.125"), None, None, None),
    ]


@pytest.mark.parametrize("cells", ["01/02/2024", '"1,234"', "1\nN/A", "$5.00", "2 Jan 2024"])
def test_an_ambiguous_csv_column_lands_only_when_typed(shop, cells):
    assert "ambiguous" in shop.refusal(f"c\n{cells}\n", suffix="csv")
    shop.land(f"c\n{cells}\n", "--type", "c=text", suffix="csv")

    assert shop.types() == {"c": "Utf8"}


@pytest.mark.parametrize(
    "text", ["a,b\n1,2,3\n", "a,b\n1\n", "a,a\n1,2\n", "Title\na;b\n1;2\n", ""]
)
def test_a_csv_that_does_not_fit_its_header_is_refused(shop, text):
    assert "Traceback" not in shop.refusal(text, suffix="csv")


def test_csv_spaces_after_separators_and_quoted_blanks_are_no_data(shop):
    shop.land('a, b, c\n1, x y, \n"", z,""\n', suffix="csv")

    assert shop.read("a, b, c") == [(1, "x y", None), (None, "z", None)]


def test_a_stray_word_in_a_csv_column_of_numbers_is_pointed_out(shop):
    output = shop.land("n\n" + "1\n" * 20 + "Total\n", suffix="csv")

    assert "data row 21 of rows.csv has 'Total'" in output


def test_parquet_keeps_its_types(shop):
    duckdb.execute(
        "COPY (SELECT 1.50::DECIMAL(9,2) d, DATE '2024-01-02' o, TIMESTAMP '2024-01-02' t, "
        "[{a: 1}] l, [1, 2]::FLOAT[] v) TO 'rows.parquet'"
    )
    shop.land(None, "--type", "v=float32[2]", suffix="parquet")

    assert shop.read("d, o, t, l, v") == [
        (Decimal("1.5"), date(2024, 1, 2), datetime(2024, 1, 2, tzinfo=UTC), [{"a": 1}], (1, 2))
    ]


def test_a_retry_replays_even_after_collection(shop):
    shop.land([{"a": 1, "b": "x"}], *day(1), run="r")
    for _ in range(2):
        before = shop.files()
        assert "replayed" in shop.land([{"b": "x", "a": 1}], run="r")
        assert shop.files() == before
        assert "StoreRunConflict" in shop.refusal([{"a": 2, "b": "x"}], run="r")
        shop.call("compact", "t", *day(2))
        shop.call("compact", "t", *day(9))

    assert shop.store.state("t").runs == ()
    assert shop.read("a") == [(1,)]


def test_history_answers_until_it_is_collected(shop):
    shop.declare('primary_key = ["k"]\npartition_by = ["k"]')
    shop.land([{"k": "a/b", "v": 1}, {"k": None, "v": 1}, {"k": "x" * 999, "v": 1}], *day(1))
    assert "folded" in shop.land([{"k": "a/b", "v": 2}], *day(2))

    assert shop.read("v", "2024-05-01T00:00:00Z") == [(1,), (1,), (1,)]
    assert shop.read("v") == [(1,), (1,), (2,)]
    assert "QUALIFY" not in shop.sql()
    assert "collected 2 runs" in shop.call("compact", *day(9))
    with pytest.raises(Refusal, match=r"StoreAsOfUnretained.*2024-05-02"):
        shop.sql("2024-05-01T23:59:59Z")


def test_a_key_declared_after_a_fold_still_applies(shop):
    shop.land([{"k": 1, "v": 1}, {"k": 1, "v": 2}])
    shop.call("compact", "t")
    shop.declare('primary_key = ["k"]')

    assert shop.read("v") == [(2,)]


def test_only_a_complete_empty_run_clears_a_replace_table(shop):
    shop.declare('write_mode = "replace"')
    for rows in ([{"a": 1}], [{"a": 2}], []):
        shop.land(rows)
    assert shop.read("a") == [(2,)]

    shop.land([], "--complete")
    assert shop.read("a") == []
    shop.call("compact", "t")
    assert shop.read("a") == []


def test_expired_rows_are_hidden_and_then_folded_away(shop):
    shop.declare('columns = {at = "timestamp"}\nretain_rows = {column = "at", age = "1d"}')
    assert "StoreRetentionColumnInvalid" in shop.refusal([{"a": 1}])
    shop.land([{"a": 1, "at": "2000-01-01T00:00:00Z"}, {"a": 2, "at": "2200-01-01T00:00:00Z"}])

    assert shop.read("a") == [(2,)]
    assert "1 rows expired" in shop.call("compact", "t")
    assert shop.store.state("t").snapshot.row_count == 1


def test_one_run_can_be_read_alone(shop):
    shop.land([{"a": 1}])
    shop.land([{"b": 2}])
    state, table = shop.store.state("t"), discover(None, None).manifest.table("t")
    sql = rows_sql(shop.store.root, table, state, Files(runs=state.runs[:1]))

    assert duckdb.execute(f"SELECT a, b FROM ({sql})").fetchall() == [(1, None)]


def test_an_unchanged_state_is_the_same_object_and_costs_no_scan(shop, monkeypatch):
    assert shop.store.table_names() == []
    shop.land([{"a": 1}])
    first, names = shop.store.state("t"), shop.store.table_names()
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", None)
        assert shop.store.state("t") is first
        assert shop.store.table_names() == names == ["t"]

    (shop.store.root / "tables/t/.generation").unlink()
    assert shop.store.state("t") is first
    shop.land([{"a": 2}])
    assert shop.store.state("t").commit_seq == 2


@pytest.mark.parametrize(
    ("content", "identifier"),
    [
        ("", "StoreManifestUnreadable"),
        ("{}", "StoreManifestUnreadable"),
        ('{"format_version": 3}', "StoreManifestFormatNewer"),
    ],
)
def test_a_damaged_manifest_is_a_named_error(shop, content, identifier):
    shop.land([{"a": 1}])
    (shop.store.root / "tables/t/data/runs/r1/n/_manifest.json").write_text(content)

    assert identifier in shop.call("files", "t", status=1)


def test_concurrent_writers_lose_no_commit(shop):
    Path("rows.jsonl").write_text('{"a": 1}')
    shop.declare("fold_max_unfolded_runs = 3")

    def write(number):
        flags = ["--rows", "rows.jsonl", "--run-id", f"r{number % 8}", "--site-id", "hq"]
        return main(["context", "land", "t", *flags])

    with ThreadPoolExecutor(5) as pool:
        assert set(pool.map(write, range(10))) == {0}
    assert shop.read("_commit_seq") == [(number,) for number in range(1, 9)]


def test_a_full_disk_at_any_step_leaves_all_or_nothing(shop, monkeypatch):
    shop.land([{"a": 0}])
    for step in range(7):
        remaining = iter(range(step))

        def sync(_, remaining=remaining):
            if next(remaining, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")

        Path("rows.jsonl").write_text(json.dumps({f"c{step}": 1}))
        with monkeypatch.context() as patch:
            patch.setattr(disk, "sync", sync)
            flags = ["--rows", "rows.jsonl", "--run-id", f"s{step}", "--site-id", "hq"]
            status = main(["context", "land", "t", *flags])
        committed = len(shop.read("1")) == step + 2
        assert committed == (f"c{step}" in shop.types())
        assert committed or status == 1
        shop.land(None, run=f"s{step}")
        assert len(shop.read("1")) == step + 2


DIES_AT_A_SYNC = """
import itertools, os, sys
from contextful_ref.cli import main
calls = itertools.count()
os.fsync = lambda _: next(calls) == int(sys.argv[1]) and os._exit(9)
main(sys.argv[2:])
"""


def test_a_writer_killed_at_any_step_needs_no_repair(shop):
    # This one command lands, folds and collects.
    shop.declare('fold_max_unfolded_runs = 1\nretain_runs = "0s"')
    shop.land([{"a": 1}])
    shutil.copytree(shop.store.root, "saved")
    Path("rows.jsonl").write_text('{"a": 2, "b": 2}')
    command = ["context", "land", "t", "--rows", "rows.jsonl", "--run-id", "x", "--site-id", "hq"]
    for step in range(1, 22, 3):
        subprocess.run([sys.executable, "-c", DIES_AT_A_SYNC, str(step), *command], check=False)

        assert shop.read("a") == ([(1,), (2,)] if "b" in shop.types() else [(1,)])
        shop.land(None, run="x")
        shop.call("compact", "t")
        assert shop.read("a") == [(1,), (2,)]
        assert len(list(shop.store.root.rglob("*.parquet"))) == 1
        shutil.rmtree(shop.store.root)
        shutil.copytree("saved", shop.store.root)
