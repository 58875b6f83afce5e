"""Worlds built on the target: shared by the checks that only read, or owned by one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import msgspec

from contextful_suite.harness.answers import Json
from contextful_suite.harness.blueprint import (
    Attenuation,
    Blueprint,
    Credential,
    EpochScope,
    Erasure,
    Landing,
    ListenerOptions,
    checked,
    convert,
    draw_values,
    fill,
    read_world_file,
)
from contextful_suite.harness.caller import Caller
from contextful_suite.harness.canaries import Canaries
from contextful_suite.harness.claim import profiles_needing
from contextful_suite.harness.driver import ZONE
from contextful_suite.harness.errors import Blocked, KitFault
from contextful_suite.harness.holder import Holder
from contextful_suite.harness.journal import JOURNAL
from contextful_suite.harness.listener import Listener
from contextful_suite.harness.project import SUBJECT_HASH
from contextful_suite.harness.respelling import READER
from contextful_suite.harness.servers import Servers
from contextful_suite.harness.stage import Stage
from contextful_suite.harness.stamps import Stamps
from contextful_suite.model.store import Access, Store
from contextful_suite.model.tools import LEDGER

FIRST_INSTANT = datetime(2024, 1, 1, tzinfo=UTC)
# Well past any allowance for clocks that disagree.
SECONDS_SINCE_EXPIRY = 3600
PAST_DEFAULT_RETENTION = timedelta(days=8)


class World:
    def __init__(self, stage: Stage, name: str, data: Json) -> None:
        self.name = name
        self.values = draw_values(convert(data, Blueprint, name).seeded, stage.seed)
        self.read_only = False
        self._blueprint = convert(fill(data, self.values), Blueprint, name)
        self._stage = stage
        self._stamps = Stamps(self._blueprint, stage.seed)
        self._tables: dict[str, Json] = {}
        self._declarations: Json = {}
        self._rows: dict[str, list[Json]] = defaultdict(list)
        self._runs: Counter[str] = Counter()
        self.builds: dict[str, list[str]] = defaultdict(list)
        """The ids of each model's builds, oldest first."""
        self.optional_steps: set[str] = set()
        """The steps that made it what it is, and that a target may lack."""
        self._anchored = False
        self._clock = FIRST_INSTANT
        self._callers: list[Caller] = []
        self._reusable: dict[bytes, Caller] = {}
        self.directory = stage.new_folder(name)
        self.pepper, self.is_invented = self._blueprint.pepper, self._blueprint.invented
        self.store = Store()
        """The model's account of what the target has been given."""
        self.canaries = Canaries(self.store, f"{stage.seed}/{name}")
        self.canaries.add(self.values.values())
        self._servers = Servers(stage, self.directory, self._blueprint, self.canaries, self._stamps)

    def build(self) -> None:
        known: dict[str, Callable[..., object]] = {
            "declare": self.declare,
            "land": self.land,
            "fold": self.fold,
            "collect": self.collect,
            "build": self.build_model,
            "hold": self.hold,
            "anchor": self.anchor,
            "erase": self.erase,
        }
        self.declare(self._blueprint.tables, self._blueprint.declarations)
        for step in self._blueprint.steps:
            ((name, fields),) = step.items()
            if name not in known:
                raise KitFault(f"{self.name}: no step `{name}`; there are {', '.join(known)}")
            if not self._servers.reduction.skips(fields):
                known[name](
                    **self._servers.reduction.narrowed(fields) if name == "erase" else fields
                )

    @property
    def now(self) -> str:
        """The instant of the latest step."""
        return self._clock.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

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
        grants: list[Json] | None = None,
        lifetime_seconds: int = 3600,
        expired: bool = False,
        audience: str | None = None,
        owner: bool = False,
        incognito: bool = False,
        holder: Holder | None = None,
        fresh: bool = False,
        **grant: Any,
    ) -> Caller:
        """A further caller: `world.credential(tables=["documents"], max_rows=3)`."""
        given = {
            "subject": {**({"incognito": True} if incognito else {}), **(subject or {})},
            "grants": grants or [grant],
            "lifetime_seconds": lifetime_seconds,
            "age_seconds": lifetime_seconds + SECONDS_SINCE_EXPIRY if expired else 0,
            "audience": audience,
            "owner": owner,
        }
        return self._issue(convert(given, Credential, "credential"), "reader", holder, fresh)

    def attenuate(self, parent: Caller, **narrowing: Any) -> Caller:
        """A caller who holds a child of `parent`'s credential."""
        fields = {"credential": parent.credential, **checked(narrowing, Attenuation, "attenuate")}
        narrowed = {name: fields[name] for name in ("tables", "horizon") if name in fields}
        subject = parent.access.subject | ({"incognito": True} if "incognito" in fields else {})
        access = Access(subject, [grant | narrowed for grant in parent.access.grants])
        return self._enrol("attenuate", fields, access, parent.holder)

    def revoke(self, caller: Caller) -> None:
        """Put one credential on the denylist."""
        self._revoke({"credential": caller.credential})

    def raise_epoch(self, **scope: Any) -> None:
        """Withdraw each credential minted so far in a scope; with no scope, all of them."""
        self._revoke({"epoch": checked(scope, EpochScope, "raise_epoch")})

    @property
    def listener(self) -> Listener:
        """The listener that the world's callers share. To signal or fill one, use `listen`."""
        return self._servers.shared_listener()

    def listen(self, variables: Mapping[str, str] | None = None, **options: Any) -> Listener:
        """Start a listener for this check alone."""
        given = checked(options, ListenerOptions, "listen")
        listener = self._servers.start_listener(variables, **given)
        self._stage.until_check_ends.callback(listener.close)
        return listener

    @contextmanager
    def broken(self, part: Literal["denylist", "audit"]) -> Iterator[None]:
        """Within the block the denylist cannot be read, or the audit chain cannot be written."""
        self._change(f"break-{part}", {"broken": True})
        yield  # If the check fails here, its world ends with it.
        self._change(f"break-{part}", {"broken": False})

    def declare(
        self, tables: dict[str, Json | None] | None = None, declarations: Json | None = None
    ) -> None:
        """Add or replace declarations. Servers restart, as none has to reload them."""
        self._tables.update({name: keys or {} for name, keys in (tables or {}).items()})
        self._declarations.update(declarations or {})
        given = self._servers.reduction.of(self._tables, self._declarations)
        self._change("declare", dict(zip(("tables", "declarations"), given, strict=True)))
        # A memory table's key is the first of its columns.
        shaped = self._declarations.get("table", [])
        self.store.tables |= {t["name"]: {"primary_key": t["columns"][:1], **t} for t in shaped}
        self.store.tables |= self._tables
        READER.note_declared(self._tables, self._declarations)
        self.canaries.declarations = self._declarations
        self.canaries.note_public([self._tables, self._declarations])
        self.stop_servers()

    def land(self, table: str, rows: Iterable[Json] = (), **fields: Any) -> None:
        """Commit one run. Runs are r1, r2, ... in each table unless `run` names them."""
        landing = convert({"table": table, "rows": list(rows), **fields}, Landing, self.name)
        landed = landing.rows + (landing.generate.rows() if landing.generate else [])
        self._runs[table] += 1
        step, extra = "land", dict[str, Any]()
        if landing.requests and landing.author:
            raise KitFault(f"{self.name}: a landing takes `requests` or `author`, not both")
        if landing.requests:
            step, extra = "land-requests", {"requests": landing.requests}
        if landing.author:
            step, extra = "land-authored", {"author": landing.author}
        run, at = landing.run or f"r{self._runs[table]}", self._tick(landing.at)
        stamped = self._stamps.put_on(table, landed)
        self._change(
            step,
            {
                "table": table,
                "run": run,
                "at": at,
                "site": landing.site,
                "node": landing.node,
                "types": landing.types,
                "rows": stamped,
                **extra,
            },
        )
        self._rows[table] += landed
        READER.note_landing(table, run, at)
        self.canaries.add(self._stamps.markers)
        for name, given in ((table, stamped), (table + LEDGER, landing.requests)):
            self.canaries.note_landing(name, self.store.land(name, given, run, at))

    def fold(self, table: str, at: str | None = None) -> None:
        self._change("fold", {"table": table, "at": self._tick(at)})

    def collect(self, table: str) -> None:
        """Fold so much later that what earlier folds and builds superseded is deleted."""
        self._clock += PAST_DEFAULT_RETENTION
        self.fold(table)

    def build_model(
        self, model: str, at: str | None = None, available_as_of: str | None = None
    ) -> str:
        """Publish a build, and return its id."""
        horizon = {"available_as_of": available_as_of} if available_as_of else {}
        build = self._change("build", {"model": model, "at": self._tick(at), **horizon})
        if not isinstance(build.get("build_id"), str):
            raise Blocked("step `build` must answer with `build_id` as a string")
        self.builds[model].append(build["build_id"])
        return self.builds[model][-1]

    def hold(
        self, model: str, build: str | int = -1, duration: str = "30d", at: str | None = None
    ) -> None:
        """Keep a build from collection: by its id, or by its place in `builds[model]`."""
        held = build if isinstance(build, str) else self.builds[model][build]
        self._change("hold", {"model": model, "build": held, "for": duration, "at": self._tick(at)})

    def anchor(self) -> None:
        """Restart the servers now, so that no later erasure has to."""
        if "anchor" in self._stage.abilities.steps:
            self._sign("anchor", {})
        self._anchored = True

    def erase(
        self, subject: str | None = None, tables: Iterable[str] = (), key_set: Json | None = None
    ) -> None:
        """Erase a subject from some tables, or a key set."""
        given = {"subject": subject, "tables": list(tables), "key_set": key_set}
        fields = checked(given, Erasure, "erase")
        self._stamps.check_unnamed([subject, *(key_set or {}).get("keys", ())])
        if key_set is not None:
            fields["key_set"].setdefault("subject_hash", SUBJECT_HASH)
        self._sign("erase", fields)
        self._note_erasure(fields)

    def _note_erasure(self, erasure: Json) -> None:
        """Of the rows that it names itself. What a cascade takes is for a check to expect."""
        key_set = erasure.get("key_set", {"keys": []})
        for name, table in self.store.tables.items():
            if "subject" in erasure and name in erasure["tables"]:
                self.store.erase(name, table.get("subject_id"), [erasure["subject"]])
            elif key_set.get("column") in table.get("columns", ()):
                self.store.erase(name, key_set["column"], key_set["keys"])
            elif key := table.get("erasure_key") or next(iter(table.get("primary_key", [])), None):
                pairs = [each for each in key_set["keys"] if isinstance(each, dict)]
                self.store.erase(
                    name, key, [p["key"] for p in pairs if p["table"] == name and "key" in p]
                )

    def write_claim(self, writer: Caller, into: str, claim: Json, **options: str) -> None:
        """Write directly. The options are `observed_at` and `dedup_key`."""
        fields = {"credential": writer.credential, "into": into, "claim": claim, **options}
        self.canaries.note_public(claim)
        self._change("write-claim", fields)

    def upsert_entity(
        self, writer: Caller, table: str, id: str, name: str, *aliases: str, kind: str = "company"
    ) -> None:
        entity = {"id": id, "kind": kind, "name": name, "aliases": list(aliases)}
        self.canaries.note_public(entity)
        self._change("upsert-entity", {"credential": writer.credential, "table": table, **entity})

    def synthesize(self, writer: Caller, source: str, into: str, endpoint: str) -> None:
        fields = {"source": source, "into": into, "endpoint": endpoint, "model": "scripted"}
        self.canaries.note_copied(source)
        self._change("synthesize", {"credential": writer.credential, **fields})

    def stop_servers(self) -> None:
        self._end_sessions()
        self._servers.stop_listener()

    def _end_sessions(self) -> None:
        for caller in self._callers:
            caller.end_session()

    def _sign(self, step: str, fields: Json) -> None:
        """Take a step that signs the audit chain. The first changes how servers must start."""
        if not self._anchored:
            self.stop_servers()
        self._change(step, fields)
        self._anchored = True

    def _revoke(self, fields: Json) -> None:
        self._change("revoke", fields)
        self._reusable.clear()
        self._end_sessions()  # A stdio server reads the denylist once; a listener stays up.

    def _tick(self, at: str | None) -> str:
        # A second at a time stays far below the six hours at which a landing also folds.
        self._clock = datetime.fromisoformat(at) if at else self._clock + timedelta(seconds=1)
        return at or self.now

    def _issue(
        self,
        credential: Credential,
        principal: str,
        holder: Holder | None = None,
        fresh: bool = False,
    ) -> Caller:
        given = msgspec.to_builtins(credential)
        subject = {"on_behalf_of": f"user://{principal}", "zone": ZONE, **given.get("subject", {})}
        fields = {
            **given,
            **({"holder": holder.thumbprint} if holder else {}),
            "subject": {member: value for member, value in subject.items() if value is not None},
            "grants": [{"actions": ["read"], **grant} for grant in given["grants"]],
            "lifetime_seconds": credential.lifetime_seconds,
        }
        step = "credential" if len(credential.grants) == 1 else "compound-credential"
        self._note_optional(step)
        access = Access(fields["subject"], fields["grants"])
        if fresh:
            return self._enrol(step, fields, access, holder)
        key = msgspec.json.encode(fields)
        if key not in self._reusable:
            with self._stage.failing_once((self, key)):
                self._reusable[key] = self._enrol(step, fields, access, holder)
        return self._reusable[key]

    def _enrol(self, step: str, fields: Json, access: Access, holder: Holder | None) -> Caller:
        token = self._perform(step, fields).get("credential")
        if not isinstance(token, str):
            raise Blocked(f"step `{step}` must answer with `credential` as a string")
        self._stage.host.transcript.conceal(token)
        owner = fields.get("owner", False)
        if not owner:
            self.canaries.enrol(token, access)
        self._callers.append(Caller(self._servers, self._stamps, token, access, holder, owner))
        return self._callers[-1]

    def _change(self, step: str, fields: Json) -> Json:
        if self.read_only:
            raise KitFault(f"world {self.name} is shared; change one from `worlds.own(...)`")
        if step != "declare":
            names = ("table", "tables", "model", "into", "source", "key_set", "claim")
            self._servers.reduction.check_unnamed([fields.get(name) for name in names])
        # Where `anchor` is missing, the kit does without it.
        if step != "anchor" and self._note_optional(step):
            self.optional_steps.add(step)
        return self._perform(step, fields)

    def _note_optional(self, step: str) -> bool:
        if is_optional := not profiles_needing(step):
            self._stage.host.transcript.optional_set_up.add(step)
        return is_optional

    def _perform(self, step: str, fields: Json) -> Json:
        return self._stage.perform(step, self.directory, fields, invented=self._blueprint.invented)


class Worlds:
    """The `worlds` fixture."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._shared: dict[str, World] = {}
        self.seed = stage.seed
        self.aside = stage.aside
        self.failing_once = stage.failing_once
        self.until_run_ends = stage.until_run_ends

    @property
    def profiles(self) -> tuple[str, ...]:
        return self._stage.profiles

    def shared(self, name: str, read: Callable[[], Json] | None = None) -> World:
        """The read-only world in `fixtures/worlds/<name>.yaml`, built at most once in a run."""
        if name not in self._shared:
            with self._stage.failing_once(name):
                world = World(self._stage, name, read() if read else read_world_file(name))
                world.build()
            world.read_only = True
            self._shared[name] = world
        JOURNAL.touch(self._shared[name].directory)
        self._stage.check_met_an_invention |= self._shared[name].is_invented
        self._stage.host.transcript.optional_set_up |= self._shared[name].optional_steps
        return self._shared[name]

    def evolving(self, name: str, read: Callable[[], Json]) -> World:
        """A shared world that its checks may change, since they ask the model what it holds."""
        world = self.shared(name, read)
        world.read_only = False
        return world

    def own(self, name: str | None = None, /, **keys: Any) -> World:
        """A world for this check alone: from a file, from a file's keys given here, or both."""
        data = {**(read_world_file(name) if name else {}), **keys}
        world = World(self._stage, name or "inline", data)
        self._stage.until_check_ends.callback(world.stop_servers)
        self._stage.check_met_an_invention |= world.is_invented
        world.build()
        return world
