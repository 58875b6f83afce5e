"""One build: stage the rows, check them, and publish them as the model's next snapshot."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from contextful_ref.base import disk, layout
from contextful_ref.base.clock import format_instant
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import identifier, literal, lowercase
from contextful_ref.base.types import Column
from contextful_ref.frontier.exclusion import writing
from contextful_ref.ingest.collect import collect
from contextful_ref.ingest.land import adding_table
from contextful_ref.ingest.snapshots import next_id, publish
from contextful_ref.manifest.blocks import Model
from contextful_ref.manifest.project import Project
from contextful_ref.manifest.schema import ENGINE_OWNED, ENGINE_TYPES, Columns, check_column_names
from contextful_ref.models import contracts, graph
from contextful_ref.models.watermarks import watermark
from contextful_ref.read import guard
from contextful_ref.read.as_of_join import View, join_on_availability
from contextful_ref.read.bounds import Bound, Bounds
from contextful_ref.read.engine import UnconfinedEngine
from contextful_ref.read.relation import Relation, Relations, Stored
from contextful_ref.read.syntax import as_subquery
from contextful_ref.store import integrity
from contextful_ref.store.engine import Cursor, one_row, workspace, write_part
from contextful_ref.store.identity import store_identity
from contextful_ref.store.journal import Attempt, record_attempt
from contextful_ref.store.records import Build, Snapshot
from contextful_ref.store.state import Store


def build(project: Project, model: Model, site: str, now: int, bound: Bound | None) -> Snapshot:
    builder = _Builder(project, model, bound)
    store = Store(project.store_root)
    store_identity(store.root)
    directory = store.root / layout.table_directory(model.id)
    with writing(store.root), disk.locked(directory / layout.FOLD_LOCK):
        build_id = next_id(store.state(model.id), now)

        def note(status: str) -> None:
            record_attempt(store.root, model.id, Attempt(build_id, status))

        note("partial")  # which stands if the process dies
        try:
            with workspace() as engine:
                snapshot = builder.run(engine, store, build_id, site, now)
        except (ContextfulError, OSError) as error:
            note("refused" if isinstance(error, Refusal) else "failed")
            raise
        # The build is published, whatever becomes of the tidying.
        with suppress(ContextfulError, OSError):
            note("published")
            collect(store, project.manifest.table(model.id), now)
    return snapshot


class _Builder:
    def __init__(self, project: Project, model: Model, bound: Bound | None) -> None:
        self._model = model
        self._bound = bound
        self._relations = Relations(project)
        self._parser = UnconfinedEngine(project.store_root).connect()
        self._names = {lowercase(name): name for name in (*self._relations.names(), model.id)}
        graph.check_models(project.manifest, self._relations, self._parser.parse, [model])
        statement = self._parser.parse(model.sql)
        self._sources = tuple(graph.inputs_of(statement, project.manifest, self._names))

    def run(self, engine: Cursor, store: Store, build_id: str, site: str, now: int) -> Snapshot:
        model, previous = self._model, store.state(self._model.id)
        builds = (each.build for each in previous.snapshots if each.build and each.build.contract)
        contracts.check_version(model, next(builds, None))
        sql, inputs = self._prepare(engine, model.sql)
        columns = self._stage(engine, sql)
        contracts.check_rows(engine, model, identifier(model.id))
        for test in model.test:
            failing_rows, _ = self._prepare(engine, test.sql)
            (failures,) = one_row(engine, f"SELECT count(*) FROM {failing_rows}")
            # spec: run.model.test-failed, run.publish.staging
            if failures:
                raise Refusal(
                    "ModelTestFailed", f"`{test.name}` of `{model.id}` found {failures} rows"
                )

        stamps = {
            # spec: run.model.injected-columns
            "_ingested_at": literal(format_instant(now)),
            # spec: run.model.injected-columns
            "_run_id": literal(build_id),
            "_row_seq": "row_number() OVER () - 1",
            "_commit_seq": str(previous.commit_seq + 1),
            "_site_id": literal(site),
        }
        stamped = [
            f"CAST({sql} AS {ENGINE_TYPES[name].sql}) AS {name}" for name, sql in stamps.items()
        ]
        rows = f"SELECT *, {', '.join(stamped)} FROM {identifier(model.id)}"
        horizon = self._bound and format_instant(self._bound.last)

        def write(staging: Path) -> Snapshot:
            part = staging / layout.part_name(0)
            return Snapshot(
                table=model.id,
                # spec: run.model.build-id
                snapshot_id=build_id,
                parent=previous.snapshot.snapshot_id if previous.snapshot else None,
                created_at=format_instant(now),
                commit_seq=previous.commit_seq + 1,
                includes_runs=(),
                primary_key=(),
                order_by="_ingested_at",
                row_count=write_part(engine, rows, part),
                part_bytes=part.stat().st_size,
                parts=(integrity.checksummed(staging, part.name),),
                columns=columns + tuple(Column(name, ENGINE_TYPES[name]) for name in stamps),
                build=Build(
                    published=model.publish,
                    horizon=horizon,
                    watermark=watermark(inputs, horizon),
                    inputs=self._sources,
                    contract=model.contract,
                    unique_key=model.unique_key,
                ),
            )

        with adding_table(store, model.id):
            return publish(store, model.id, build_id, write)

    def _prepare(self, engine: Cursor, sql: str) -> tuple[str, list[Stored]]:
        """Register what a statement reads, and return it as a subquery, with its inputs."""
        statement = self._parser.parse(sql)
        names = guard.admit(statement, lambda name: self._names.get(lowercase(name)))
        stored = [self._stored(name) for name in names if name != self._model.id]
        relations = [self._compose(each) for each in stored]
        text, views = statement.text, list[View]()
        if statement.as_of_joins:
            text, views = join_on_availability(
                statement,
                relations,
                lambda each: self._compose(each.stored, True),
                {},
                self._parser,
            )
        registered: list[Relation | View] = [*relations, *views]
        for view in registered:
            engine.execute(f"CREATE OR REPLACE TEMP VIEW {identifier(view.name)} AS {view.sql}")
        return as_subquery(text), stored

    def _stage(self, engine: Cursor, subquery: str) -> Columns:
        described = engine.execute(f"FROM {subquery} LIMIT 0").description
        found = {name: kind for name, kind, *_ in described if name not in ENGINE_OWNED}
        check_column_names(found)
        columns = contracts.built_columns(self._model, found)
        cells = (
            f"CAST({identifier(c.name)} AS {c.type.sql}) AS {identifier(c.name)}" for c in columns
        )
        staged = identifier(self._model.id)
        engine.execute(f"CREATE TEMP TABLE {staged} AS SELECT {', '.join(cells)} FROM {subquery}")
        return columns

    def _stored(self, name: str) -> Stored:
        return self._relations.stored(name, self._bounds(self._relations.stored(name)))

    def _compose(self, stored: Stored, every_vintage: bool = False) -> Relation:
        return self._relations.compose(stored, None, self._bounds(stored), every_vintage)

    def _bounds(self, stored: Stored) -> Bounds:
        # spec: run.model.build-horizon
        bounds = Bounds(available_as_of=self._bound)
        # These two meet a simulated present by their choice of builds and captures.
        if self._bound and (stored.state.is_model or stored.table.snapshot):
            return replace(bounds, horizon=self._bound.last)
        return bounds
