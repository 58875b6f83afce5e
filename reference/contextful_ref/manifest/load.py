"""Reads a project's declaration set into one checked `Manifest`."""

import hashlib
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from contextful_ref.base.declarations import convert, describe_unknown, malformed, refuse_unenforced
from contextful_ref.base.errors import Refusal
from contextful_ref.manifest.blocks import (
    HASHING,
    Inference,
    Lexicon,
    Manifest,
    NamedModel,
    Pipeline,
    ProjectBlock,
    Table,
)
from contextful_ref.manifest.memory import read_memory_table, read_relations
from contextful_ref.manifest.rules import (
    check_adjustments,
    check_embedder,
    read_job,
    read_models,
    read_named_models,
    read_principal,
    read_table,
    read_template,
)

Document = dict[str, Any]

MAX_MANIFEST_BYTES = 16 * 2**20

_READ_KEYS = (
    "authoring_posture", "embedder", "inference", "job", "lexicon", "model", "pipeline",
    "principal", "project", "query_templates", "relation", "reranker", "table",
)  # fmt: skip
# These configure parts of Contextful that never touch a read.
_IGNORED_KEYS = (
    "capabilities", "connector", "control", "derive", "export", "limiters", "media_root", "pack",
    "publication", "site_id", "site_id_env",
)  # fmt: skip


def read_document(path: Path) -> Document:
    # spec: run.declare.manifest-missing
    if not path.is_file():
        raise Refusal("PipelineManifestMissing", f"there is no manifest at {path}")
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        raise malformed(str(path), f"a manifest holds at most {MAX_MANIFEST_BYTES} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix == ".json":
            return msgspec.json.decode(text, type=Document)
        return tomllib.loads(text)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise Refusal("PipelineSpecInvalid", f"{path}: {error}") from None


def declared_name(document: Document, path: Path) -> str | None:
    project = document.get("project")
    name = project.get("name") if isinstance(project, dict) else None
    return convert({"name": name}, ProjectBlock, f"{path}, project").name


def load_manifest(path: Path) -> Manifest:
    document = read_document(path)
    documents = {path: document}
    # spec: store.declare.declaration-set, read.register.declaration-set
    documents.update(_pipeline_documents(path.parent / "pipelines"))

    tables: list[Table] = []
    pipelines: list[Pipeline] = []
    for source, content in documents.items():
        _check_top_level(content, source)
        for block in _pipeline_blocks(content, source):
            declared = list(_read_tables(block, source))
            tables += declared
            if "id" in block:
                names = tuple(table.name for table in declared)
                pipelines.append(Pipeline(block["id"], names, _content_hash(block)))
    memory = [read_memory_table(*found) for found in _blocks(document, "table", path)]
    tables += [table for _, table in memory]
    templates = [read_template(*found) for found in _blocks(document, "query_templates", path)]
    jobs = [read_job(*found) for found in _blocks(document, "job", path)]

    # SQL ignores the case of names, so two tables may not differ by case alone.
    _refuse_repeats("table", (table.name.lower() for table in tables), path)
    _refuse_repeats("pipeline", (pipeline.id for pipeline in pipelines), path)
    _refuse_repeats("template", (template.id for template in templates), path)
    _refuse_repeats("job", (job.name for job in jobs), path)
    check_adjustments({table.name: table for table in tables}, str(path))
    embedders = read_named_models(_blocks(document, "embedder", path))
    embedders[HASHING] = NamedModel(HASHING, HASHING)
    for table in tables:
        check_embedder(table, embedders, f"{path}, `{table.name}`")
    posture = document.get("authoring_posture")
    return Manifest(
        tables={table.name: table for table in tables},
        templates=templates,
        pipelines=pipelines,
        jobs=jobs,
        models=read_models(_blocks(document, "model", path), path.parent, [t.name for t in tables]),
        memory={declared.name: declared for declared, _ in memory},
        relations=read_relations(document.get("relation", {}), f"{path}, relation"),
        inference=convert(document.get("inference", {}), Inference, f"{path}, inference"),
        embedders=embedders,
        rerankers=read_named_models(_blocks(document, "reranker", path)),
        site_id=convert(document.get("site_id", ""), str, f"{path}, site_id"),
        site_id_env=convert(document.get("site_id_env", ""), str, f"{path}, site_id_env"),
        lexicon=convert(document.get("lexicon", {}), Lexicon, f"{path}, lexicon"),
        zone=convert(document.get("project", {}), ProjectBlock, f"{path}, project").zone,
        principals=tuple(
            read_principal(*found)
            for source, content in documents.items()
            for found in _blocks(content, "principal", source)
        ),
        authoring_posture=None if posture is None else str(posture),
    )


def _pipeline_documents(directory: Path) -> Iterator[tuple[Path, Document]]:
    for path in sorted(directory.glob("*")):
        if path.suffix in (".toml", ".json") and not path.name.startswith("."):
            document = read_document(path)
            # Such a file holds manifest blocks, or is itself one pipeline.
            yield path, ({"pipeline": [document]} if "id" in document else document)


def _check_top_level(document: Document, path: Path) -> None:
    # spec: store.lay-out.node-id-shared
    if "node" in document:
        raise Refusal(
            "StoreNodeIdShared",
            f"{path}: every machine shares the manifest; put [node] in the store's config.toml",
        )
    refuse_unenforced(document, "manifest", str(path))
    known = _READ_KEYS + _IGNORED_KEYS
    for key in document:
        # spec: run.model.top-level-block
        if key not in known:
            raise Refusal("PipelineUnknownBlock", f"{path}: {describe_unknown(key, known)}")
    convert(document.get("project", {}), ProjectBlock, f"{path}, project")


def _pipeline_blocks(document: Document, path: Path) -> Iterator[Document]:
    # `[[pipeline.tables]]` with no `[[pipeline]]` header makes `pipeline` a single table.
    if isinstance(bare := document.get("pipeline"), dict):
        for key in bare:
            if key != "tables" and "id" not in bare:
                raise malformed(f"{path}, pipeline", describe_unknown(key, ["tables"]))
        document = {"pipeline": [bare]}
    for block, place in _blocks(document, "pipeline", path):
        named = isinstance(block.get("id"), str) and block["id"]
        # spec: run.declare.spec-invalid
        if not named and (block is not bare or "id" in block):
            raise Refusal("PipelineSpecInvalid", f"{place}: a pipeline needs an `id`")
        refuse_unenforced(block, "pipeline", place)
        yield block


def _read_tables(pipeline: Document, path: Path) -> Iterator[Table]:
    entries = pipeline.get("tables", [])
    if isinstance(entries, list):
        entries = [{"name": entry} if isinstance(entry, str) else entry for entry in entries]
    for block, place in _blocks({"pipeline.tables": entries}, "pipeline.tables", path):
        if "id" in pipeline and isinstance(block.get("name"), str):
            # spec: run.declare.table-name
            name = re.sub("[^A-Za-z0-9]", "_", f"{pipeline['id']}_{block['name']}").lower()
            block = {**block, "name": name}
        yield read_table(block, place)


def _blocks(document: Document, key: str, path: Path) -> Iterator[tuple[Document, str]]:
    """Each block of an array of tables, with words that let its author find it."""
    blocks = document.get(key, [])
    if not isinstance(blocks, list) or not all(isinstance(block, dict) for block in blocks):
        raise malformed(str(path), f"`{key}` is a list of blocks, each headed [[{key}]]")
    for number, block in enumerate(blocks, start=1):
        label = block.get("name", block.get("id"))
        yield block, f"{path}, [[{key}]] " + (f"`{label}`" if label else f"number {number}")


def _content_hash(block: Document) -> str:
    return hashlib.sha256(msgspec.json.encode(block, order="sorted")).hexdigest()[:16]


def _refuse_repeats(noun: str, names: Iterable[str], path: Path) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise malformed(str(path), f"{noun} `{name}` is declared twice")
        seen.add(name)
