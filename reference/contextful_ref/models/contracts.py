"""What a build owes its contract, and what a contract owes the one before it."""

from typing import Any

import duckdb

from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import identifier
from contextful_ref.base.types import Column, parse_type
from contextful_ref.ingest.intake.parquet import column_type
from contextful_ref.manifest.blocks import Contract, Model
from contextful_ref.manifest.schema import Columns
from contextful_ref.store.engine import Cursor, one_row
from contextful_ref.store.records import Build


def mismatch(model: Model, problem: str) -> Refusal:
    return Refusal("PipelineContractMismatch", f"`{model.id}` {problem}")


def built_columns(model: Model, found: dict[str, Any]) -> Columns:
    """The columns of a build whose statement yields `found`, from name to engine type."""
    if model.contract is None:
        return tuple(Column(name, column_type(kind, name)) for name, kind in found.items())
    promised = {column.name: parse_type(column.type) for column in model.contract.columns}
    # spec: run.publish.contract-mismatch
    if differing := promised.keys() ^ found.keys():
        raise mismatch(model, f"and its contract differ on the column `{min(differing)}`")
    for name, wanted in promised.items():
        # spec: run.publish.contract-mismatch
        if found[name] != duckdb.sqltype(wanted.sql) and column_type(found[name], name) != wanted:
            raise mismatch(model, f"gives `{name}` as {found[name]}, not {wanted.described}")
    return tuple(Column(name, kind) for name, kind in promised.items())


def check_rows(engine: Cursor, model: Model, staged: str) -> None:
    required = [c.name for c in model.contract.columns if not c.nullable] if model.contract else []
    # spec: run.model.unique-key
    for name in (*required, *model.unique_key):
        if one_row(engine, f"SELECT count(*) > count({identifier(name)}) FROM {staged}")[0]:
            raise mismatch(model, f"has a null in `{name}`")
    if model.unique_key:
        key = ", ".join(map(identifier, model.unique_key))
        # spec: run.model.unique-key
        if one_row(engine, f"SELECT count(*) > count(DISTINCT ({key})) FROM {staged}")[0]:
            raise mismatch(model, f"repeats a value of its unique key, {key}")


def check_version(model: Model, previous: Build | None) -> None:
    if model.contract is None or previous is None or previous.contract is None:
        return
    new, old = model.contract, previous.contract
    before = {c.name: (parse_type(c.type), c.nullable) for c in old.columns}
    after = {c.name: (parse_type(c.type), c.nullable) for c in new.columns}
    breaks = (
        model.unique_key != previous.unique_key
        or any(name not in after or after[name][0] != kind for name, (kind, _) in before.items())
        or any(after[name][1] and not nullable for name, (_, nullable) in before.items())
        or any(not nullable for name, (_, nullable) in after.items() if name not in before)
    )
    # spec: run.model.contract-major
    if breaks and _version(new)[0] <= _version(old)[0]:
        raise mismatch(model, f"breaks contract {old.version}; raise the major version")
    # spec: run.model.contract-minor
    if before != after and _version(new)[:2] <= _version(old)[:2]:
        raise mismatch(model, f"extends contract {old.version}; raise the minor version")


def _version(contract: Contract) -> list[int]:
    return [int(number) for number in contract.version.split(".")]
