"""The review page: one HTML file that holds its own styles, scripts and data."""

import base64
import hashlib
import json
from pathlib import Path
from string import Template

from contextful_kit.output import save
from contextful_kit.problems import read_text
from contextful_kit.review.content import content
from contextful_kit.run.saved import Report

_ASSETS = Path(__file__).parent / "assets"
# They share one scope, and each uses only those before it.
_SCRIPTS = (
    "dom",
    "model",
    "search",
    "code",
    "verdicts",
    "cases",
    "clause",
    "overview",
    "spec",
    "lookups",
    "guarantees",
    "navigation",
    "theme",
    "main",
)


def write_page(reports: list[Report], file: Path) -> None:
    """Write the spec with the verdicts of `reports` side by side."""
    style = read_text(_ASSETS / "page.css")
    script = "\n".join(read_text(_ASSETS / f"{name}.js") for name in _SCRIPTS)
    # With no `<` in it, nothing that a target said can close the element that holds it.
    data = json.dumps(content(reports), separators=(",", ":")).replace("<", "\\u003c")
    policy = (
        f"default-src 'none'; base-uri 'none'; form-action 'none'; "
        f"style-src {_fingerprint(style)}; script-src {_fingerprint(script)}"
    )
    page = Template(read_text(_ASSETS / "page.html"))
    save(file, page.substitute(policy=policy, style=style, script=script, data=data).encode())


def _fingerprint(text: str) -> str:
    """Return the source expression by which the browser admits this inline text and no other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
