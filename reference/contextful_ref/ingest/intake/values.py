"""SQL that takes one JSON or text value to a column type.

The engine's casts round, trim and guess. Each conversion therefore comes with a condition that
says whether the value is exactly of the type, and a batch lands only if it holds in every row.
"""

from typing import NamedTuple

from contextful_ref.base.quoting import identifier, literal
from contextful_ref.base.types import JSON, ColumnType

DATE_PATTERN = r"\d{4}-\d\d-\d\d"
_HOUR_MINUTE = r"([01]\d|2[0-3]):[0-5]\d"
RFC_3339 = rf"{DATE_PATTERN}[Tt ]{_HOUR_MINUTE}:\d\d(\.\d+)?([Zz]|[+-]{_HOUR_MINUTE})"
# Databases and spreadsheets export instants without seconds or an offset; these are read as UTC.
EXPORTED_INSTANT = (
    rf"{DATE_PATTERN}([Tt ]{_HOUR_MINUTE}(:\d\d(\.\d+)?([Zz]|[+-]\d\d(:?[0-5]\d)?)?)?)?"
)
_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:nan|inf|infinity))"
_BASE64 = r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_INSTANT_RANGE = "BETWEEN '1677-09-21 00:12:43.145225Z' AND '2262-04-11 23:47:16.854775Z'"

_INTEGERS = ("BIGINT", "UBIGINT")
_JSON_KINDS = {
    "boolean": ("BOOLEAN",),
    "int32": _INTEGERS,
    "int64": _INTEGERS,
    "float64": (*_INTEGERS, "DOUBLE"),
    "decimal": (*_INTEGERS, "DOUBLE", "VARCHAR"),
}


class Conversion(NamedTuple):
    value: str
    fits: str = "true"


def matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def from_text(text: str, wanted: ColumnType) -> Conversion:
    """Convert a CSV cell. Nested values and vectors are written as JSON inside it."""
    if wanted.is_nested or wanted.is_vector or wanted == JSON:
        parsed = from_json(f"TRY_CAST({text} AS JSON)", wanted)
        value, fits = parsed.value, f"json_valid({text}) AND {parsed.fits}"
    elif wanted.kind == "utf8":
        return Conversion(text)
    else:
        value, fits = _scalar(f"trim({text})", wanted, EXPORTED_INSTANT)
    return Conversion(value, f"(coalesce(trim({text}), '') = '' OR coalesce({fits}, false))")


def from_json(json: str, wanted: ColumnType, depth: int = 0) -> Conversion:
    kind = f"json_type({json})"
    if wanted == JSON:
        return Conversion(f"CASE WHEN {kind} <> 'NULL' THEN {json} END")
    # spec: store.reconcile.typed-landing
    if wanted.is_vector:
        value, fits = _vector(json, wanted)
    # spec: store.reconcile.nested-landing
    elif wanted.kind in ("list", "map"):
        value, fits = _collection(json, wanted, depth)
    elif wanted.kind == "struct":
        value, fits = _struct(json, wanted, depth)
    elif wanted.kind == "variant":
        value, fits = _variant(json, wanted, depth)
    else:
        value, fits = _scalar(f"json_extract_string({json}, '$')", wanted, RFC_3339)
        kinds = ", ".join(map(literal, _JSON_KINDS.get(wanted.kind, ("VARCHAR",))))
        fits = f"{kind} IN ({kinds}) AND {fits}"
        if wanted.kind == "decimal":
            # The parser holds a fraction as a double, which is exact to 15 digits.
            digits = f"length(trim(replace({json}, '.', ''), '-0'))"
            fits += f" AND ({kind} <> 'DOUBLE' OR {digits} <= 15)"
    present = f"coalesce({kind}, 'NULL') <> 'NULL'"
    return Conversion(
        f"CASE WHEN {present} THEN {value} END", f"(NOT {present} OR coalesce({fits}, false))"
    )


def _scalar(text: str, wanted: ColumnType, instant_pattern: str) -> Conversion:
    value = f"TRY_CAST({text} AS {wanted.sql})"
    match wanted.kind:
        case "boolean":
            fits = matches(text, "(?i:true|false)|0|1")
        case "int32" | "int64":
            fits = matches(text, r"[+-]?\d+")
        case "float64":
            fits = matches(text, _NUMBER)
        case "decimal":
            fits = matches(text, rf"[+-]?\d*(\.\d{{0,{wanted.scale}}}0*)?")
        case "date":
            fits = matches(text, DATE_PATTERN)
        case "timestamp":
            value = f"TRY_CAST(upper({text}) AS TIMESTAMPTZ)"
            fits = f"{matches(text, instant_pattern)} AND {value} {_INSTANT_RANGE}"
        case "binary":
            value, fits = f"TRY(from_base64({text}))", matches(text, _BASE64)
            # spec: store.reconcile.binary-and-vector
            if wanted.size:
                fits += f" AND octet_length({value}) = {wanted.size}"
        case _:
            return Conversion(text)
    return Conversion(value, f"{fits} AND {value} IS NOT NULL")


def _vector(json: str, wanted: ColumnType) -> Conversion:
    numbers = f"TRY_CAST({json} AS FLOAT[])"
    largest = "65504" if wanted.kind == "float16" else "3.4028235e38"
    in_range = f"len(list_filter({numbers}, lambda _x: abs(_x) <= {largest}))"
    only_numbers = matches(json, r"\[[-+0-9.eE,\s]*\]")
    # spec: store.reconcile.binary-and-vector
    fits = f"{only_numbers} AND json_array_length({json}) = {wanted.size}"
    if wanted.kind == "float16":
        # The engine has no half-width type, so each element is rounded to a half's 11 bits.
        step = "pow(2, floor(log2(greatest(abs(_x), pow(2, -14)))) - 10)"
        numbers = f"list_transform({numbers}, lambda _x: round_even(_x / {step}, 0) * {step})"
    return Conversion(numbers, f"{fits} AND {in_range} = {wanted.size}")


def _collection(json: str, wanted: ColumnType, depth: int) -> Conversion:
    kind, path = ("ARRAY", "$[*]") if wanted.kind == "list" else ("OBJECT", "$.*")
    items, item = f"json_extract({json}, '{path}')", f"_item{depth}"
    each = from_json(item, wanted.element, depth + 1)
    value = f"list_transform({items}, lambda {item}: {each.value})"
    mismatches = f"list_filter({items}, lambda {item}: NOT {each.fits})"
    fits = f"json_type({json}) = '{kind}' AND len({mismatches}) = 0"
    if wanted.kind == "list":
        return Conversion(value, fits)
    return Conversion(f"map(json_keys({json}), {value})", f"{fits} AND {_no_repeated_key(json)}")


def _no_repeated_key(json: str) -> str:
    return f"list_unique(json_keys({json})) = len(json_keys({json}))"


def _member(json: str, name: str) -> str:
    pointer = "/" + name.replace("~", "~0").replace("/", "~1")
    return f"json_extract({json}, {literal(pointer)})"


def _struct(json: str, wanted: ColumnType, depth: int) -> Conversion:
    members = {
        field.name: from_json(_member(json, field.name), field.type, depth)
        for field in wanted.fields
    }
    packed = ", ".join(f"{identifier(name)} := {member.value}" for name, member in members.items())
    conditions = [
        f"json_type({json}) = 'OBJECT'",
        f"list_has_all([{', '.join(map(literal, members))}], json_keys({json}))",
        _no_repeated_key(json),
        *(member.fits for member in members.values()),
    ]
    return Conversion(f"struct_pack({packed})", " AND ".join(conditions))


def _variant(json: str, wanted: ColumnType, depth: int) -> Conversion:
    # A bare scalar is first rewritten in the tagged form, so that one set of rules judges both.
    tag = (
        f"CASE json_type({json}) WHEN 'VARCHAR' THEN 'str' WHEN 'BOOLEAN' THEN 'bool' "
        f"WHEN 'DOUBLE' THEN 'double' ELSE 'int' END"
    )
    tagged = (
        f"CASE WHEN json_type({json}) = 'OBJECT' THEN {json} "
        f"ELSE json_object('kind', {tag}, {tag}, {json}) END"
    )
    name = f"_variant{depth}"
    value, fits = _struct(name, wanted, depth + 1)
    kind = f"json_extract_string({name}, '/kind')"
    slots = [field.name for field in wanted.fields[1:]]
    fits += f" AND {kind} IN ({', '.join(map(literal, slots))})"
    for slot in slots:
        is_set = f"(json_extract_string({name}, '/{slot}') IS NOT NULL)"
        # spec: store.reconcile.variant
        fits += f" AND {is_set} = ({kind} = '{slot}')"
    return Conversion(
        f"list_transform([{tagged}], lambda {name}: {value})[1]",
        f"list_transform([{tagged}], lambda {name}: {fits})[1]",
    )
