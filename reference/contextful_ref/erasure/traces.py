"""The places outside a table's committed parts where an erased value may still be quoted."""

import json
import os
import shutil
from collections.abc import Collection
from pathlib import Path

from contextful_ref.audit.files import AuditFiles
from contextful_ref.audit.queries import stored_queries
from contextful_ref.base import layout
from contextful_ref.base.quoting import identifier, literal
from contextful_ref.erasure.erasure_set import ErasureSet
from contextful_ref.erasure.selectors import Selection
from contextful_ref.frontier.publication import staged_path
from contextful_ref.ingest.collect import sweep_uncommitted
from contextful_ref.manifest.schema import ENGINE_OWNED
from contextful_ref.store.engine import one_row, write_part
from contextful_ref.store.rows import scan_sql
from contextful_ref.store.state import Store

# A shorter value is inside too many texts by chance, so it counts only as the whole of one.
_SHORTEST_SUBSTRING = 4
# Past this many values, comparing each with every text would take too long. All texts then go.
_MOST_VALUES_COMPARED = 100_000
_LEDGER_TEXTS = ("request_id", "vendor_request_id", "url_host")


def sweep_leftovers(store: Store, project: Path) -> None:
    """Delete what killed processes left, even of tables in which nothing was ever committed."""
    for spill in project.glob(f".contextful/{layout.SPILL}*"):
        shutil.rmtree(spill)
    tables = store.root / "tables"
    for directory, children, _ in os.walk(tables):
        name = Path(directory).relative_to(tables).as_posix()
        if not layout.is_table_name(name) and name != ".":
            children.clear()
        elif any(Path(directory, each).is_dir() for each in (layout.RUNS, layout.SNAPSHOTS)):
            sweep_uncommitted(store, name)


class ErasedValues:
    """The keys that were asked for, and the text cells that only erased rows of a table hold."""

    def __init__(self, erasure: ErasureSet, selection: Selection) -> None:
        self._erasure = erasure
        self._engine = erasure.engine
        keys = {cell for match in selection.matches for key in match.keys for cell in key}
        selects = [f"SELECT unnest({_list_sql(keys)})", *map(self._cells, erasure.counts())]
        self._engine.execute(
            "CREATE TEMP TABLE erased_values AS SELECT DISTINCT lower(value) AS value "
            f"FROM ({' UNION ALL '.join(f'({each})' for each in selects)}) AS cells (value) "
            "WHERE value <> ''"
        )
        (count,) = one_row(self._engine, "SELECT count(*) FROM erased_values")
        self._too_many = count > _MOST_VALUES_COMPARED

    def stage_ledgers(self, table: str) -> None:
        """Blank the cells of a table's request ledger that quote an erased value."""
        root, state = self._erasure.store.root, self._erasure.store.state(table)
        quoting = {name: self._quotes_erased(name) for name in _LEDGER_TEXTS}
        blanked = ", ".join(
            f"CASE WHEN NOT {found} THEN {name} END AS {name}" for name, found in quoting.items()
        )
        for path in {path for each in (*state.runs, *state.snapshots) for path in each.ledgers}:
            scan = scan_sql(root, [path])
            count = f"SELECT count(*) FROM {scan} WHERE {' OR '.join(quoting.values())}"
            if one_row(self._engine, count)[0]:
                select = f"SELECT * REPLACE ({blanked}) FROM {scan}"
                write_part(self._engine, select, staged_path(root, path))

    def queries_to_keep(self, audit: AuditFiles, affected: Collection[str]) -> list[str]:
        """The digests of the logged statements that can stay.

        One over an affected table may hint at a value without quoting it, so none of those do.
        """
        texts = {
            digest: query.text
            for digest, query in stored_queries(audit).items()
            if set(query.tables).isdisjoint(affected)
        }
        if self._too_many or not texts:
            return []
        # In a string literal, a quote is doubled.
        quoting = self._quotes_erased("replace(text, '''''', '''')")
        listed = f"SELECT unnest({_list_sql(texts)}) AS digest, "
        listed += f"unnest({_list_sql(texts.values())}) AS text"
        clean = self._engine.execute(f"SELECT digest FROM ({listed}) WHERE NOT {quoting}")
        return [digest for (digest,) in clean.fetchall()]

    def _cells(self, table: str) -> str:
        columns = self._erasure.store.state(table).columns
        texts = [c.name for c in columns if c.type.kind == "utf8" and c.name not in ENGINE_OWNED]
        cells = f"SELECT unnest([{', '.join(map(identifier, texts))}]::VARCHAR[])"
        rows, is_erased = self._erasure.every_version(table), self._erasure.includes(table)
        return (
            f"{cells} FROM {rows} WHERE {is_erased} "
            f"EXCEPT {cells} FROM {rows} WHERE NOT {is_erased}"
        )

    def _quotes_erased(self, text: str) -> str:
        whole = f"coalesce(lower({text}) IN (FROM erased_values), false)"
        if self._too_many:
            return whole
        inside = f"length(value) >= {_SHORTEST_SUBSTRING} AND contains(lower({text}), value)"
        return f"({whole} OR EXISTS (FROM erased_values WHERE {inside}))"


def _list_sql(texts: Collection[str]) -> str:
    return f"from_json({literal(json.dumps([*texts], ensure_ascii=False))}, '[\"VARCHAR\"]')"
