"""What the checks of erasure share: its verbs, and a search of a whole project for a value."""

import json

from contextful_suite.harness.project import SUBJECT_HASH

FRONTIER = "_erasure_frontier.json"
TICKETS = {"subject_id": "customer", "erasure_key": "id"}
AVAILABLE = [[True, "available"]]
ERASED = [[False, "erased"]]
MISSING = [[False, "missing"]]
UNREADABLE = [[False, "unreadable"]]


def land_tickets(cli):
    """Ada's ticket is row 0 of run r1, and Bo's is row 1."""
    cli.declare({"tickets": TICKETS})
    rows = [{"id": "t1", "customer": "ada"}, {"id": "t2", "customer": "bo"}]
    cli.land("tickets", rows, run="r1")


def presenting(token):
    return {"CONTEXTFUL_TOKEN": token}


def forgetting(cli, **grant):
    """The variables of someone who may erase from every table."""
    return presenting(cli.mint(action="forget", **grant))


def erase_as(cli, variables, **selector):
    """Like `cli.erase`, under a given credential or none, and with all that was printed."""
    output = cli.succeed(*cli.erasing(**selector), variables=variables)
    cli.is_signed = True
    return output


def key_set(cli, **members):
    return cli.write("keys.json", json.dumps({"subject_hash": SUBJECT_HASH, **members}))


def remaining(cli, *tables):
    """The `id` of each row that the operator still reads in these tables, sorted."""
    sql = " UNION ALL ".join(f"SELECT id FROM {table}" for table in tables)
    return sorted(cli.query(sql).column("id"))


def verdict(caller, table, seq, run="r1", **arguments):
    """The answer of `context.reference` as `[[available, reason]]`, whatever its column order."""
    answer = caller.call("context.reference", table=table, run=run, seq=seq, **arguments)
    return verdict_in(answer)


def verdict_in(answer):
    cells = zip(answer.column("available"), answer.column("reason"), strict=True)
    return [list(pair) for pair in cells]


def places_holding(cli, values):
    """For each value, the files and folders that hold it: in a name, in bytes, or in Parquet.

    The search covers the project and the machine's state folder. It leaves out the row files that
    the check itself wrote.
    """
    import duckdb

    roots = (cli.directory, cli.directory.with_name(f"{cli.directory.name}.state"))
    places = {value: [] for value in values}
    with duckdb.connect() as engine:
        for path in (path for root in roots for path in root.rglob("*")):
            if path.is_relative_to(cli.directory / "rows"):
                continue
            name = path.relative_to(cli.directory.parent).as_posix()
            content = path.read_bytes() if path.is_file() else b""
            if content.startswith(b"PAR1"):
                # Compression hides a value from a search of the bytes, whatever the file is called.
                rows = engine.execute(
                    "SELECT COLUMNS(*)::VARCHAR FROM read_parquet(?)", [str(path)]
                )
                content += repr(rows.fetchall()).encode()
            for value in values:
                if value in name or value.encode() in content:
                    places[value].append(name)
    return places
