"""Turns each way of asking for an erasure into the values to look for, table by table."""

import hashlib
import hmac
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import lowercase
from contextful_ref.manifest.blocks import Manifest, Table
from contextful_ref.store.state import Store

Scalar = str | int | float | bool


class Match(NamedTuple):
    """The rows of `table` whose `columns` hold one of `keys`."""

    table: str
    columns: tuple[str, ...]
    keys: list[tuple[str, ...]]


@dataclass(frozen=True)
class Selection:
    subject_hash: str
    matches: list[Match]

    @property
    def tables(self) -> list[str]:
        return sorted({match.table for match in self.matches})


class _Pair(Struct, forbid_unknown_fields=True):
    table: str
    key: Scalar | None = None
    keys: dict[str, Scalar] | None = None


class _KeySet(Struct, forbid_unknown_fields=True):
    subject_hash: Annotated[str, Meta(pattern=r"\Ahmac-sha256:[0-9a-fA-F]{64}\Z")]
    keys: Annotated[list[_Pair | Scalar], Meta(min_length=1)]
    column: str | None = None


def unsupported(cause: str) -> Refusal:
    # spec: disclosure.erase.unsupported-scope
    return Refusal("ErasureScopeUnsupported", cause)


def pseudonym(value: str, secret: bytes) -> str:
    key = hmac.digest(secret, b"erasure subject", hashlib.sha256)
    # spec: disclosure.erase.subject-pseudonym
    return f"hmac-sha256:{hmac.digest(key, value.encode(), hashlib.sha256).hex()}"


def by_subject(manifest: Manifest, subject: str, tables: Sequence[str], secret: bytes) -> Selection:
    matches = []
    for table in map(manifest.table, tables):
        # spec: disclosure.erase.subject-column
        if table.subject_id is None:
            raise Refusal("ErasureSubjectUndeclared", f"`{table.name}` declares no `subject_id`")
        matches.append(Match(table.name, (table.subject_id,), [(subject,)]))
    return Selection(pseudonym(subject, secret), matches)


def by_tenant(manifest: Manifest, tenant: str, secret: bytes) -> Selection:
    # spec: disclosure.erase.tenant-rewrite
    matches = [
        Match(table.name, table.partition_by[:1], [(tenant,)])
        for table in manifest.tables.values()
        if table.partition_by
    ]
    if not matches:
        raise unsupported("no table has `partition_by`, whose first column would hold the tenant")
    return Selection(pseudonym(tenant, secret), matches)


def by_key_set(manifest: Manifest, store: Store, file: Path, tables: Sequence[str]) -> Selection:
    try:
        key_set = msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=_KeySet)
    except UnicodeDecodeError:
        raise unsupported(f"{file} is not UTF-8 text") from None
    except msgspec.DecodeError as error:
        raise unsupported(f"{file} is not a key set: {error}") from None
    if key_set.column is None:
        return Selection(key_set.subject_hash, _pairs(manifest, key_set, tables))
    # spec: disclosure.erase.column-key-set
    if tables:
        raise unsupported("a key set with `column` finds its own tables; drop --tables")
    return Selection(key_set.subject_hash, _column(manifest, store, key_set.column, key_set))


def _pairs(manifest: Manifest, key_set: _KeySet, tables: Sequence[str]) -> list[Match]:
    keys: dict[tuple[str, tuple[str, ...]], list[tuple[str, ...]]] = {}
    for number, pair in enumerate(key_set.keys, 1):
        if not isinstance(pair, _Pair) or (pair.key is None) == (pair.keys is None):
            raise unsupported(f"entry {number} needs `table`, and one of `key` and `keys`")
        if tables and pair.table not in tables:
            raise unsupported(f"entry {number} is for `{pair.table}`, which --tables leaves out")
        cells = _key_cells(manifest.table(pair.table), pair)
        keys.setdefault((pair.table, tuple(cells)), []).append(tuple(map(_text, cells.values())))
    return [Match(table, columns, listed) for (table, columns), listed in keys.items()]


def _key_cells(table: Table, pair: _Pair) -> Mapping[str, Scalar]:
    columns = (table.erasure_column,) if table.erasure_column else table.primary_key
    if not columns:
        raise unsupported(f"`{table.name}` declares neither `erasure_key` nor `primary_key`")
    if pair.key is not None and len(columns) == 1:
        # spec: disclosure.erase.key-set
        return {columns[0]: pair.key}
    if not pair.keys or set(pair.keys) not in (set(columns), set(table.primary_key)):
        raise unsupported(f"a key of `{table.name}` is `keys` with {', '.join(columns)}")
    return dict(sorted(pair.keys.items()))


def _column(manifest: Manifest, store: Store, column: str, key_set: _KeySet) -> list[Match]:
    keys: list[tuple[str, ...]] = []
    for key in key_set.keys:
        if isinstance(key, _Pair):
            raise unsupported("with `column`, each of `keys` is a plain value")
        keys.append((_text(key),))
    matches = []
    for table in map(manifest.table, sorted({*manifest.tables, *store.table_names()})):
        state = store.state(table.name)
        # A column that landed counts as declared, or its table is the one to be forgotten.
        names = [each.name for each in state.columns] if state.has_rows else list(table.columns)
        # spec: disclosure.erase.column-key-set
        if lowercase(column) in map(lowercase, names) and not state.is_model:
            matches.append(Match(table.name, (column,), keys))
    if not matches:
        raise unsupported(f"no table has a column `{column}`")
    return matches


def _text(key: Scalar) -> str:
    if isinstance(key, float) and key.is_integer():
        return str(int(key))
    return key if isinstance(key, str) else msgspec.json.encode(key).decode()
