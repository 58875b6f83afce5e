"""Reads each kind of block, and checks what it must satisfy beyond its shape."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from contextful_ref.base.clock import parse_duration, parse_instant
from contextful_ref.base.declarations import convert, malformed
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.layout import check_table_name
from contextful_ref.base.types import TIMESTAMP, parse_type
from contextful_ref.manifest import index_rules
from contextful_ref.manifest.blocks import (
    HASHING,
    Job,
    Manifest,
    Model,
    NamedModel,
    Table,
    Template,
    TemplateBlock,
)
from contextful_ref.manifest.policy_rules import check_declared
from contextful_ref.manifest.schema import check_column_roles
from contextful_ref.policy.declarations import Principal
from contextful_ref.policy.zones import check_allow_set

POSTURES = ("per_request", "session")
# spec: read.guard.template-declaration
PARAMETER_TYPES = ("boolean", "float", "integer", "string", "timestamp")
RESERVED_PARAMETERS = ("as_of", "available_as_of", "pin", "valid_as_of", "zone")
JOB_KINDS = (
    "build", "fold", "plan", "rebuild-catalog", "store-driven", "sweep", "sync-push",
    "synthesize", "validate",
)  # fmt: skip
_COMMAND_KEYS = {"args", "argv", "cmd", "command", "exec"}


def read_table(block: dict[str, Any], place: str) -> Table:
    table = convert(block, Table, place)
    try:
        check_table_name(table.name)
        parse_duration(table.retain_runs)
        if table.result_cache is not None:
            parse_duration(table.result_cache)
        _check_clocks(table)
        index_rules.check_declared(table)
        _check_row_retention(table)
        check_column_roles(table, table.column_types())
        check_declared(table)
        guarded = set(map(str.lower, table.policy.columns))
        if table.embed and not guarded.isdisjoint(map(str.lower, table.embed.text)):
            raise ContextfulError("`embed` names a column with a policy; its vector would tell it")
        if table.referenced_by and table.erasure_column is None:
            raise ContextfulError("`referenced_by` needs `erasure_key`, or a key of one column")
    except Refusal as refusal:
        raise Refusal(refusal.identifier, f"{place}: {refusal.detail}") from None
    except ContextfulError as error:
        raise malformed(place, error) from None
    return table


def _check_clocks(table: Table) -> None:
    available = table.available_time
    if available is None:
        return
    # spec: store.available-time.vintage-validation
    if table.is_vintage and table.content_hash_column is None:
        raise Refusal("StoreVintageHashUndeclared", "a vintage table needs `content_hash_column`")
    # spec: store.available-time.vintage-validation
    if table.is_vintage and table.retain_rows is not None:
        raise Refusal("StoreVintageRetainRows", "a vintage table keeps every release for good")
    if available.column in table.primary_key:
        raise ContextfulError(f"`{available.column}` tells releases apart; drop it from the key")
    if available.live_since is not None:
        parse_instant(available.live_since)
    if (available.lag or available.adjustment) and table.valid_time is None:
        raise ContextfulError("`lag` and `adjustment` need the table to declare `valid_time`")
    for delay in available.lag.classes.values() if available.lag else ():
        parse_duration(delay)


def check_adjustments(tables: dict[str, Table], place: str) -> None:
    for table in tables.values():
        if adjustment := table.available_time and table.available_time.adjustment:
            factors = tables.get(adjustment.table)
            if not (factors and factors.valid_time and factors.available_time):
                raise malformed(
                    place,
                    f"`{table.name}` is adjusted by `{adjustment.table}`, which must be declared "
                    "with `valid_time` and `available_time`",
                )


def check_embedder(table: Table, embedders: dict[str, NamedModel], place: str) -> None:
    if table.embed is None:
        return
    if table.embed.with_ not in embedders:
        raise malformed(place, f"no embedder is `{table.embed.with_}`")
    model = embedders[table.embed.with_].model
    if any(index.column == "embedding" and index.model != model for index in table.indexes):
        raise malformed(place, f"the index's `model` must be `{model}`")


def _check_row_retention(table: Table) -> None:
    if table.retain_rows is None:
        return
    column, age = table.retain_rows.column, table.retain_rows.age
    if not re.fullmatch(r"0*[1-9][0-9]{0,5}d", age):
        raise ContextfulError(f"retain_rows.age is 1 to 999999 days, such as 30d, not `{age}`")
    # spec: store.declare.retain-rows
    if column != "_ingested_at" and table.column_types().get(column) != TIMESTAMP:
        raise Refusal(
            "StoreRetentionColumnInvalid",
            f"`{column}` is neither `_ingested_at` nor declared a timestamp in `columns`",
        )


def read_principal(block: dict[str, Any], place: str) -> Principal:
    principal = convert(block, Principal, place)
    check_allow_set(principal.zone.allow)
    return principal


def read_template(block: dict[str, Any], place: str) -> Template:
    # spec: read.guard.template-declaration
    template = convert(block, TemplateBlock, place)
    parameters: dict[str, str] = {}
    for parameter in template.parameters:
        name, _, kind = (piece.strip() for piece in parameter.partition(":"))
        # spec: read.guard.template-declaration
        if not name.isidentifier() or kind not in PARAMETER_TYPES:
            types = ", ".join(PARAMETER_TYPES)
            raise malformed(place, f"`{parameter}` is not name:type with a type among {types}")
        # spec: read.guard.template-reserved-parameter, read.guard.available-reserved-parameter
        if name in RESERVED_PARAMETERS:
            raise malformed(place, f"`{name}` is an argument of every tool, so not a parameter")
        if name.lower() in map(str.lower, parameters):
            raise malformed(place, f"parameter `{name}` is declared twice")
        parameters[name] = kind
    return Template(template.id, template.sql, tuple(parameters.items()), template.max_rows)


def read_job(block: dict[str, Any], place: str) -> Job:
    if block.get("kind") not in JOB_KINDS or _COMMAND_KEYS & block.keys():
        raise Refusal(
            "JobKindUnknown",
            f"{place}: a job runs no command; its kinds are {', '.join(JOB_KINDS)}",
        )
    return convert(block, Job, place)


def tables_never_folded(manifest: Manifest) -> list[str]:
    """The keyed tables that no scheduled fold job covers."""
    folds = [job for job in manifest.jobs if job.kind == "fold"]
    for job in folds:
        if job.target is not None and job.target not in manifest.tables:
            raise Refusal("JobTargetUnbound", f"job `{job.name}` folds undeclared `{job.target}`")
    # A job with no target folds every table.
    targets = {job.target for job in folds if job.enabled and job.schedule}
    keyed = [name for name, table in manifest.tables.items() if table.primary_key]
    # spec: store.declare.fold-job
    return [name for name in keyed if not targets & {name, None}]


def read_models(
    blocks: Iterable[tuple[dict[str, Any], str]], folder: Path, tables: Collection[str]
) -> dict[str, Model]:
    models: dict[str, Model] = {}
    for block, place in blocks:
        model = _read_model(block, place, folder)
        # spec: run.model.model-id
        if model.id.lower() in map(str.lower, (*tables, *models)):
            raise name_collision(model.id)
        models[model.id] = model
    return models


def name_collision(name: str) -> Refusal:
    return Refusal("PipelineTableNameCollision", f"`{name}` names a model and another table")


def _read_model(block: dict[str, Any], place: str, folder: Path) -> Model:
    model = convert(block, Model, place)
    check_table_name(model.id)
    # spec: run.model.sql
    if ("sql" in block) == ("sql_file" in block):
        raise malformed(place, "a model has exactly one of `sql` and `sql_file`")
    # spec: run.model.contract-required
    if model.publish and model.contract is None:
        raise Refusal("ModelContractUndeclared", f"{place}: add a contract, or `publish = false`")
    try:
        _check_model_parts(model)
        if model.sql_file is not None:
            return replace(model, sql=(folder / model.sql_file).read_text(encoding="utf-8-sig"))
    except (ContextfulError, OSError, ValueError) as error:
        raise malformed(place, error) from None
    return model


def _check_model_parts(model: Model) -> None:
    if len({test.name for test in model.test}) < len(model.test):
        raise ContextfulError("two tests have one name")
    if model.freshness.max_lag is not None and not parse_duration(model.freshness.max_lag):
        raise ContextfulError("`max_lag` must be positive")
    if model.contract is not None:
        types = {column.name: parse_type(column.type) for column in model.contract.columns}
        if len(types) < len(model.contract.columns):
            raise ContextfulError("the contract lists a column twice")
        if unknown := set(model.unique_key) - types.keys():
            raise ContextfulError(f"`unique_key` names `{min(unknown)}`, not in the contract")


def read_named_models(blocks: Iterable[tuple[dict[str, Any], str]]) -> dict[str, NamedModel]:
    found: dict[str, NamedModel] = {}
    for block, place in blocks:
        declared = convert(block, NamedModel, place)
        if declared.name in (HASHING, *found):
            raise malformed(place, "the name is taken")
        try:
            for checkpoint in declared.checkpoints:
                parse_instant(checkpoint.trained_through)
        except ContextfulError as error:
            raise malformed(place, error) from None
        found[declared.name] = declared
    return found
