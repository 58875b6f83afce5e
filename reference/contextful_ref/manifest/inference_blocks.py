"""The blocks that name models: `[inference]`, `[[embedder]]`, `[[reranker]]` and `embed`."""

from collections.abc import Iterable
from typing import Annotated, Any

from msgspec import Meta, field

from contextful_ref.base.clock import parse_instant
from contextful_ref.base.declarations import Block, Positive, convert, malformed
from contextful_ref.base.errors import ContextfulError

HASHING = "hashing"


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


class Embed(Block, frozen=True):
    """The columns of a table that are embedded as they land."""

    text: Annotated[tuple[str, ...], Meta(min_length=1)]
    with_: str = field(default=HASHING, name="with")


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
