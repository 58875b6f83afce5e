"""The blocks that name models: `[inference]`, `[[embedder]]`, `[[reranker]]` and `embed`."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from msgspec import Meta, field

from contextful_ref.clock import parse_instant
from contextful_ref.errors import ContextfulError
from contextful_ref.manifest.keys import Block, Positive, convert, malformed

HASHING = "hashing"


class Inference(Block, frozen=True):
    endpoint: str | None = None
    requests_per_minute: Positive | None = None


class Checkpoint(Block, frozen=True):
    build: str
    model: str
    trained_through: str


class Embedder(Block, frozen=True):
    name: str
    model: str
    checkpoints: tuple[Checkpoint, ...] = ()


class Reranker(Embedder, frozen=True):
    remote: bool = False


class Embed(Block, frozen=True):
    """The columns of a table that are embedded as they land."""

    text: Annotated[tuple[str, ...], Meta(min_length=1)]
    with_: str = field(default=HASHING, name="with")


Named = TypeVar("Named", bound=Embedder)


def read_named_models(
    blocks: Iterable[tuple[dict[str, Any], str]], shape: type[Named]
) -> dict[str, Named]:
    found: dict[str, Named] = {}
    for block, place in blocks:
        declared = convert(block, shape, place)
        if declared.name in (HASHING, *found):
            raise malformed(place, "the name is taken")
        try:
            for checkpoint in declared.checkpoints:
                parse_instant(checkpoint.trained_through)
        except ContextfulError as error:
            raise malformed(place, error) from None
        found[declared.name] = declared
    return found
