"""The spec's Markdown as HTML, cut where its clauses stand."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from contextful_kit import paths
from contextful_kit.problems import read_text
from contextful_kit.spec import Spec

_POINTER = re.compile(r"\{\{([a-z0-9.-]+)\}\}")
_SPEC_LINK = re.compile(r"(\d\d[\w-]*\.md)?(?:#([\w-]+))?")
_SOURCE_ROW = re.compile(r"^\| `([a-z ]+)(?: <\w+>)?` \| (.+) \| (binding|advisory) \|$", re.M)
_SCENARIOS = re.compile(r"#{3,} +Scenarios\s*")


def _pointer(state: StateInline, silent: bool) -> bool:
    found = _POINTER.match(state.src, state.pos, state.posMax)
    if found is None:
        return False
    if not silent:
        state.push("link_open", "a", 1).attrs = {"href": f"#{found[1]}", "class": "id"}
        state.push("text", "", 0).content = found[1]
        state.push("link_close", "a", -1)
    state.pos = found.end()
    return True


# With HTML and images off, the output holds only the parser's own tags, and loads nothing.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
_MARKDOWN.inline.ruler.push("pointer", _pointer)


def inline(text: str, file: Path) -> str:
    return _rendered(_MARKDOWN.parseInline(text), file)


def kinds_of_source() -> dict[str, dict[str, str]]:
    """Return what the spec's README says of each kind of source."""
    rows = _SOURCE_ROW.findall(read_text(paths.SPEC / "README.md"))
    return {kind: {"meaning": meaning, "force": force} for kind, meaning, force in rows}


def document(file: Path, spec: Spec) -> dict[str, Any]:
    """Return one file as blocks, each of them prose or a clause. Scenarios go with their clause."""
    numbered = list(enumerate(read_text(file).split("\n"), 1))
    body = numbered[[line.rstrip() for _, line in numbered].index("---", 1) + 1 :]
    blocks: list[dict[str, str]] = []
    for clause, lines in groupby(_owned(body, file, spec), key=lambda owned: owned[0]):
        if clause:
            blocks.append({"clause": clause})
        elif text := "\n".join(line for _, line in lines).strip():
            blocks.append({"html": _rendered(_MARKDOWN.parse(text), file)})
    title = next((line[2:].strip() for _, line in body if line.startswith("# ")), file.stem)
    return {"name": file.name, "title": title, "blocks": blocks}


def _owned(body: list[tuple[int, str]], file: Path, spec: Spec) -> Iterator[tuple[str, str]]:
    """Yield each line after the ID of the clause that it belongs to, if any."""
    starts = {clause.line: clause.id for clause in spec if clause.file == file}
    scenarios = {each.line for name in starts.values() for each in spec[name].scenarios}
    owner = ""
    for number, line in body:
        if line[:1].strip():
            owner = starts.get(number, "")
        if number not in scenarios and not _SCENARIOS.fullmatch(line):
            yield owner, line


def _rendered(tokens: list[Token], file: Path) -> str:
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            words = re.sub(r"[^\w -]", "", tokens[index + 1].content.lower())
            token.attrs["data-anchor"] = words.replace(" ", "-")
        token.attrs.pop("style", None)  # a column's alignment, which the page's policy forbids
        for child in token.children or []:
            if child.type == "link_open" and (
                link := _SPEC_LINK.fullmatch(str(child.attrs["href"]))
            ):
                child.attrs["href"] = f"#/spec?file={link[1] or file.name}&at={link[2] or ''}"
    html: str = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
    return html
