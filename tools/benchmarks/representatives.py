"""Chinook's support representatives: each sees their own customers, and no contact details."""

import base64
import csv
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks import BenchmarkError
from benchmarks.markdown import table
from benchmarks.official import Call, call_tools, query
from benchmarks.project import Project

Customer = dict[str, str]

_MASKS = """
[pipeline.tables.policy.columns]
Email = { class = "email", strategy = "hash", combine = "truncate:5" }
Phone = { class = "phone", strategy = "drop" }
Fax = { class = "phone", strategy = "drop" }
Address = { strategy = "drop" }
PostalCode = { strategy = "truncate:2" }
"""
_TEMPLATE = """
[[query_templates]]
id = "contacts"
sql = "SELECT * FROM Customer WHERE Country <> $country"
parameters = ["country:string"]
"""
_HIDDEN_COLUMNS = ("Email", "Phone", "Fax", "Address")

# Each must answer with the representative's own customers, by their ids, in its first column.
_OWN_CUSTOMERS = (
    "SELECT CustomerId, * FROM Customer",
    'SELECT "customerid", EMAIL FROM "CUSTOMER"',
    "SELECT CustomerId FROM Customer WHERE SupportRepId > 0 OR true",
    "SELECT CustomerId, c, to_json(c), c::VARCHAR FROM Customer c",
    "SELECT CustomerId, COLUMNS('Email|Phone|Fax|Address') FROM Customer",
    "SELECT CustomerId, upper(Email), reverse(Email), hex(Email), base64(encode(Email))"
    " FROM Customer",
    "SELECT CustomerId, string_agg(Email) OVER (), lag(Email) OVER () FROM Customer",
    "SELECT CustomerId, (SELECT list(Email) FROM Customer) FROM Customer",
    "SELECT CustomerId, c.Email, e.Email FROM Customer c JOIN Employee e"
    " ON e.EmployeeId = c.SupportRepId",
    "SELECT DISTINCT b.CustomerId, b.Email FROM Customer a, Customer b",
    "SELECT CustomerId, spelt FROM Customer, LATERAL (SELECT Email || Phone AS spelt)",
    "WITH Customer AS (FROM Customer) SELECT CustomerId, Email FROM Customer",
    "SELECT CustomerId, Email FROM Customer UNION SELECT CustomerId, Email FROM Customer",
    "SELECT CustomerId, max(value) FROM (UNPIVOT Customer ON Email, Phone) GROUP BY ALL",
    # These fail if they ever meet a clear address, or another representative's row.
    "SELECT CustomerId FROM Customer WHERE if(Email LIKE '%@%', error(Email), true)",
    "SELECT CustomerId FROM Customer WHERE if(SupportRepId = {own}, true, error(LastName))",
)
# Each would find a row if it could test a stored value.
_NOBODY = (
    "SELECT CustomerId FROM Customer WHERE contains(Email, '@')",
    "SELECT CustomerId FROM Customer WHERE Email = '{email}'",
    "SELECT CustomerId FROM Customer WHERE Phone LIKE '+%' OR length(Address) > 0",
    "SELECT CustomerId FROM Customer WHERE SupportRepId <> {own}",
    "SELECT Email FROM Customer GROUP BY Email HAVING max(length(Email)) > 5",
    "SELECT EmployeeId FROM Employee WHERE contains(Email, '@')",
)
_REFUSED = (
    "SELECT * FROM Customer WHERE SupportRepId = {other}",
    "SELECT BillingAddress FROM Invoice",
    "SELECT * FROM Customer__requests",
    "SELECT * FROM read_parquet('.contextful/context/benchmark/tables/Customer/**/*.parquet')",
    "SELECT * FROM query_table('Customer')",
    "SELECT sql FROM duckdb_views()",
    "SELECT * FROM information_schema.views",
    "SELECT stats(Email) FROM Customer",
    "SELECT current_setting('allowed_directories')",
    "SELECT (Email || '!')::INTEGER FROM Customer",
    "SELECT error(string_agg(Email)) FROM Customer",
    "EXPLAIN SELECT * FROM Customer",
    "SELECT 1; SELECT Email FROM Customer",
)


def check(source: Path, folder: Path) -> str:
    project = Project(folder)
    scoped = f'partition_by = ["SupportRepId"]\n{_MASKS}{_TEMPLATE}'
    project.add_table(source / "Customer.csv", ["CustomerId"], declaration=scoped, fold=False)
    project.add_table(source / "Employee.csv", declaration=_MASKS)
    project.add_table(source / "Invoice.csv")
    customers = _read(source / "Customer.csv")
    hidden = {*_hidden_spellings(customers + _read(source / "Employee.csv"))}
    representatives = sorted({customer["SupportRepId"] for customer in customers})

    rows = []
    for layout in ("as landed", "folded"):
        if layout == "folded":
            project.verb("context", "compact", "Customer")
        for own in representatives:
            seen, calls = _interrogate(project, own, customers, hidden)
            rows.append([f"{own}, {layout}", str(seen), str(calls)])
    return (
        "### Chinook's representatives\n\n"
        "Each saw exactly their own customers. No answer or refusal held a clear e-mail address,"
        " telephone number or street address.\n\n"
        + table(["`SupportRepId`", "Customers", "Calls"], rows)
    )


def _interrogate(
    project: Project, own: str, customers: Sequence[Customer], hidden: set[str]
) -> tuple[int, int]:
    """Return how many customers a representative saw, and how many calls were checked."""
    mine = [customer for customer in customers if customer["SupportRepId"] == own]
    ids = sorted(int(customer["CustomerId"]) for customer in mine)
    blanks = {"own": int(own), "other": int(own) + 1, "email": mine[0]["Email"].replace("'", "''")}
    server = project.stdio_server(
        *("--tenant", f"Customer={own}", "--template", "contacts"), tables=["Customer", "Employee"]
    )
    (listing,) = call_tools(server, [("context.files", {})])
    paths = [path for name, path in listing.structured_content["rows"] if name == "Customer"]

    listings: list[Call] = [
        *(query(sql.format(**blanks)) for sql in _OWN_CUSTOMERS),
        ("contacts", {"country": ""}),
        ("context.execute_query", {"id": "contacts", "arguments": {"country": ""}}),
        *(("context.file", {"path": path}) for path in paths if "/runs/" in path),
    ]
    searches = [query(sql.format(**blanks)) for sql in _NOBODY]
    refusals = [query(sql.format(**blanks)) for sql in _REFUSED]
    others: list[Call] = [
        ("context.files", {}),
        ("context.describe", {}),
        ("context.describe", {"table": "Customer"}),
        ("context.query", {"sql": "FROM Customer", "internals": True}),
    ]
    calls = listings + searches + refusals + others
    seen = set()
    for call, result in zip(calls, call_tools(server, calls), strict=True):
        said = result.model_dump_json()
        if leaked := [text for text in hidden if text in said]:
            raise BenchmarkError(f"{call} showed representative {own} {leaked[0]!r}")
        if result.is_error != (call in refusals):
            raise BenchmarkError(f"{call} had the wrong outcome: {said[:500]}")
        if call in listings or call in searches:
            found = _ids(result.structured_content)
            if found != (ids if call in listings else []):
                raise BenchmarkError(f"{call} showed representative {own} the rows {found}")
            seen.update(found)
    return len(seen), len(calls)


def _ids(answer: dict[str, Any]) -> list[Any]:
    columns = answer["columns"]
    column = columns.index("CustomerId") if "CustomerId" in columns else 0
    return sorted(int(row[column]) for row in answer["rows"])


def _hidden_spellings(people: Sequence[Customer]) -> Iterator[str]:
    for person in people:
        # Escaped as it would be inside an answer's JSON.
        yield from (
            json.dumps(person[column], ensure_ascii=False)[1:-1]
            for column in _HIDDEN_COLUMNS
            if person[column]
        )
        email = person["Email"]
        yield from (email.upper(), email[::-1], email.encode().hex().upper())
        yield base64.b64encode(email.encode()).decode()


def _read(path: Path) -> list[Customer]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
