"""The blocks of a manifest, under the key names that the file uses."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from contextful_ref.base.declarations import Block, Positive
from contextful_ref.base.types import ColumnType, parse_type
from contextful_ref.manifest.index_blocks import Index, Retrieve
from contextful_ref.manifest.inference_blocks import Embed, Inference, NamedModel
from contextful_ref.manifest.memory_blocks import MemoryTable, RelationType
from contextful_ref.manifest.model_blocks import Model
from contextful_ref.manifest.time_blocks import AvailableTime, ValidTime
from contextful_ref.policy.declarations import Policy, Principal, ProjectZone


class RetainRows(Block, frozen=True):
    column: str
    age: str


class Corpus(Block, frozen=True):
    """The columns that describe each captured document."""

    url: str
    captured_at: str
    digest: str
    source: str
    leak_score: str | None = None


class Referrer(Block, frozen=True):
    """A column that holds another table's erasure keys."""

    table: str
    column: str


class Table(Block, frozen=True):
    name: str
    primary_key: tuple[str, ...] = ()
    # spec: store.declare.order-by-default
    order_by: str = "_ingested_at"
    write_mode: Literal["append", "replace"] = "append"
    columns: dict[str, str] = {}
    # spec: store.index.partitioning
    partition_by: tuple[str, ...] = ()
    cluster_by: tuple[str, ...] = ()
    bloom_filter: tuple[str, ...] = ()
    # spec: store.fold.retention
    retain_runs: str = "7d"
    retain_rows: RetainRows | None = None
    # spec: store.fold.triggers
    fold_max_unfolded_runs: Positive = 50
    fold_max_unfolded_bytes: Positive | None = None
    valid_time: ValidTime | None = None
    available_time: AvailableTime | None = None
    content_hash_column: str | None = None
    snapshot: Corpus | None = None
    indexes: tuple[Index, ...] = ()
    retrieve: Retrieve = Retrieve()
    embed: Embed | None = None
    result_cache: str | None = None
    private: bool = False
    agent_description: str | None = None
    agent_hint: str | None = None
    column_hints: dict[str, str] = {}
    example_queries: tuple[str, ...] = ()
    class_: str | None = field(default=None, name="class")
    policy: Policy = Policy()
    subject_id: str | None = None
    erasure_key: str | None = None
    referenced_by: tuple[Referrer, ...] = ()
    on_erase: Literal["survive"] | None = None

    @property
    def erasure_column(self) -> str | None:
        return self.erasure_key or (self.primary_key[0] if len(self.primary_key) == 1 else None)

    @property
    def is_vintage(self) -> bool:
        return bool(self.primary_key and self.available_time)

    def column_types(self) -> dict[str, ColumnType]:
        return {name: parse_type(spelling) for name, spelling in self.columns.items()}


class TemplateBlock(Block, frozen=True):
    id: Annotated[str, Meta(min_length=1)]
    sql: str
    parameters: tuple[str, ...] = ()
    max_rows: Positive | None = None


class Template(Struct, frozen=True):
    """A template block with each `name:type` parameter taken apart."""

    id: str
    sql: str
    parameters: tuple[tuple[str, str], ...] = ()
    max_rows: int | None = None


class Job(Block, frozen=True):
    name: str
    kind: str
    schedule: str | None = None
    target: str | None = None
    after: str | None = None
    enabled: bool = True
    source: str | None = None
    endpoint: str | None = None
    model: str | None = None
    read_individual: bool = False


class Lexicon(Struct, frozen=True, omit_defaults=True):
    """The part of `[lexicon]` that callers may see; its other keys stay in the file."""

    # spec: read.register.lexicon-surface
    numeric_identifiers: dict[str, str] = {}
    badges: dict[str, str] = {}


class ProjectBlock(Block, frozen=True):
    name: str | None = None
    zone: ProjectZone = ProjectZone()


class Pipeline(Struct, frozen=True):
    id: str
    tables: tuple[str, ...]
    content_hash: str


class Manifest(Struct, frozen=True, kw_only=True):
    tables: dict[str, Table] = {}
    templates: list[Template] = []
    pipelines: list[Pipeline] = []
    jobs: list[Job] = []
    models: dict[str, Model] = {}
    memory: dict[str, MemoryTable] = {}
    relations: dict[str, RelationType] = {}
    inference: Inference = Inference()
    embedders: dict[str, NamedModel] = {}
    rerankers: dict[str, NamedModel] = {}
    site_id: str | None = None
    site_id_env: str | None = None
    lexicon: Lexicon = Lexicon()
    zone: ProjectZone = ProjectZone()
    principals: tuple[Principal, ...] = ()
    authoring_posture: str | None = None

    def table(self, name: str) -> Table:
        """The declaration of `name`; an undeclared table is an unkeyed one."""
        # spec: store.declare.table-block
        return self.tables.get(name) or Table(name=name)
