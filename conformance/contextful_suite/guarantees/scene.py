"""The worlds in which the cases run. A table is landed when a case first needs it."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from contextful_suite.guarantees import rows
from contextful_suite.guarantees.rows import CLAIMS, COMPANION, EDGES, ENTITIES, Rows, Subject
from contextful_suite.guarantees.table import Case
from contextful_suite.harness.answers import Json
from contextful_suite.harness.caller import Caller
from contextful_suite.harness.endpoint import ModelCall, ScriptedEndpoint
from contextful_suite.harness.holder import Holder
from contextful_suite.harness.world import World, Worlds
from contextful_suite.model.relation import relation
from contextful_suite.model.store import UNRESTRICTED, Row

HORIZON = "2020-06-01T00:00:00Z"
RERANKER = "by-place"
_PINNED_MODEL = "constant"
_VALIDITY = {"valid_from": "timestamp", "valid_to": "timestamp"}
# Set-up that can fail by itself gets a world of its own, so that it blocks no other case.
_INVENTED = ("reranked", "viewed")
_KEPT_APART = ("requests", *_INVENTED, "erased", "cited", "searched")
_CACHE_BYTES = 2**24


def subject_of(case: Case) -> Subject:
    return Subject(case.traits, case.state.storage)


def scene_name(case: Case) -> str:
    usual = "restricted" if case.needs - {"http"} else "plain"
    return next((trait for trait in _KEPT_APART if trait in case.traits), usual)


def _model(name: str, sql: str, **types: str) -> Json:
    columns = [{"name": column, "type": kind} for column, kind in types.items()]
    return {"id": name, "sql": sql, "contract": {"version": "1.0.0", "columns": columns}}


def _score(call: ModelCall) -> Json:
    return {"score": -int(re.findall(r"place(\d+)", call.text)[0])}


class Scene:
    """One world, declared for all the cases that the target's claim lets run in it."""

    def __init__(self, worlds: Worlds, name: str, cases: list[Case]) -> None:
        self.cases = cases
        self._worlds, self._name = worlds, name
        self._needs = {need for case in cases for need in case.needs}
        self._makers: dict[Subject, Rows] = {}
        self._instants: dict[tuple[Subject, str], str] = {}
        self._holder = Holder()
        self.endpoint: ScriptedEndpoint | None = None
        if name == "reranked":
            self.endpoint = worlds.until_run_ends.enter_context(ScriptedEndpoint(_score))

    @property
    def world(self) -> World:
        return self._worlds.evolving(f"guarantees-{self._name}", self._blueprint)

    def _blueprint(self) -> Json:
        subjects = sorted({subject_of(case) for case in self.cases}, key=lambda each: each.name)
        may_cache, is_timed = "policy" in self._needs, "time" in self._needs
        companion: Json = {"columns": {"line": "int32", "asked": "timestamp", **rows.INSTANTS}}
        if may_cache:
            companion |= {"policy": {"zone": {"allow": ["*"]}}, "result_cache": "5m"}
        templated = {subject_of(case) for case in self.cases if "templates" in case.path.tags}
        declarations: Json = {
            "query_templates": [
                {"id": each.template, "sql": f"SELECT * FROM {each.name} ORDER BY place"}
                for each in subjects
                if each in templated
            ]
        }
        steps: list[Json] = [{"land": {"table": COMPANION, "rows": rows.companion_rows()}}]
        if is_timed:
            companion |= rows.TIMED
            declarations["model"] = [
                _model(_PINNED_MODEL, "SELECT 'x' AS word", word="utf8"),
                *(
                    _model(
                        each.model,
                        f"SELECT mark, place FROM {each.name}",
                        mark="utf8",
                        place="int32",
                    )
                    for each in subjects
                    if "built" in each.traits
                ),
            ]
        if any("cited" in each.traits for each in subjects):
            declarations["table"] = rows.memory_tables(is_timed)
            as_parent = {"name": "owned_by", "parent": True}
            declared = as_parent if self._name == "viewed" else "owned_by"
            declarations["relation"] = {"declared": [declared]}
        if self.endpoint:
            declarations["inference"] = {"endpoint": self.endpoint.url}
            checkpoint = {"build": "b1", "model": RERANKER, "trained_through": rows.LONG_AGO}
            reranker = {"name": RERANKER, "model": RERANKER, "remote": True}
            declarations["reranker"] = [reranker | {"checkpoints": [checkpoint]}]
        return {
            "invented": self._name in _INVENTED,
            "tables": {COMPANION: companion}
            | {each.name: each.declaration(may_cache) for each in subjects},
            "declarations": declarations,
            "steps": steps + [{"anchor": {}}] * any("erased" in each.traits for each in subjects),
            "listener": {"result_cache_bytes": _CACHE_BYTES} if may_cache else {},
        }

    def prepare(self, subject: Subject) -> None:
        """Land a table's history, unless an earlier case has."""
        if subject not in self._makers:
            with self._worlds.failing_once((self, subject)):
                self._land_history(subject)

    def _land_history(self, subject: Subject) -> None:
        world, name, traits = self.world, subject.name, subject.traits
        maker = Rows(subject, world.canaries.draw, self._worlds.seed)
        if "cited" in traits:
            world.land(ENTITIES, [rows.entity_row(name)])
        self._land(subject, maker.first_run())
        if "indexed" in traits:
            world.land(name, maker.fillers())
        self._instants[subject, "before-the-fold"] = world.now
        if subject.storage == "later-runs":
            world.fold(name)
        if "built" in traits:
            world.build_model(subject.model, available_as_of=HORIZON)
            built = relation(world.store, UNRESTRICTED, name, {"available_as_of": HORIZON})
            world.store.land(subject.model, built, "build", world.now)
        self._instants[subject, "after-the-fold"] = world.now
        self._land(subject, maker.second_run())
        if subject.storage == "folded":
            world.fold(name)
        if "built" in traits:
            world.build_model(subject.model)
        if "erased" in traits:
            world.erase(rows.LEAVER, [name])
        self._makers[subject] = maker

    def _land(self, subject: Subject, run: list[Row]) -> None:
        world, name = self.world, subject.name
        requests = [{"request_id": world.canaries.draw()} for _ in range(5)]
        run_id = f"r{len(world.store.rows[name]):04}-{name[-80:]}"
        world.land(name, run, run=run_id, requests=requests * ("requests" in subject.traits))
        if "cited" in subject.traits:
            anyones = {"table": COMPANION, "run": "r1", "seq": 0}
            cited = world.store.rows[name][-len(run) :]
            pairs = [rows.citing_rows(name, row, world.canaries.draw(), anyones) for row in cited]
            world.land(CLAIMS, [c for c, _ in pairs], types=_VALIDITY | {"confidence": "float64"})
            world.land(EDGES, [edge for _, edge in pairs], types=_VALIDITY)

    def commit(self, subject: Subject) -> None:
        self._land(subject, [self._makers[subject].restatement()])

    def land_visitors(self, subjects: Iterable[Subject]) -> str:
        """Land one row in each table for a new person, who is returned, to be erased."""
        person = f"visitor-{self.world.now}"
        for subject in subjects:
            self._land(subject, [self._makers[subject].row(rows.VISITOR, person=person)])
        return person

    @cached_property
    def _pin(self) -> Json:
        return {_PINNED_MODEL: self.world.build_model(_PINNED_MODEL, available_as_of=HORIZON)}

    def arguments(self, case: Case) -> Json:
        arguments = case.merged("arguments")
        if "as_of" in arguments:
            arguments["as_of"] = self._instants[subject_of(case), arguments["as_of"]]
        return arguments | ({"pin": self._pin} if "pin" in arguments else {})

    def caller(self, case: Case, **options: Any) -> Caller:
        """The caller whom the case's guarantee restricts."""
        guarantee = case.guarantee
        grant: Json = {"tables": ["*"], "templates": ["*"], **case.merged("grant")}
        if grant["tables"] != ["*"] and "time" in self._needs:
            grant["tables"] = [*grant["tables"], _PINNED_MODEL]
        if guarantee.tenant:
            grant["tenant"] = {"table": subject_of(case).name, "value": guarantee.tenant}
        holder = self._holder if guarantee.credential == "bound" else None
        return self.world.credential(subject=guarantee.subject, holder=holder, **grant, **options)

    def open_caller(self, **options: Any) -> Caller:
        return self.world.credential(tables=["*"], templates=["*"], **options)
