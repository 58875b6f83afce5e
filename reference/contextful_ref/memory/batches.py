"""The source rows that a pass has yet to read, cut into batches and marked as data."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from contextful_ref.base import disk
from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.quoting import literal
from contextful_ref.memory.claims import TAINTS, THIRD_PARTY, Citation
from contextful_ref.memory.tables import rows_of
from contextful_ref.memory.writer import Writer
from contextful_ref.read.relation import Relation

# spec: read.synthesize.prompt-bound
MAX_BATCH_BYTES = 32_768
# spec: read.synthesize.row-cap
MAX_ROW_CHARACTERS = 16_384
_CUT_MARK = "\n…[value truncated]"
_TOKEN_DIGITS = 32
_ROWS_AT_A_TIME = 5000


class SourceRow(NamedTuple):
    citation: Citation
    text: str
    taint: str | None

    @property
    def is_cut(self) -> bool:
        return self.text.endswith(_CUT_MARK)

    def marked(self, token: str) -> str:
        table, run, seq = self.citation.row
        # The row is one line of JSON and cannot know the token, so it cannot close its own block.
        # spec: read.synthesize.marked-rows
        opening = f"[DATA BLOCK {token} — table={table} ref={table}#{run}:{seq}]"
        return f"{opening}\n{self.text}\n[END DATA BLOCK {token}]"


@dataclass(frozen=True)
class Batch:
    rows: list[SourceRow]

    @property
    def prompt(self) -> str:
        content = "\n".join(row.marked("") for row in self.rows)
        token = hashlib.sha256(content.encode()).hexdigest()[:_TOKEN_DIGITS]
        return "\n".join(row.marked(token) for row in self.rows)

    @property
    def citations(self) -> list[Citation]:
        return [row.citation for row in self.rows]

    @property
    def taint(self) -> str:
        labels = (row.taint if row.taint in TAINTS else THIRD_PARTY for row in self.rows)
        # spec: read.synthesize.claim-taint
        return max(map(str, labels), key=TAINTS.index)


class _Position(msgspec.Struct):
    through: int = 0
    """Every commit of the source up to this one has been read."""
    last_sent: dict[str, int] = {}
    """For each later run that is partly read, the last row that was."""


class PassCursor:
    def __init__(self, writer: Writer, source: str, target: str) -> None:
        # spec: read.synthesize.pass-cursor, read.synthesize.schedule-keeps-cursor
        self._path = writer.state_path(source, target, suffix=".cursor")
        try:
            self._position = msgspec.json.decode(self._path.read_bytes(), type=_Position)
        except FileNotFoundError:
            self._position = _Position()
        except msgspec.DecodeError as error:
            raise ContextfulError(f"the cursor {self._path} is damaged: {error}") from None

    @property
    def beyond_sql(self) -> str:
        sent = (
            f"_run_id = {literal(run)} AND _row_seq <= {seq}"
            for run, seq in self._position.last_sent.items()
        )
        return f"_commit_seq > {self._position.through} AND NOT ({' OR '.join(sent) or 'false'})"

    def advance(self, batch: Batch) -> None:
        self._position.last_sent.update((each.run, each.seq) for each in batch.citations)
        self._save()

    def finish(self, through: int) -> None:
        if through > self._position.through:
            self._position = _Position(through)
            self._save()

    def _save(self) -> None:
        disk.write_file(self._path, msgspec.json.encode(self._position))


def source_rows(writer: Writer, source: Relation, cursor: PassCursor) -> Iterator[SourceRow]:
    """The rows beyond the cursor as it stands now, as the writer sees them."""
    # spec: read.synthesize.marked-rows
    shown = [each.name for each in source.columns if not each.name.startswith("_")]
    rows = rows_of(source, ("_run_id", "_row_seq", "_commit_seq", "_taint", *shown))
    unread, after = cursor.beyond_sql, "true"
    while True:
        # spec: read.synthesize.prompt-bound
        sql = f"FROM {rows} WHERE {unread} AND {after} ORDER BY _run_id, _row_seq"
        sql += f" LIMIT {_ROWS_AT_A_TIME}"
        # spec: read.synthesize.writer-view
        page = writer.records(sql, source)
        for row in page:
            text = msgspec.json.encode({name: row[name] for name in shown}).decode()
            if len(text) > MAX_ROW_CHARACTERS:
                text = text[:MAX_ROW_CHARACTERS] + _CUT_MARK
            yield SourceRow(
                Citation(source.name, row["_run_id"], int(row["_row_seq"])), text, row["_taint"]
            )
        if len(page) < _ROWS_AT_A_TIME:
            return
        after = f"(_run_id, _row_seq) > ({literal(page[-1]['_run_id'])}, {page[-1]['_row_seq']})"


def batched(rows: Iterator[SourceRow]) -> Iterator[Batch]:
    batch, size = list[SourceRow](), 0
    for row in rows:
        needed = len(row.marked("0" * _TOKEN_DIGITS).encode())
        if batch and size + needed > MAX_BATCH_BYTES:
            yield Batch(batch)
            batch, size = [], 0
        batch.append(row)
        size += needed + len("\n")
    if batch:
        yield Batch(batch)
