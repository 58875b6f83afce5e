"""Usage: first_answer.py DATABASE SQL. The least that a Python process can do to answer a query."""

import json
import sys

import duckdb

if __name__ == "__main__":
    cursor = duckdb.connect(sys.argv[1], read_only=True).execute(sys.argv[2])
    columns = [column[0] for column in cursor.description]
    print(json.dumps({"columns": columns, "rows": cursor.fetchall()}, default=str), flush=True)
