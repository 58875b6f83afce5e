"""Where the kit's data lives: inside the installed package, or at the root of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_CHECKOUT = _PACKAGE.parent.parent
INSTALLED = (_PACKAGE / "data").is_dir()

SPEC = (_PACKAGE / "data" if INSTALLED else _CHECKOUT) / "spec"
FIXTURES = SPEC.parent / "fixtures"
DOCS = SPEC.parent / "docs"
REFERENCE = (_PACKAGE.parent if INSTALLED else _CHECKOUT / "reference") / "contextful_ref"
SUITE = (_PACKAGE.parent if INSTALLED else _CHECKOUT / "conformance") / "contextful_suite"
