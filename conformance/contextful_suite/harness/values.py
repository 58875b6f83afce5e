"""A check's values as a failure shows them: in JSON's notation, which every implementer reads."""

import json
import re

DEEPEST = 40
_FLAGS = re.compile(r"\[*(true|false)(true|false|[\[\], ])*(in any order)?")


def describe(value: object, depth: int = 0) -> str:
    """What JSON has no notation for, such as a matcher, speaks for itself."""
    if depth > DEEPEST:
        return "..."
    if value is None or type(value) in (bool, int, float, str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        members = (f"{describe(key)}: {describe(each, depth + 1)}" for key, each in value.items())
        return f"{{{', '.join(members)}}}"
    if isinstance(value, set | frozenset):
        return f"the set [{', '.join(sorted(describe(each, depth + 1) for each in value))}]"
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return f"[{', '.join(describe(each, depth + 1) for each in value)}]"
    return repr(value)


def holds_only_flags(value: object) -> bool:
    """Whether a value is `true`, `false` or a list of those, and so says nothing by itself."""
    return bool(_FLAGS.fullmatch(describe(value)))
