"""Which of a relation's columns serve as its text, its date, its vector and its content hash."""

from dataclasses import dataclass

from contextful_ref.base.quoting import lowercase
from contextful_ref.base.types import JSON, UTF8
from contextful_ref.policy.masks import is_whole_digest
from contextful_ref.read.relation import Relation

# spec: read.retrieve.snippet
MAX_SNIPPET_COLUMNS = 3
_LABELS = ("title", "headline", "name", "subject", "summary", "abstract", "description", "thesis")
# spec: read.retrieve.engine-resolved-date
_PUBLICATION = ("published_at", "publication_date", "published", "pub_date", "date", "created_at")
_IDENTIFIERS = ("id", "date", "time", "embedding_model")
_IDENTIFIER_ENDINGS = (
    "_id",
    "_key",
    "_at",
    "_date",
    "_time",
    "hash",
    "url",
    "uri",
    "link",
    "email",
)


@dataclass(frozen=True)
class Roles:
    visible: frozenset[str]
    snippet: tuple[str, ...]
    scored: tuple[str, ...]
    scores_null: bool
    publication: str
    vector: str | None
    content_hash: str | None
    shown: tuple[str, ...]
    """The members of `_row`."""
    altered: frozenset[str]
    """The columns whose cells the caller does not see as stored."""


def roles_of(relation: Relation) -> Roles:
    table, restriction = relation.stored.table, relation.restriction
    types = {column.name: column.type for column in relation.columns}
    has_class = {lowercase(name) for name, entry in table.policy.columns.items() if entry.class_}
    altered = frozenset(restriction.altered)
    classed = {name for name in types if lowercase(name) in has_class}
    # spec: read.retrieve.scored-text
    open_text = [name for name in types if types[name] == UTF8 and name not in altered | classed]

    declared = table.retrieve.text
    if declared is None:
        # spec: read.retrieve.identifiers-never-snippet
        eligible = [name for name in open_text if not _is_identifier(name.lower())]
        eligible = [name for name in eligible if name not in table.partition_by]
    else:
        eligible = [name for name in open_text if name in declared]
    # spec: read.retrieve.snippet
    eligible.sort(key=lambda name: (*_LABELS, name.lower()).index(name.lower()))
    snippet = [name for name in eligible if name not in table.partition_by][:MAX_SNIPPET_COLUMNS]

    dated = (name for name in _PUBLICATION if name in types)
    publication = (name for name in dated if types[name].kind in ("utf8", "timestamp", "date"))
    vector = next((each.column for each in table.indexes if each.kind == "vector"), "embedding")
    kind = types.get(vector)
    is_vector = kind and (kind.is_vector or kind == JSON or kind.kind == "list")

    hashed = table.content_hash_column
    # A mask that merges values would make different rows look like copies.
    # spec: read.retrieve.row-key-under-mask
    if hashed not in types or (hashed in altered and not _is_whole_digest(relation, hashed)):
        hashed = None
    return Roles(
        visible=frozenset(types),
        snippet=tuple(snippet),
        # spec: read.retrieve.scored-text
        scored=tuple(snippet if declared is None else eligible),
        # spec: read.retrieve.text-free-table-scores-null, read.retrieve.empty-scored-text
        scores_null=declared is None and not snippet,
        publication=next(publication, "_ingested_at"),
        vector=vector if is_vector else None,
        content_hash=hashed,
        # spec: read.retrieve.row-key-stays-internal
        shown=tuple(name for name in types if not _is_internal(name, vector)),
        altered=altered | classed,
    )


def _is_internal(name: str, vector: str) -> bool:
    return name.startswith(("_", "embedding@")) or name in (vector, "embedding")


def _is_identifier(name: str) -> bool:
    return name in _IDENTIFIERS or name.startswith("_") or name.endswith(_IDENTIFIER_ENDINGS)


def _is_whole_digest(relation: Relation, name: str) -> bool:
    entries = relation.stored.table.policy.columns.items()
    entry = next(entry for each, entry in entries if lowercase(each) == lowercase(name))
    return is_whole_digest(entry)
