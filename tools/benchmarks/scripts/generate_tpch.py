"""Usage: generate_tpch.py FOLDER SCALE. Writes the TPC-H tables as Parquet, and the queries."""

import sys
from pathlib import Path

import duckdb

if __name__ == "__main__":
    folder, scale = Path(sys.argv[1]), float(sys.argv[2])
    # The extension's wheel is installed beside DuckDB's.
    packages = Path(duckdb.__file__).parents[1]
    extension = next((packages / "duckdb_extension_tpch").rglob("tpch.duckdb_extension"))
    connection = duckdb.connect()
    connection.load_extension(str(extension))
    connection.execute("CALL dbgen(sf = ?)", [scale])
    for (table,) in connection.execute("SHOW TABLES").fetchall():
        connection.table(table).write_parquet(str(folder / f"{table}.parquet"))
    for number, sql in connection.execute("FROM tpch_queries()").fetchall():
        (folder / f"q{number:02}.sql").write_text(sql, encoding="utf-8")
