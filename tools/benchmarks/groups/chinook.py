"""Chinook's CSV files, landed through the CLI and read back by the official `mcp` client."""

import csv
from collections import defaultdict
from pathlib import Path

import duckdb

from benchmarks import BenchmarkError, representatives
from benchmarks.answers import Answer, require_equal
from benchmarks.markdown import table
from benchmarks.official import call_tools, query
from benchmarks.project import Project
from benchmarks.settings import Settings

_QUESTIONS = {
    "Sales by representative": """
        SELECT e.LastName, count(DISTINCT c.CustomerId) AS customers, sum(i.Total) AS sales
        FROM Employee e
        JOIN Customer c ON c.SupportRepId = e.EmployeeId
        JOIN Invoice i USING (CustomerId)
        GROUP BY ALL ORDER BY ALL""",
    "Best-selling artists": """
        SELECT Artist.Name, sum(line.UnitPrice * line.Quantity) AS sales
        FROM InvoiceLine line
        JOIN Track USING (TrackId) JOIN Album USING (AlbumId) JOIN Artist USING (ArtistId)
        GROUP BY ALL ORDER BY sales DESC, Artist.Name LIMIT 10""",
    "Running total by month": """
        SELECT strftime(InvoiceDate, '%Y-%m') AS month,
               sum(sum(Total)) OVER (ORDER BY min(InvoiceDate)) AS sales
        FROM Invoice GROUP BY 1 ORDER BY 1""",
    "Chain of command": """
        WITH RECURSIVE chain AS (
            SELECT EmployeeId, LastName AS path FROM Employee WHERE ReportsTo IS NULL
            UNION ALL
            SELECT e.EmployeeId, chain.path || ' > ' || e.LastName
            FROM Employee e JOIN chain ON e.ReportsTo = chain.EmployeeId
        )
        SELECT path FROM chain ORDER BY path""",
}


def run(settings: Settings, folder: Path) -> str:
    if settings.chinook is None:
        raise BenchmarkError("the chinook group needs --chinook FOLDER")
    project = Project(folder / "project")
    engine = duckdb.connect()
    statements = {}
    for name, types in _column_types(settings.chinook / "_columns.csv").items():
        rows = settings.chinook / f"{name}.csv"
        # CSV cannot say that a price is exact. All other types are left for the landing to find.
        exact = {column: kind.lower() for column, kind in types.items() if "DECIMAL" in kind}
        project.add_table(rows, types=exact)
        engine.read_csv(rows, header=True, dtype=types).create(name)
        columns = ", ".join(map(_quoted, types))
        statements[f"All of {name}"] = f"SELECT {columns} FROM {_quoted(name)} ORDER BY ALL"
    statements |= _QUESTIONS

    results = call_tools(project.stdio_server(), map(query, statements.values()))
    counts = []
    for (title, sql), result in zip(statements.items(), results, strict=True):
        if result.is_error:
            raise BenchmarkError(f"{sql}\nwas refused: {result.content[0].text}")
        answer = Answer.from_json(result.structured_content)
        require_equal("reference", sql, Answer.from_engine(engine, sql), answer)
        counts.append([title, f"{len(answer.rows):,}"])
    return (
        "### Chinook through the official client\n\n"
        "Every answer equals bare DuckDB's over the same files.\n\n"
        + table(["Statement", "Rows"], counts)
        + "\n\n"
        + representatives.check(settings.chinook, folder / "restricted")
    )


def _column_types(listing: Path) -> dict[str, dict[str, str]]:
    """Each table's columns, with their DuckDB types."""
    types: dict[str, dict[str, str]] = defaultdict(dict)
    with listing.open(encoding="utf-8-sig", newline="") as file:
        entries = csv.DictReader(file)
        if not {"table", "column", "type"} <= set(entries.fieldnames or ()):
            raise BenchmarkError(f"{listing} needs the comma-separated header table,column,type")
        for entry in entries:
            types[entry["table"]][entry["column"]] = entry["type"]
    return types


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
