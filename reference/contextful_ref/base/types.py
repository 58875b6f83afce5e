"""Column types: how they are spelled, what the engine calls them, and how they widen."""

import re

from msgspec import Struct

from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import identifier

MAX_DIGITS = 38
MAX_DIMENSION = 100_000
MAX_NESTING = 16

# kind: (DuckDB's name, the name in `context.describe`)
_SCALARS = {
    "null": ("VARCHAR", "Null"),  # a column that has held nothing but nulls
    "boolean": ("BOOLEAN", "Boolean"),
    "int32": ("INTEGER", "Int32"),
    "int64": ("BIGINT", "Int64"),
    "float64": ("DOUBLE", "Float64"),
    "utf8": ("VARCHAR", "Utf8"),
    "json": ("JSON", "Json"),
    "timestamp": ("TIMESTAMPTZ", "Timestamp"),
    "date": ("DATE", "Date"),
    "binary": ("BLOB", "Binary"),
}
_ALIASES = {
    "bool": "boolean",
    "integer": "int64",
    "double": "float64",
    "string": "utf8",
    "text": "utf8",
    "bytes": "binary",
}


class ColumnType(Struct, frozen=True, omit_defaults=True):
    kind: str
    size: int = 0  # a binary's bytes, a vector's dimension or a decimal's precision
    scale: int = 0
    item: "ColumnType | None" = None
    fields: "tuple[Column, ...]" = ()

    @property
    def element(self) -> "ColumnType":
        """What a list, map or vector holds."""
        return self.item or FLOAT64

    @property
    def is_vector(self) -> bool:
        return self.kind in ("float32", "float16")

    @property
    def is_nested(self) -> bool:
        return self.kind in ("list", "map", "struct", "variant")

    @property
    def sql(self) -> str:
        match self.kind:
            case "float32" | "float16":
                # spec: store.reconcile.half-width
                return f"FLOAT[{self.size}]"
            case "decimal":
                return f"DECIMAL({self.size}, {self.scale})"
            case "list":
                return f"{self.element.sql}[]"
            case "map":
                return f"MAP(VARCHAR, {self.element.sql})"
            case "struct" | "variant":
                members = (f"{identifier(field.name)} {field.type.sql}" for field in self.fields)
                return f"STRUCT({', '.join(members)})"
        return _SCALARS[self.kind][0]

    @property
    def described(self) -> str:
        match self.kind:
            case "float32" | "float16":
                return f"FixedSizeList<{self.kind.title()}, {self.size}>"
            case "binary" if self.size:
                return f"FixedSizeBinary({self.size})"
            case "decimal":
                return f"Decimal({self.size}, {self.scale})"
            case "list":
                return f"List<{self.element.described}>"
            case "map":
                return f"Map<Utf8, {self.element.described}>"
            case "struct":
                members = (f"{field.name}: {field.type.described}" for field in self.fields)
                return f"Struct<{', '.join(members)}>"
            case "variant":
                return "Variant"
        return _SCALARS[self.kind][1]


class Column(Struct, frozen=True):
    name: str
    type: ColumnType


NULL = ColumnType("null")
BOOLEAN = ColumnType("boolean")
INT32 = ColumnType("int32")
INT64 = ColumnType("int64")
FLOAT64 = ColumnType("float64")
UTF8 = ColumnType("utf8")
JSON = ColumnType("json")
TIMESTAMP = ColumnType("timestamp")
DATE = ColumnType("date")
BINARY = ColumnType("binary")
# spec: store.reconcile.variant
VARIANT = ColumnType(
    "variant",
    fields=(
        Column("kind", UTF8),
        Column("str", UTF8),
        Column("int", INT64),
        Column("double", FLOAT64),
        Column("bool", BOOLEAN),
        Column("bytes", BINARY),
    ),
)


def parse_type(spelling: str, depth: int = 0) -> ColumnType:
    text = spelling.strip()
    word = _ALIASES.get(text.lower(), text.lower())
    if word in _SCALARS and word != "null":
        return ColumnType(word)
    if word == "variant":
        return VARIANT
    if match := re.fullmatch(r"binary\(([1-9][0-9]{0,8})\)", word):
        return ColumnType("binary", int(match[1]))
    match = re.fullmatch(r"(float32|float16)\[([1-9][0-9]{0,8})\]", word)
    if match and int(match[2]) <= MAX_DIMENSION:
        return ColumnType(match[1], int(match[2]))
    match = re.fullmatch(r"decimal\( *([1-9][0-9]?) *, *([0-9]{1,2}) *\)", word)
    if match and int(match[2]) <= int(match[1]) <= MAX_DIGITS:
        return ColumnType("decimal", int(match[1]), int(match[2]))
    if depth < MAX_NESTING:
        if match := re.fullmatch(r"(?is)list<(.+)>", text):
            return ColumnType("list", item=parse_type(match[1], depth + 1))
        if match := re.fullmatch(r"(?is)map<\s*(?:utf8|string|text)\s*,(.+)>", text):
            return ColumnType("map", item=parse_type(match[1], depth + 1))
        if match := re.fullmatch(r"(?is)struct<(.+)>", text):
            return ColumnType("struct", fields=_parse_fields(match[1], depth + 1))
    # spec: read.resolve-entity.no-geospatial-type
    raise ContextfulError(
        f"`{text}` is not a column type; the types are boolean, int32, int64, float64, "
        "decimal(p,s), utf8, json, date, timestamp, binary, binary(n), float32[n], float16[n], "
        "list<T>, struct<a: T>, map<utf8, T> and variant"
    )


def _parse_fields(text: str, depth: int) -> tuple[Column, ...]:
    members, open_brackets = [""], 0
    for character in text:
        open_brackets += (character in "<(") - (character in ">)")
        if character == "," and not open_brackets:
            members.append("")
        else:
            members[-1] += character
    fields: dict[str, Column] = {}
    for member in members:
        name, colon, spelling = (piece.strip() for piece in member.partition(":"))
        if not name or not colon or name.lower() in fields:
            raise ContextfulError(f"struct field `{member.strip()}` needs its own name and a type")
        fields[name.lower()] = Column(name, parse_type(spelling, depth))
    return tuple(fields.values())


def decimal_type(whole_digits: int, scale: int) -> ColumnType | None:
    """A decimal with that much room, in one of the engine's two widths: 64 or 128 bits."""
    precision = next((size for size in (18, MAX_DIGITS) if whole_digits + scale <= size), None)
    return ColumnType("decimal", precision, scale) if precision else None


def incompatible(detail: str) -> Refusal:
    return Refusal("StoreSchemaIncompatible", detail)


def widen(old: ColumnType, new: ColumnType, path: str) -> ColumnType:
    """The narrowest type that holds both, for the column or field at `path`."""
    kinds = {old.kind, new.kind}
    # spec: store.reconcile.binary-and-vector
    if old == new or new == NULL:
        return old
    if old == NULL:
        return new
    # spec: store.reconcile.lattice, store.reconcile.float-loss
    if kinds == {"int64", "float64"}:
        return FLOAT64
    # spec: store.reconcile.lattice
    if kinds == {"json", "utf8"}:
        return JSON
    # spec: store.reconcile.nested-lattice
    if kinds in ({"list"}, {"map"}):
        return ColumnType(old.kind, item=widen(old.element, new.element, f"{path}[]"))
    # spec: store.reconcile.nested-lattice
    if kinds == {"struct"}:
        return ColumnType("struct", fields=merge_columns(old.fields, new.fields, f"{path}."))
    if kinds in ({"decimal"}, {"decimal", "int64"}):
        digits = max(19 if side == INT64 else side.size - side.scale for side in (old, new))
        if wider := decimal_type(digits, max(old.scale, new.scale)):
            return wider
    # spec: store.reconcile.incompatible
    raise incompatible(f"column `{path}` cannot hold both {old.described} and {new.described}")


def merge_columns(
    old: tuple[Column, ...], new: tuple[Column, ...], prefix: str = ""
) -> tuple[Column, ...]:
    # spec: store.reconcile.additive
    merged = {column.name.lower(): column for column in old}
    for column in new:
        known = merged.setdefault(column.name.lower(), column)
        if known.name != column.name:
            raise incompatible(
                f"columns `{prefix}{known.name}` and `{prefix}{column.name}` differ only by case, "
                "which SQL ignores"
            )
        wider = widen(known.type, column.type, prefix + column.name)
        merged[column.name.lower()] = Column(column.name, wider)
    return tuple(merged.values())
