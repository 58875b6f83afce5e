"""`init`: name the project in its manifest and make its store."""

import argparse
import codecs
import re
import tomllib
from pathlib import Path

from contextful_ref.base.disk import write_file
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.manifest.load import declared_name, read_document
from contextful_ref.manifest.project import MANIFEST_NAME, Project
from contextful_ref.manifest.rules import POSTURES
from contextful_ref.store.identity import store_identity

_PROJECT_HEADER = re.compile(rb"(?m)^(\xef\xbb\xbf)?[ \t]*\[[ \t]*project[ \t]*\].*\n")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="the project's name")
    parser.add_argument(
        "--authoring-posture",
        choices=POSTURES,
        help="whether a write may come without a token (per_request) or needs one (session)",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    project = Project(options.name, Path.cwd(), Path.cwd() / MANIFEST_NAME)
    path = project.declaration
    existed = path.exists()
    document = read_document(path) if existed else {}
    name = declared_name(document, path)
    # spec: store.init.name-conflict
    if name not in (None, project.name):
        raise Refusal("StoreProjectConflict", f"{path} already declares the project `{name}`")

    before = content = path.read_bytes() if existed else b""
    # spec: store.init.repeat
    if name is None:
        # spec: store.init.declaration-file
        content = _with_name(content, project.name)
    posture = document.get("authoring_posture")
    # spec: store.init.posture
    if posture is None and options.authoring_posture:
        posture = options.authoring_posture
        mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        content = mark + f'authoring_posture = "{posture}"\n\n'.encode() + content[len(mark) :]

    # spec: store.init.declaration-file, store.init.store-identity
    store_identity(project.store_root)
    if content != before:
        write_file(path.resolve(), content)
    outcome = "created" if not existed else "updated" if content != before else "kept"
    root = project.store_root.relative_to(project.directory)
    print(f"{project.name}: {outcome} {MANIFEST_NAME}; store root {root}/")
    print(
        f"authoring posture: {posture or 'none yet, so nothing can land; see --authoring-posture'}"
    )


def _with_name(content: bytes, name: str) -> bytes:
    line = f'name = "{name}"\n'.encode()
    if header := _PROJECT_HEADER.search(content + b"\n"):
        named = (content + b"\n")[: header.end()] + line + content[header.end() :]
    else:
        named = content + (b"\n" if content else b"") + b"[project]\n" + line
    try:
        if tomllib.loads(named.decode("utf-8-sig")).get("project", {}).get("name") == name:
            return named
    except tomllib.TOMLDecodeError:
        pass
    raise ContextfulError(
        f'add name = "{name}" to `project` in {MANIFEST_NAME}, then run init again'
    )
