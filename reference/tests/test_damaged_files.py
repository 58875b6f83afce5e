"""Each file of a store, damaged in each way: a read is whole, or is refused by name."""

import json
import re
from pathlib import Path

import pytest
from contextful_ref.base.errors import ContextfulError
from contextful_ref.cli import admission, build_parser, main, options, serving
from contextful_ref.read.interruption import Interruption
from contextful_ref.store import integrity
from contextful_ref.tools.catalog import call_tool

TABLE = """
[[pipeline.tables]]
name = "notes"
primary_key = ["id"]
subject_id = "id"
columns = { embedding = "float32[512]" }
embed = { text = ["body"] }
indexes = [
  { kind = "fulltext", column = "body" },
  { kind = "vector", column = "embedding", model = "hashing", dim = 512 },
]
"""
CALLS = [
    ("context.query", {"sql": "SELECT id, body FROM notes ORDER BY id"}),
    ("corpus.retrieve", {"query": "kite"}),
]


def flip(path):
    content = bytearray(path.read_bytes())
    # In a part, this changes a cell and leaves the file well formed.
    place = content.find(b"kite") if b"kite" in content else len(content) // 2
    content[place] ^= 1 if path.suffix != ".json" else 0x80
    path.write_bytes(content)


DAMAGES = {
    "deleted": Path.unlink,
    "emptied": lambda path: path.write_bytes(b""),
    "halved": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "flipped": flip,
}


@pytest.fixture
def store(verb):
    with Path("contextful.toml").open("a") as manifest:
        manifest.write(TABLE)
    for number in range(4):
        Path("rows.csv").write_text(f"id,body\nn{number},a kite\nm{number},a string\n")
        verb("context", "land", "notes", "--rows=rows.csv", f"--run-id=r{number}", "--site-id=hq")
        if number == 1:
            verb("context", "compact", "notes")
    verb("context", "erase", "--subject=m0", "--tables=notes")
    return Path(".contextful/context/shop")


@pytest.fixture
def answers(store):
    """What a server that starts now would say to each call."""
    words = ["mcp", "--issuer-key=.contextful/issuer.seed", "--hot-table-bytes=0"]
    chosen = build_parser("mcp").parse_args(words)

    def answers():
        integrity._verify_once.cache_clear()
        try:
            reader = serving.open_reader(options.open_project(chosen), chosen)
            credential = admission.admit(chosen)
            return [
                json.loads(call_tool(reader, credential, *call, Interruption()))["rows"]
                for call in CALLS
            ]
        except ContextfulError as error:
            return str(error)

    return answers


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_changes_no_answer_unless_it_is_refused_by_name(store, answers, damage):
    whole, refusals = answers(), set()
    files = [each for each in sorted(store.rglob("*")) if each.is_file() and each.stat().st_size]
    # With no manifest, the newest run is by definition one that never committed.
    newest = next(store.glob("tables/notes/data/runs/r3/*/_manifest.json"))

    for path in [each for each in files if (each, damage) != (newest, "deleted")]:
        content = path.read_bytes()
        DAMAGES[damage](path)
        found = answers()
        path.write_bytes(content)

        if found != whole:
            assert isinstance(found, str), path
            assert re.match(r"[A-Z]\w+: ", found), (path, found)
            refusals.add(found.partition(":")[0])

    assert len(whole[0]) == 7
    assert refusals >= {
        "ErasureTransactionIncomplete",
        "ReadPartUnavailable",
        "StoreManifestUnreadable",
    }


def test_a_fold_does_not_pass_a_flipped_bit_into_a_new_part(store, capsys):
    flip(next(store.glob("tables/notes/data/runs/r3/*/*.parquet")))
    integrity._verify_once.cache_clear()

    assert main(["context", "compact", "notes"]) == 1
    assert "does not match its checksum" in capsys.readouterr().err
