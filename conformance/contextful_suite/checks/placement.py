"""What the checks of tenants and zones share."""

from contextful_suite import Answer
from contextful_suite.checks.payloads import listed_paths
from contextful_suite.harness.errors import Blocked

RESTRICTION = "contextful.restriction"


def ids(caller, table):
    return caller.query(f"SELECT id FROM {table} ORDER BY id").column("id")


def reads(caller, *tables):
    """Those of `tables` from which the caller gets a row."""
    return [table for table in tables if ids(caller, table)]


def previewable(caller, table):
    """The listed paths of a table that this caller can preview, which leaves out a snapshot's."""
    paths = listed_paths(caller, table)
    found = [p for p in paths if isinstance(caller.attempt("context.file", path=p), Answer)]
    assert found != []
    return found


def withheld(answer):
    """The restriction block, as `(excluded, rows_dropped, columns_masked)` for each table."""
    entries = answer[RESTRICTION]["tables"]
    by_table = {
        entry["table"]: (
            entry["excluded"],
            int(entry["rows_dropped"]),
            sorted(entry["columns_masked"]),
        )
        for entry in entries
    }
    assert len(entries) == len(by_table), "a table has one entry"
    return by_table


def objection(world, sql, **credential):
    """What a target says against a credential that must get no answer to `sql`.

    It may object at minting, at admission or at the call. The first looks like failed set-up,
    so show beforehand that a near twin of the credential is served.
    """
    try:
        caller = world.credential(**credential)
    except Blocked as refused:
        return str(refused)
    return caller.admission_refusal(sql).text
