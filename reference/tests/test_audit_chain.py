"""The audit chain under concurrency, crashes and tampering, and the verbs that read it."""

import errno
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from contextful_ref.audit import chain as chain_module
from contextful_ref.audit.chain import AuditChain
from contextful_ref.audit.entries import canonical
from contextful_ref.audit.files import AuditFiles
from contextful_ref.audit.reads import read_attributes
from contextful_ref.audit.signing import Signer
from contextful_ref.authority.credential import Credential, Subject
from contextful_ref.authority.keys import generate_key, load_key, parse_pins
from contextful_ref.base.errors import Refusal
from contextful_ref.cli import main

CALLER = Credential("token-1", Subject(on_behalf_of="user://buyer", agent="agent://a"), (), 0)
WRITER = """
import sys, pathlib
from contextful_ref.audit.chain import AuditChain
chain = AuditChain(pathlib.Path())
for number in range(int(sys.argv[1])):
    print(chain.append({"n": number}).seq, flush=True)
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    """An audit directory whose segments hold three entries."""
    monkeypatch.chdir(tmp_path)
    for name in ("CONTEXTFUL_TOKEN", "CONTEXTFUL_ISSUER_PUBKEY"):
        monkeypatch.delenv(name, raising=False)
    files = AuditFiles(tmp_path)
    files.directory.mkdir(parents=True)
    files.header.write_text('{"format": 1, "digest": "sha256", "segment_entries": 3}')
    return files


@pytest.fixture
def audit(capsys):
    def call(*arguments, status=0):
        capsys.readouterr()
        assert main(["audit", *arguments, "--project", "shop"]) == status, capsys.readouterr()
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out)

    return call


def chain_of(entries):
    chain = AuditChain(Path())
    for number in range(entries):
        chain.append({"n": number})
    return chain


def refusal(action, *arguments):
    with pytest.raises(Refusal) as raised:
        action(*arguments)
    return raised.value


def digest(document):
    text = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def test_entries_can_be_checked_without_the_reference(files):
    chain = chain_of(3)
    chain.append({"text": 'é\n\x1f\x7f"\\\u2028', "nested": {"b": [1, None], "a": True}})

    segments = [files.read_segment(number).splitlines() for number in files.segment_numbers()]
    assert list(map(len, segments)) == [3, 1]
    previous = digest(json.loads(files.header.read_text()))
    for seq, entry in enumerate(map(json.loads, [*segments[0], *segments[1]]), 1):
        assert (entry["seq"], entry["prev_hash"]) == (seq, previous)
        previous = entry.pop("entry_hash")
        assert previous == digest(entry)


def test_names_are_ordered_by_code_unit():
    assert canonical({"\uffff": 1, "😀": "\ud800"}).decode() == '{"😀":"?","\uffff":1}'


def test_threads_and_processes_leave_no_gap(files, audit):
    command = [sys.executable, "-c", WRITER, "40"]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    seen = [int(writer.stdout.readline()) for writer in writers]
    chain = chain_of(0)
    with ThreadPoolExecutor(8) as threads:
        seen += [link.seq for link in threads.map(chain.append, [{}] * 120)]
    for writer in writers:
        with writer:
            seen += map(int, writer.stdout)

    assert sorted(seen) == list(range(1, 201))
    assert audit("verify")["seq"] == 200


def test_a_killed_writer_loses_nothing_that_it_acknowledged(files, audit):
    with subprocess.Popen([sys.executable, "-c", WRITER, "9999"], stdout=subprocess.PIPE) as writer:
        acknowledged = [writer.stdout.readline() for _ in range(10)]
        writer.kill()
        acknowledged += writer.stdout.readlines()

    assert chain_of(0).append({}).seq == audit("verify")["seq"] > int(acknowledged[-1])


@pytest.mark.parametrize("entries", range(5))
@pytest.mark.parametrize("unnoted", [0, 1, 4])
def test_a_lagging_tip_and_a_torn_line_are_recovered(files, audit, entries, unnoted):
    running = chain_of(entries)
    tip = files.tip.read_bytes()
    chain_of(unnoted)
    files.tip.write_bytes(tip)
    with files.segment((entries + unnoted) // 3 + 1).open("ab") as segment:
        segment.write(b'{"attributes":{"n"')

    assert audit("verify")["seq"] == entries + unnoted
    assert audit("query", "--sql", "SELECT count(agent) FROM audit_reads")["rows"] == [["0"]]
    assert running.append({}).seq == audit("verify")["seq"] == entries + unnoted + 1


def test_an_entry_costs_one_sync_and_a_failed_one_leaves_no_trace(files, audit, monkeypatch):
    chain, syncs = chain_of(1), []

    def full_disk(descriptor):
        syncs.append(descriptor)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(files.directory))

    with monkeypatch.context() as patch:
        patch.setattr(chain_module, "_sync_data", full_disk)
        refused = refusal(chain.append, {})

    assert refused.identifier == "AuditEntryUnpersisted"
    assert "/" not in refused.detail
    assert len(syncs) == 1
    assert chain.append({}).seq == audit("verify")["seq"] == 2


def test_a_deleted_segment_stops_writers(files):
    chain = chain_of(2)
    files.segment(1).unlink()

    assert refusal(chain.append, {}).identifier == "AuditEntryUnpersisted"
    assert refusal(chain_of, 0).identifier == "AuditChainBroken"


@pytest.mark.parametrize("seq", [1, 3, 4, 5])
@pytest.mark.parametrize(
    "damage",
    [
        lambda line: b"",
        lambda line: line.replace(b'"n":', b'"m":'),
        lambda line: b'{"extra":1,' + line[1:],
    ],
)
def test_verify_names_the_first_entry_at_fault(files, audit, seq, damage):
    chain_of(5)
    segment = files.segment((seq + 2) // 3)
    line = segment.read_bytes().splitlines(keepends=True)[(seq - 1) % 3]
    segment.write_bytes(segment.read_bytes().replace(line, damage(line)))

    assert audit("verify", status=1).startswith(f"AuditChainBroken: entry {seq} ")


@pytest.mark.parametrize("algorithm", ["Ed25519", "ES256"])
def test_an_anchored_chain_opens_only_with_a_key(files, audit, algorithm):
    pin, other = (generate_key(Path(name), algorithm) for name in ("seed", "other"))
    key = load_key(Path("seed"))
    signer, unsigned = Signer(key, parse_pins(pin)), chain_of(2)
    assert refusal(AuditChain, Path(), signer).identifier == "AuditLogUnanchored"
    assert refusal(Signer, key, parse_pins(other)).identifier == "IssuerKeyUnresolvable"

    assert audit("anchor", "--issuer-key", "seed")["signed_through"] == 2
    assert refusal(chain_of, 0).identifier == "AuditLogAnchored"
    assert [unsigned.append({}).seq for _ in range(2)] == [3, 4]
    assert b'"contextful.unsigned_writer":true' in files.read_segment(2)
    assert [audit("verify", "--public-key", pin)[key] for key in ("seq", "signed_through")] == [
        4,
        2,
    ]
    earlier = json.loads(files.tip.read_text())
    AuditChain(Path(), signer).append({})

    assert files.tip.stat().st_size == 512
    end = audit("verify", "--public-key", f"{other},{pin}")
    assert (end["seq"], end["signed_through"], end["signed_by"]) == (5, 5, pin)
    assert "AuditChainBroken" in audit("verify", "--public-key", other, status=1)
    assert "AuditChainBroken" in audit("anchor", "--issuer-key", "other", status=1)
    moved = json.loads(files.tip.read_text()) | {"signature": earlier["signature"]}
    files.tip.write_text(json.dumps(moved))
    assert "AuditChainBroken" in audit("verify", "--public-key", pin, status=1)


def test_query_has_a_row_for_each_table_of_each_read(files, audit):
    chain = chain_of(0)
    assert audit("query", "--sql", "FROM audit_reads")["rows"] == []
    claims = {"memory.claims": ["c1"]}
    chain.append(read_attributes("context.query", CALLER, ["b", "a"], 7, "served", **claims))
    chain.append(read_attributes("context.query", CALLER, ["c"], 0, "refused"))
    sql = (
        "SELECT table_name, agent, outcome, row_count, claims FROM audit_reads ORDER BY read_at, 1"
    )

    assert audit("query", "--sql", sql)["rows"] == [
        ["a", "agent://a", "served", "7", ["c1"]],
        ["b", "agent://a", "served", "7", ["c1"]],
        ["c", "agent://a", "refused", "0", None],
    ]
    assert audit("query", "--sql", sql, "--limit", "2")["truncated"] is True
    assert audit("query", "--sql", "FROM audit_erasures")["rows"] == []


def test_a_refused_call_cannot_fill_the_log_with_names():
    names = [f"{number}{'x' * 5000}" for number in range(100)]
    attributes = read_attributes("context.query", CALLER, names, 0, "refused")

    assert [len(name) for name in attributes["contextful.tables"]] == [301] * 64
    assert attributes["contextful.tables_omitted"] == 36


def test_a_credential_cannot_use_the_audit_verbs(files, audit, monkeypatch):
    monkeypatch.setenv("CONTEXTFUL_TOKEN", "anything")

    assert audit("verify", status=1).startswith("AuditRequiresOwner")
