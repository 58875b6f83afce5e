"""The `[[model]]` block."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from contextful_ref.base.clock import parse_duration
from contextful_ref.base.declarations import Block, convert, malformed
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.layout import check_table_name
from contextful_ref.base.types import parse_type


class ContractColumn(Block, frozen=True):
    name: str
    type: str
    nullable: bool = True


class Contract(Block, frozen=True):
    version: Annotated[str, Meta(pattern=r"^[0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,9}$")]
    columns: Annotated[tuple[ContractColumn, ...], Meta(min_length=1)]


class Freshness(Block, frozen=True):
    max_lag: str | None = None


class ModelTest(Block, frozen=True):
    name: str
    sql: str


class Model(Block, frozen=True):
    id: str
    sql: str = ""
    sql_file: str | None = None
    materialized: Literal["table"] = "table"
    unique_key: tuple[str, ...] = ()
    publish: bool = True
    contract: Contract | None = None
    freshness: Freshness = Freshness()
    test: tuple[ModelTest, ...] = ()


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
        _check_details(model)
        if model.sql_file is not None:
            return replace(model, sql=(folder / model.sql_file).read_text(encoding="utf-8-sig"))
    except (ContextfulError, OSError, ValueError) as error:
        raise malformed(place, error) from None
    return model


def _check_details(model: Model) -> None:
    if len({test.name for test in model.test}) < len(model.test):
        raise ContextfulError("two tests have one name")
    if model.freshness.max_lag is not None and not parse_duration(model.freshness.max_lag):
        raise ContextfulError("`max_lag` must be positive")
    if model.contract is not None:
        types = {column.name: parse_type(column.type) for column in model.contract.columns}
        if len(types) < len(model.contract.columns):
            raise ContextfulError("the contract lists a column twice")
        if strangers := set(model.unique_key) - types.keys():
            raise ContextfulError(f"`unique_key` names `{min(strangers)}`, not in the contract")
