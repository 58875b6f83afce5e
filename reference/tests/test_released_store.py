"""A project that commit b26932c wrote, with the answers that it gave, still reads the same.

It holds folded and unfolded runs, partitions, a mask, both kinds of index, vintages, a build, a
claim, an erasure and a signed audit chain. Its issuer key guards nothing else.
"""

import json
import tarfile
from pathlib import Path

import pytest

PACKED = Path(__file__).with_name("released") / "store-2.tar.xz"
SIGNING = "--issuer-key=.contextful/issuer.seed"


@pytest.fixture
def recorded(verb, tmp_path, monkeypatch):
    (tmp_path / "released").mkdir()
    monkeypatch.chdir(tmp_path / "released")
    with tarfile.open(PACKED) as archive:
        archive.extractall(filter="data")
    answers = json.loads(Path("answers.json").read_text())
    monkeypatch.setenv("CONTEXTFUL_ISSUER_PUBKEY", answers["public_key"])
    grant = ("--on-behalf-of=user://a", "--table=*", "--action=read", "--action=write")
    monkeypatch.setenv("CONTEXTFUL_TOKEN", verb("token", "mint", *grant, "--zone=on-prem:hq"))
    return answers["calls"]


def test_a_released_store_gives_the_answers_that_it_gave(recorded, start_server):
    server = start_server(SIGNING)

    for call in recorded:
        assert server.call(call["tool"], **call["arguments"]) == call["answer"], call["arguments"]


def test_a_released_store_takes_new_runs_and_extends_its_audit_chain(recorded, verb, start_server):
    Path("more.jsonl").write_text('{"id": 4, "body": "Paid invoices", "embedding": [0, 1]}\n')

    verb("context", "land", "notes", "--rows=more.jsonl", "--run-id=r3", "--site-id=hq")
    verb("context", "compact", "notes")
    found = start_server(SIGNING).call("context.query", sql="SELECT id FROM notes ORDER BY id")

    assert found["rows"] == [["1"], ["2"], ["3"], ["4"]]
    verb("audit", "verify")
