import subprocess
import sys

import duckdb
import pytest
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.read import guard
from contextful_ref.read.engine import ConfinedEngine, EngineLimits
from contextful_ref.store import engine


@pytest.fixture
def connection(tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store-neighbour.csv").write_text("secret\n1\n")
    return ConfinedEngine(tmp_path / "store", EngineLimits(tmp_path)).connect()


@pytest.mark.parametrize(
    "sql",
    [
        "FROM read_csv('{0}/store-neighbour.csv')",
        "FROM read_csv('{0}/store/../store-neighbour.csv')",
        "COPY (SELECT 1) TO '{0}/written.csv'",
        "ATTACH '{0}/other.db'",
        "SET enable_external_access = true",
    ],
)
def test_the_engine_refuses_what_the_guard_might_miss(connection, tmp_path, sql):
    with pytest.raises(ContextfulError):
        connection.execute(sql.format(tmp_path))

    assert sorted(path.name for path in tmp_path.iterdir()) == ["store", "store-neighbour.csv"]


def test_a_view_keeps_the_statistics_of_hidden_rows_from_a_call_that_the_guard_missed(connection):
    connection.execute("CREATE TABLE stored AS FROM (VALUES (1, true), (4821, false)) v(n, shown)")
    for name, hides_nothing in (("plain", True), ("restricted", False)):
        connection.register(name, "SELECT n FROM stored WHERE shown", hides_nothing)

    assert "4821" in str(connection.fetch("SELECT stats(n) FROM plain").rows)
    assert "4821" not in str(connection.fetch("SELECT stats(n) FROM restricted").rows)


def test_a_damaged_part_is_named_without_its_path(connection, tmp_path):
    (tmp_path / "store/part.parquet").write_text("not Parquet at all")

    with pytest.raises(Refusal) as raised:
        connection.fetch(f"FROM read_parquet('{tmp_path}/store/part.parquet')")

    assert raised.value.identifier == "ReadPartUnavailable"
    assert str(tmp_path) not in str(raised.value)


def test_a_type_from_an_unlinked_extension_is_refused_by_name(connection):
    with pytest.raises(Refusal, match="ExtensionAutoloadRefused"):
        connection.fetch("SELECT '127.0.0.1'::INET")


def test_no_open_macro_reads_the_catalog():
    macros = duckdb.connect().execute(
        "SELECT function_name, macro_definition FROM duckdb_functions() "
        "WHERE function_type = 'macro'"
    )
    reading = {name for name, body in macros.fetchall() if " FROM " in body}

    assert "pg_get_viewdef" in reading
    assert reading.isdisjoint(guard.OPEN)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_the_operator_chooses_the_engines_threads(monkeypatch, threads):
    monkeypatch.setenv(engine.THREADS_VARIABLE, threads)

    found = engine.open_instance().execute("SELECT current_setting('threads')").fetchall()

    assert found == [(int(threads),)]


@pytest.mark.parametrize("threads", ["0", "-1", "two", "1; SELECT 1", "1000"])
def test_an_invalid_count_of_threads_is_refused_by_name(monkeypatch, threads):
    monkeypatch.setenv(engine.THREADS_VARIABLE, threads)

    with pytest.raises(ContextfulError, match=engine.THREADS_VARIABLE):
        engine.open_instance()


def test_a_recursive_statement_over_parquet_ends_on_one_thread(tmp_path, monkeypatch):
    monkeypatch.setenv(engine.THREADS_VARIABLE, "1")
    duckdb.connect().execute(f"COPY (FROM range(3) t (id)) TO '{tmp_path}/ids.parquet'")
    walk = (
        "WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL "
        "SELECT i + 1 FROM n JOIN 'ids.parquet' ON id = i) SELECT max(i) FROM n"
    )
    program = f"""
from contextful_ref.store import engine
print(engine.open_instance().execute({walk!r}).fetchall())
"""

    # In a process of its own, since nothing interrupts an engine that waits for its I/O.
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, timeout=60)

    assert printed.strip() == b"[(3,)]"
