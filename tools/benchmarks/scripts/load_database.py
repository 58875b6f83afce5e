"""Usage: load_database.py DATABASE PARQUET... Copies each file into a table of the same name."""

import sys
from pathlib import Path

import duckdb

if __name__ == "__main__":
    database, *files = sys.argv[1:]
    with duckdb.connect(database) as connection:
        for file in files:
            connection.read_parquet(file).create(Path(file).stem)
