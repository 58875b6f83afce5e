"""What the checks of tenants and zones share."""

from contextful_suite import Refusal
from contextful_suite.harness.errors import Blocked

RESTRICTION = "contextful.restriction"


def ids(caller, table):
    return caller.query(f"SELECT id FROM {table} ORDER BY id").column("id")


def reads(caller, *tables):
    """Those of `tables` from which the caller gets a row."""
    return [table for table in tables if ids(caller, table)]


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
    """Why a credential got no answer to `sql`, or "" if it got one.

    A target may object at minting, at start-up or at the call. The first two look like failed
    set-up, so show beforehand that a near twin of the credential is served.
    """
    try:
        reply = world.credential(**credential).attempt("context.query", sql=sql)
    except Blocked as refused:
        return str(refused)
    return reply.text if isinstance(reply, Refusal) else ""
