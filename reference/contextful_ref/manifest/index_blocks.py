"""A table's `indexes` and `retrieve` blocks."""

from typing import Annotated, Literal
from urllib.parse import quote

from msgspec import Meta

from contextful_ref.base.declarations import Block


class Retrieve(Block, frozen=True):
    text: tuple[str, ...] | None = None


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


UNICODE = "unicode"
