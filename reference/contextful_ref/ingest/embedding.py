"""Gives the rows of a table that declares `embed` their vectors, as they land."""

import math
from dataclasses import replace

import msgspec

from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.quoting import literal, lowercase
from contextful_ref.base.types import UTF8, Column, parse_type
from contextful_ref.inference.embedders import embed
from contextful_ref.ingest.intake.batch import Batch, Field
from contextful_ref.ingest.intake.values import Conversion
from contextful_ref.manifest.blocks import Table
from contextful_ref.manifest.project import Project

_ROWS_AT_A_TIME = 512


def with_vectors(project: Project, table: Table, batch: Batch) -> Batch:
    if table.embed is None or not batch.row_count:
        return batch
    embedder = project.manifest.embedders[table.embed.with_]
    models = {"embedding": embedder.model} | {c.column: c.model for c in embedder.checkpoints}
    if given := {*models, "embedding_model"} & set(map(lowercase, batch.names)):
        raise ContextfulError(f"`{table.name}` embeds its own rows; leave `{min(given)}` out")
    cells = {each.column.name: each.conversion.value for each in batch.fields}
    texts = [f"CAST({cells[name]} AS VARCHAR)" for name in table.embed.text if name in cells]
    if not texts:
        raise ContextfulError(f"the file has no `{'`, `'.join(table.embed.text)}` to embed")
    text = f"concat_ws(' ', {', '.join(texts)})"

    fields = []
    for number, (name, model) in enumerate(models.items()):
        source, size = f"vector{number}", 0
        # Kept as text, since updating a list would move its row, and so change `_row_seq`.
        batch.engine.execute(f"ALTER TABLE staged ADD COLUMN {source} VARCHAR")
        for start in range(0, batch.row_count, _ROWS_AT_A_TIME):
            page = f"rowid >= {start} AND rowid < {start + _ROWS_AT_A_TIME}"
            sql = f"SELECT rowid, {text} FROM staged WHERE {page} AND trim({text}) <> ''"
            if rows := batch.engine.execute(sql).fetchall():
                # spec: read.embed.learned-embedder
                vectors = embed(project, embedder, model, [each for _, each in rows])
                _store(batch, source, [place for place, _ in rows], vectors.tolist())
                size = vectors.shape[1]
        if size:
            column = Column(name, parse_type(f"float32[{size}]"))
            fields.append(Field(column, source, Conversion(source)))
    # spec: read.embed.model-identifier
    named = Conversion(f"CASE WHEN vector0 NOTNULL THEN {literal(embedder.model)} END")
    fields.append(Field(Column("embedding_model", UTF8), "vector0", named))
    return replace(batch, fields=[*batch.fields, *fields])


def _store(batch: Batch, source: str, places: list[int], vectors: list[list[float]]) -> None:
    lines = (
        b"%d:%b" % (place, msgspec.json.encode(vector))
        for place, vector in zip(places, vectors, strict=True)
        if not math.isnan(vector[0])
    )
    batch.engine.execute(
        f"UPDATE staged SET {source} = line[2] "
        "FROM (SELECT string_split(unnest(string_split($1, ';')), ':') AS line) "
        "WHERE rowid = TRY_CAST(line[1] AS BIGINT)",
        [b";".join(lines).decode()],
    )
