"""Worlds built on the target: shared by the checks that only read, or owned by one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from contextful_suite.harness.answers import Json
from contextful_suite.harness.blueprint import (
    Blueprint,
    Credential,
    Landing,
    convert,
    draw_values,
    fill,
    read_world_file,
)
from contextful_suite.harness.caller import Caller
from contextful_suite.harness.errors import Blocked, KitFault
from contextful_suite.harness.project import ZONE
from contextful_suite.harness.stage import Stage

FIRST_INSTANT = datetime(2024, 1, 1, tzinfo=UTC)


class World:
    def __init__(self, stage: Stage, name: str, data: Json) -> None:
        self.name = name
        self.values = draw_values(convert(data, Blueprint, name).seeded, stage.seed)
        self.read_only = False
        self._blueprint = convert(fill(data, self.values), Blueprint, name)
        self._stage = stage
        self._tables: dict[str, Json] = {}
        self._declarations: Json = {}
        self._rows: dict[str, list[Json]] = defaultdict(list)
        self._runs: Counter[str] = Counter()
        self._clock = FIRST_INSTANT
        self._callers: dict[bytes, Caller] = {}
        self.directory = stage.new_folder(name)

    def build(self) -> None:
        known: dict[str, Callable[..., object]] = {
            "declare": self.declare,
            "land": self.land,
            "fold": self.fold,
        }
        self.declare(self._blueprint.tables, self._blueprint.declarations)
        for step in self._blueprint.steps:
            ((name, fields),) = step.items()
            if name not in known:
                raise KitFault(f"{self.name}: no step `{name}`; there are {', '.join(known)}")
            known[name](**fields)

    def rows(self, table: str) -> list[Json]:
        """Every row that was landed in a table, in order, as it was given."""
        return list(self._rows[table])

    def caller(self, name: str) -> Caller:
        if name not in self._blueprint.callers:
            raise KitFault(f"world {self.name} has no caller `{name}`")
        return self._issue(self._blueprint.callers[name], name)

    def credential(
        self,
        *,
        subject: Json | None = None,
        lifetime_seconds: int = 3600,
        grants: list[Json] | None = None,
        **grant: Any,
    ) -> Caller:
        """A further caller: `world.credential(tables=["documents"], max_rows=3)`."""
        given = {
            "subject": subject or {},
            "grants": grants or [grant],
            "lifetime_seconds": lifetime_seconds,
        }
        return self._issue(convert(given, Credential, "credential"), "reader")

    def declare(
        self, tables: dict[str, Json | None] | None = None, declarations: Json | None = None
    ) -> None:
        """Add or replace declarations. Servers restart, as none has to reload them."""
        self._tables.update({name: keys or {} for name, keys in (tables or {}).items()})
        self._declarations.update(declarations or {})
        self._change("declare", {"tables": self._tables, "declarations": self._declarations})
        self.stop_servers()

    def land(self, table: str, rows: Iterable[Json] = (), **fields: Any) -> None:
        """Commit one run. Runs are r1, r2, ... in each table unless `run` names them."""
        landing = convert({"table": table, "rows": list(rows), **fields}, Landing, self.name)
        landed = landing.rows + (landing.generate.rows() if landing.generate else [])
        self._runs[table] += 1
        self._change(
            "land",
            {
                "table": table,
                "run": landing.run or f"r{self._runs[table]}",
                "at": self._tick(landing.at),
                "site": landing.site,
                "node": landing.node,
                "types": landing.types,
                "rows": landed,
            },
        )
        self._rows[table] += landed

    def fold(self, table: str, at: str | None = None) -> None:
        self._change("fold", {"table": table, "at": self._tick(at)})

    def stop_servers(self) -> None:
        for caller in self._callers.values():
            caller.restart()

    def _tick(self, at: str | None) -> str:
        # A second at a time stays far below the six hours at which a landing also folds.
        self._clock = datetime.fromisoformat(at) if at else self._clock + timedelta(seconds=1)
        return at or self._clock.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def _issue(self, credential: Credential, principal: str) -> Caller:
        given = msgspec.to_builtins(credential)
        subject = {"on_behalf_of": f"user://{principal}", "zone": ZONE, **given.get("subject", {})}
        fields = {
            "subject": {member: value for member, value in subject.items() if value is not None},
            "grants": [{"actions": ["read"], **grant} for grant in given["grants"]],
            "lifetime_seconds": credential.lifetime_seconds,
        }
        key = msgspec.json.encode(fields)
        if key not in self._callers:
            step = "credential" if len(credential.grants) == 1 else "compound-credential"
            with self._stage.failing_once((self, key)):
                token = self._perform(step, fields).get("credential")
            if not isinstance(token, str):
                raise Blocked(f"step `{step}` must answer with `credential` as a string")
            self._stage.host.transcript.conceal(token)
            self._callers[key] = Caller(self._stage, self._perform, token, self._blueprint.invented)
        return self._callers[key]

    def _change(self, step: str, fields: Json) -> Json:
        if self.read_only:
            raise KitFault(f"world {self.name} is shared; change one from `worlds.own(...)`")
        return self._perform(step, fields)

    def _perform(self, step: str, fields: Json) -> Json:
        return self._stage.perform(step, self.directory, fields, invented=self._blueprint.invented)


class Worlds:
    """The `worlds` fixture."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._shared: dict[str, World] = {}

    def shared(self, name: str) -> World:
        """The read-only world in `fixtures/worlds/<name>.yaml`, built at most once in a run."""
        if name not in self._shared:
            with self._stage.failing_once(name):
                world = World(self._stage, name, read_world_file(name))
                world.build()
            world.read_only = True
            self._shared[name] = world
        return self._shared[name]

    def own(self, name: str | None = None, /, **keys: Any) -> World:
        """A world for this check alone: from a file, from a file's keys given here, or both."""
        data = {**(read_world_file(name) if name else {}), **keys}
        world = World(self._stage, name or "inline", data)
        self._stage.until_check_ends.callback(world.stop_servers)
        world.build()
        return world
