"""The audit entry of a refused call lists the tables that the call had come to."""

from pathlib import Path

import pytest
from contextful_ref.authority.credential import Credential, Subject
from contextful_ref.authority.grant import Grant
from contextful_ref.base.errors import ContextfulError
from contextful_ref.manifest.project import discover
from contextful_ref.read.interruption import Interruption
from contextful_ref.read.reader import Reader
from contextful_ref.tools.catalog import call_tool

CALLER = Credential("id", Subject(zone="on-prem:hq"), (Grant(("read",), ("a", "b")),), 2**63)
TINY = {"max_response_bytes": 1}
REFUSED = [
    ("context.query", {"sql": "FROM A, secret"}, ["A", "secret"]),
    ("context.query", {"sql": "FROM A WHERE id = $missing"}, ["a"]),
    ("context.query", {"sql": "FROM a", "zone": "local:device"}, []),
    ("context.describe", {"table": "secret"}, ["secret"]),
    ("context.reference", {"table": "secret", "run": "r", "seq": 0}, ["secret"]),
    ("context.subscribe", {"tables": ["a", "secret"]}, ["a", "secret"]),
    ("context.files", TINY, ["a", "b"]),
    ("context.lineage", TINY, ["a", "b"]),
    ("corpus.retrieve", {"query": "", "tables": ["a", "secret"]}, ["secret"]),
    ("corpus.retrieve", {"query": "", **TINY}, ["a", "b"]),
    ("memory.recall", {"table": "a", "subject": "x"}, ["a"]),
]


def test_the_entry_of_a_refused_call_lists_the_tables_that_it_asked_for(verb):
    Path("rows.jsonl").write_text('{"id": 1}\n')
    for table in ("a", "b", "secret"):
        verb("context", "land", table, "--rows=rows.jsonl", "--run-id=r", "--site-id=hq")
    entries = []
    reader = Reader(discover(None, None), audit=entries)

    for tool, arguments, _ in REFUSED:
        with pytest.raises(ContextfulError):
            call_tool(reader, CALLER, tool, arguments, Interruption())

    listed = [(entry["contextful.tool"], entry["contextful.tables"]) for entry in entries]
    assert listed == [(tool, tables) for tool, _, tables in REFUSED]
