"""The only way in which outside text enters generated SQL, and how SQL compares names."""

import string

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def lowercase(name: str) -> str:
    """Spell a name as the engine compares it: ASCII letters alone ignore case."""
    return name.translate(_ASCII_LOWER)


def identifier(name: str) -> str:
    # spec: read.guard.quoted-identifiers
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    # The parser stops at a NUL, so that one character is spelled as a call.
    quoted = "'" + text.replace("'", "''") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted
