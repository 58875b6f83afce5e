"""The blocks of a manifest, under the key names that the file uses."""

from typing import Annotated, Literal
from urllib.parse import quote

from msgspec import Meta, Struct, field

from contextful_ref.base.clock import parse_instant
from contextful_ref.base.declarations import Block, Positive
from contextful_ref.base.types import ColumnType, parse_type
from contextful_ref.policy.declarations import Policy, Principal, ProjectZone

HASHING = "hashing"  # the embedder that needs no declaration
UNICODE = "unicode"  # the default tokenizer


# The parts of a `[[pipeline.tables]]` block, then the block itself.


class ValidTime(Block, frozen=True):
    from_: str = field(name="from")
    to: str | None = None


class Lag(Block, frozen=True):
    class_column: str
    classes: dict[str, str]


class Adjustment(Block, frozen=True):
    table: str
    factor_column: str
    adjust_columns: tuple[str, ...]


class AvailableTime(Block, frozen=True):
    column: str
    zone: str = "UTC"
    lag: Lag | None = None
    live_since: str | None = None
    adjustment: Adjustment | None = None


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


class Index(Block, frozen=True, omit_defaults=True):
    kind: Literal["vector", "fulltext"]
    column: str
    id_column: str | None = None
    model: str | None = None
    dim: Annotated[int, Meta(gt=0)] | None = None
    metric: Literal["cosine"] | None = None
    m: Annotated[int, Meta(ge=2, le=1024)] | None = None
    ef_construction: Annotated[int, Meta(le=100_000)] | None = None
    storage: Literal["f16", "f32"] | None = None
    tokenizer: Literal["unicode", "cjk"] | None = None

    @property
    def links(self) -> int:
        return self.m or 16

    @property
    def breadth(self) -> int:
        return max(200, self.links) if self.ef_construction is None else self.ef_construction

    @property
    def directory(self) -> str:
        """Where its files lie within a snapshot."""
        if self.kind == "vector":
            return f"indexes/{quote(f'vec-{self.column}-{self.model}', safe='')}/zone=all"
        return f"indexes/{quote(f'fts-{self.column}-{self.tokenizer or UNICODE}', safe='')}"


class Retrieve(Block, frozen=True):
    text: tuple[str, ...] | None = None


class Embed(Block, frozen=True):
    """The columns of a table that are embedded as they land."""

    text: Annotated[tuple[str, ...], Meta(min_length=1)]
    with_: str = field(default=HASHING, name="with")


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


# `[[table]]`, which gives a table a memory shape, and `[relation]`.


class MemoryTable(Block, frozen=True):
    name: str
    shape: str
    columns: tuple[str, ...]
    decay_half_life: str | None = None
    labels: str | None = None
    # spec: read.declare.gleanings-range, read.declare.gleanings-default
    gleanings: Literal[0, 1] = 0
    content_hash_column: str | None = None
    available_time: AvailableTime | None = None


class RelationType(Block, frozen=True):
    name: str
    direction: Literal["directed", "undirected"] = "directed"
    cardinality: Literal["one", "many"] = "many"
    walkable: bool = True
    parent: bool = False
    """Whether an edge of this type leads from a place to the one that encloses it."""


class RelationBlock(Block, frozen=True):
    declared: tuple[str | RelationType, ...] = ()


# `[[model]]`: a table that is built from SQL.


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


# `[inference]`, `[[embedder]]` and `[[reranker]]`.


class Inference(Block, frozen=True):
    endpoint: str | None = None
    requests_per_minute: Positive | None = None


class Checkpoint(Block, frozen=True):
    build: str
    model: str
    trained_through: str

    @property
    def column(self) -> str:
        """Where a table keeps the vectors that this checkpoint of its embedder made."""
        return f"embedding@{self.build}"


class NamedModel(Block, frozen=True):
    """An embedder or a reranker."""

    name: str
    model: str
    remote: bool = False
    checkpoints: tuple[Checkpoint, ...] = ()

    def checkpoint_before(self, horizon: int) -> Checkpoint | None:
        dated = {parse_instant(each.trained_through): each for each in self.checkpoints}
        # spec: read.horizon.embedder-route
        earlier = [instant for instant in dated if instant < horizon]
        return dated[max(earlier)] if earlier else None


# The remaining blocks, and the manifest that holds them all.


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

    def shape_of(self, name: str) -> str | None:
        return self.memory[name].shape if name in self.memory else None

    def table(self, name: str) -> Table:
        """The declaration of `name`; an undeclared table is an unkeyed one."""
        # spec: store.declare.table-block
        return self.tables.get(name) or Table(name=name)
