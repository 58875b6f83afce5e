"""One small use of each driver step, with a look at whether it took effect."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from contextful_suite.harness.answers import Json, show
from contextful_suite.harness.caller import Caller
from contextful_suite.harness.endpoint import ScriptedEndpoint
from contextful_suite.harness.errors import WrongAnswer
from contextful_suite.harness.world import World, Worlds

_FIRST: Json = {"land": {"table": "notes", "rows": [{"word": "first"}]}}
_SECOND = [{"word": "second"}]
_WORDS = "SELECT word FROM notes ORDER BY word"
_MODEL = {
    "id": "copies",
    "sql": "SELECT word FROM notes",
    "contract": {"version": "1.0.0", "columns": [{"name": "word", "type": "utf8"}]},
}
_CLAIM_COLUMNS = (
    "claim_id subject predicate object scope tier confidence valid_from valid_to evidence "
    "superseded_by grant_id agent"
)
_CLAIMS = {"name": "claims", "shape": "memory_facts", "columns": _CLAIM_COLUMNS.split()}
_ENTITIES = {
    "name": "entities",
    "shape": "memory_entities",
    "columns": ["entity_id", "kind", "name", "aliases"],
}
_CLAIM = {
    "subject": "acme",
    "predicate": "cfo",
    "object": "Dana",
    "confidence": 0.9,
    "evidence": [{"table": "notes", "run": "r1", "seq": 0}],
}

READING = "reading"
"""Stands, among a trial's needs, for `serve` on the transport that carries the tool calls."""


@dataclass(frozen=True)
class Trial:
    step: str
    attempt: Callable[[Worlds], object]
    needs: tuple[str, ...] = (READING,)
    """Earlier trials, by name, without which this one would only repeat their failure."""
    transport: str | None = None

    @property
    def name(self) -> str:
        return serving(self.transport) if self.step == "serve" else self.step


def serving(transport: str | None) -> str:
    return f"serve ({transport})"


def _notes(worlds: Worlds, keys: Json | None = None, **declarations: object) -> World:
    return worlds.own(tables={"notes": keys}, declarations=declarations, steps=[_FIRST])


def _reader(world: World) -> Caller:
    return world.credential(tables=["*"])


def _expect(caller: Caller, words: list[str], meaning: str, sql: str = _WORDS) -> None:
    if (rows := caller.query(sql).rows) != [[word] for word in words]:
        raise WrongAnswer(f"{meaning}: {show([[word] for word in words])}", show(rows))


def _serve(transport: str, worlds: Worlds) -> None:
    world = _notes(worlds)
    reader = _reader(world).over(transport)
    _expect(reader, ["first"], "the row that `land` was given")
    world.land("notes", _SECOND)
    _expect(reader, ["first", "second"], "also the row that landed while the server ran")


def _fold(worlds: Worlds) -> None:
    world = _notes(worlds)
    world.fold("notes")
    _expect(_reader(world), ["first"], "the same row after the fold")


def _attenuate(worlds: Worlds) -> None:
    world = _notes(worlds)
    world.declare({"others": None})
    child = world.attenuate(_reader(world), tables=["notes"])
    _expect(child, ["first"], "the table that the child keeps")
    child.refusal("SELECT 1 FROM others")


def _revoke(worlds: Worlds) -> None:
    world = _notes(worlds)
    reader = _reader(world)
    world.revoke(reader)
    reader.admission_refusal(_WORDS)


def _build(worlds: Worlds) -> World:
    world = _notes(worlds, model=[_MODEL])
    world.build_model("copies")
    _expect(_reader(world), ["first"], "the model's row", "SELECT word FROM copies")
    return world


def _erase(worlds: Worlds) -> None:
    world = _notes(worlds, {"subject_id": "word", "erasure_key": "word"})
    world.land("notes", _SECOND)
    world.erase("first", ["notes"])
    _expect(_reader(world), ["second"], "only the row that was not erased")


def _memory(worlds: Worlds) -> tuple[World, Caller]:
    world = _notes(worlds, table=[_CLAIMS, _ENTITIES])
    return world, world.credential(actions=["read", "write"], tables=["*"])


def _write_claim(worlds: Worlds) -> None:
    world, writer = _memory(worlds)
    world.write_claim(writer, "claims", _CLAIM)
    _expect(writer, ["Dana"], "the claim that was written", "SELECT object FROM claims")


def _upsert_entity(worlds: Worlds) -> None:
    world, writer = _memory(worlds)
    world.upsert_entity(writer, "entities", "e1", "Acme")
    _expect(writer, ["Acme"], "the entity that was written", "SELECT name FROM entities")


def _synthesize(worlds: Worlds) -> None:
    world, writer = _memory(worlds)
    with ScriptedEndpoint({"claims": [_CLAIM]}) as model:
        world.synthesize(writer, "notes", "claims", model.url)
    if not model.calls:
        raise WrongAnswer("a call to the `endpoint`", "none")


def _compound_credential(worlds: Worlds) -> None:
    reader = _notes(worlds).credential(grants=[{"tables": ["others"]}, {"tables": ["notes"]}])
    _expect(reader, ["first"], "the table of the second grant")


def _land_with(fields: Json, worlds: Worlds) -> None:
    world = _notes(worlds)
    world.land("notes", _SECOND, **fields)
    _expect(_reader(world), ["first", "second"], "the rows of both runs")


def _break(part: Literal["denylist", "audit"], worlds: Worlds) -> None:
    world = _notes(worlds)
    reader = _reader(world)
    _expect(reader, ["first"], "the row, before anything is broken")
    with world.broken(part):
        pass
    _expect(reader, ["first"], f"the row, once the {part} is restored")


TRIALS = (
    Trial("declare", lambda worlds: worlds.own(tables={"notes": None}), ()),
    Trial("land", _notes, ("declare",)),
    Trial("credential", lambda worlds: _reader(worlds.own()), ("declare",)),
    Trial("serve", partial(_serve, "stdio"), ("land", "credential"), "stdio"),
    Trial("serve", partial(_serve, "http"), ("land", "credential"), "http"),
    Trial("fold", _fold),
    Trial("attenuate", _attenuate),
    Trial("revoke", _revoke),
    Trial("build", _build),
    Trial("hold", lambda worlds: _build(worlds).hold("copies"), ("build",)),
    Trial("anchor", lambda worlds: _notes(worlds).anchor()),
    Trial("erase", _erase),
    Trial("write-claim", _write_claim),
    Trial("upsert-entity", _upsert_entity),
    Trial("synthesize", _synthesize),
    Trial("compound-credential", _compound_credential),
    Trial("land-authored", partial(_land_with, {"author": {"on_behalf_of": "user://ada"}})),
    Trial("land-requests", partial(_land_with, {"requests": [{"request_id": "q1"}]})),
    Trial("break-denylist", partial(_break, "denylist")),
    Trial("break-audit", partial(_break, "audit")),
)
