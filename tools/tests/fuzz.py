"""Coverage-guided fuzzing of the parsers that this project wrote.

    pip install atheris
    python tools/tests/fuzz.py PARSER SECONDS

A parser may accept its input or refuse it with its own error. Anything else is a finding, which
libFuzzer saves as `crash-*`; add it to `test_fuzz_findings.py`.
"""

import base64
import json
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def scratch():
    return tempfile.TemporaryDirectory(prefix="contextful-")


def saved(name, data):
    path = Path(scratch().name, name)
    path.write_bytes(data)
    return path


def spec_file(data):
    from contextful_kit import spec
    from contextful_kit.problems import KitError

    with suppress(KitError):
        for problem in spec.read(saved("20-read.md", data).parent).problems:
            str(problem)


def predicate(data):
    """What the grammar admits, the engine must be able to parse as one expression."""
    import duckdb
    from contextful_ref.base.errors import Refusal
    from contextful_ref.policy.predicates import parse_predicate

    with suppress(Refusal):
        condition = parse_predicate(data.decode(errors="replace")).sql({"agent": "it's"})
        assert len(duckdb.extract_statements(f"SELECT {condition}")) == 1


@cache
def server():
    from contextful_ref.audit.chain import AuditChain
    from contextful_ref.authority.credential import Credential, Grant, Subject
    from contextful_ref.manifest.project import Project
    from contextful_ref.read.reader import Reader

    manifest = saved("contextful.toml", b'[[pipeline.tables]]\nname = "notes"\n')
    reader = Reader(Project("fuzz", manifest.parent, manifest), AuditChain(manifest.parent))
    grant = Grant(actions=("read",), tables=("*",), max_duration_ms=200)
    return reader, Credential("fuzz", Subject(zone="on-prem:hq"), (grant,), 2**62)


def json_rpc(data):
    """From a line to its answer, which is one line of JSON and never an internal error."""
    from contextful_ref.face import messages, rpc
    from contextful_ref.read.interruption import Interruption

    try:
        message = messages.decode(data)
        message.cancels(1)
        answer = b"{}" if message.id is None else rpc.answer(*server(), message, Interruption())
    except messages.ProtocolError as error:
        answer = error.answer
    assert b"\n" not in answer
    assert json.loads(answer).get("error", {}).get("code") != messages.INTERNAL_ERROR


@cache
def holder():
    from contextful_suite.harness.holder import Holder

    return Holder()


def encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def proof(data):
    """Two lines are signed as a header and a payload, so that the search gets past the key."""
    from contextful_ref.authority.possession import check_proof
    from contextful_ref.base.errors import Refusal

    if b"\n" in data:
        parts = data.replace(b"KEY", holder().jwk["x"].encode()).split(b"\n", 1)
        data = b".".join(map(encoded, parts))
        data += b"." + encoded(holder()._key.sign(data))
    with suppress(Refusal):
        check_proof(data.decode("latin-1"), holder().thumbprint, "POST", "/mcp", b"", 1000)


def target_file(data):
    from contextful_suite.harness.errors import BadTarget
    from contextful_suite.harness.target import choose_target

    with suppress(BadTarget):
        choose_target(None, str(saved("target.yaml", data)))


def call(tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


PARSERS = {"spec": spec_file, "predicate": predicate, "json-rpc": json_rpc}
PARSERS |= {"proof": proof, "target": target_file}
SEEDS = {
    "spec": [
        "---\ncontract: read\nowns: [guard]\n---\n# T\n\n## guard\n\nLede.\n\n"
        "- `a` — Holds `SomeError`, as {{read.guard.a}}.\n  *because so*\n"
        "  Profile: sql. Source: decision x. Observed: inspection, because so.\n"
        "  Advisory: More.\n\n"
        "#### Scenarios\n\n- `read.guard.a`: WHEN x, THEN y.\n\n## Shapes\n\n```json\n{}\n```\n"
    ],
    "predicate": [
        "NOT (a = 'x''y' OR \"b c\" IN (1, -2.5, subject.agent)) AND c IS NOT NULL",
        "lower(coalesce(a, subject.zone)) <> 'x' AND b NOT LIKE 'a%' OR true",
    ],
    "json-rpc": [
        '{"id":"a","method":"initialize","params":{"protocolVersion":"2025-06-18","require":["x"]}}',
        '{"method":"notifications/cancelled","params":{"requestId":1}}',
        '{"id":2,"method":"tools/list","params":{"_meta":'
        '{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}',
        call("context.query", sql="SELECT $a, 1", parameters={"a": {"type": "float", "value": 1}}),
        call("context.query", sql="FROM notes", as_of="2024-01-01", pin={}, max_age={"a": "1d"}),
        call("context.describe", table="notes", zone="on-prem:hq", max_response_bytes=900),
        call("context.subscribe", tables=["notes"], after={"notes": "r/n"}),
        call("context.reference", table="notes", run="r", seq=0),
        call("context.file", path="tables/notes/data/runs/r/n/part-00000.parquet"),
        call("corpus.retrieve", query="a", query_embedding=[1e3], filter={"a": [1]}, since="2024"),
        call("memory.recall", table="notes", subject="a", observed_at="2024-01-01T00:00:00Z"),
    ],
    "proof": [
        '{"typ":"dpop+jwt","alg":"EdDSA","jwk":{"kty":"OKP","crv":"Ed25519","x":"KEY"}}\n'
        '{"htm":"POST","htu":"/mcp","iat":1000,"jti":"a",'
        '"bd":"47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU"}',
        "e30.e30.AAAA",
    ],
    "target": [
        "adapter: binary\ncommand: ./a 'b c'\nvariables: &v {A: 1, <<: {B: !!str x}}\n"
        "profiles: [sql, htp]\nattestations: *v\nduckdb_dialect: no\ntransports:\n- http\n",
        'adapter: provisioner\ncommand: ["${python}", ~/p.py, 2024-01-01, 0x1f, 1:30]\n',
    ],
}

if __name__ == "__main__":
    import atheris

    name, seconds = sys.argv[1:]
    corpus = Path(scratch().name, "corpus")
    corpus.mkdir()
    with atheris.instrument_imports(
        include=["contextful_kit", "contextful_ref", "contextful_suite", "yaml"]
    ):
        for number, seed in enumerate(SEEDS[name]):
            (corpus / str(number)).write_text(seed, encoding="utf-8")
            PARSERS[name](seed.encode())
    flags = [f"-max_total_time={seconds}", "-timeout=10", "-seed=1", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], str(corpus), *flags], PARSERS[name])
    atheris.Fuzz()
