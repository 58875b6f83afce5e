"""Finds the project that a command means."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from contextful_ref.base.errors import Refusal
from contextful_ref.base.layout import is_segment
from contextful_ref.manifest.blocks import Manifest
from contextful_ref.manifest.load import declared_name, load_manifest, read_document

MANIFEST_NAME = "contextful.toml"


@dataclass(frozen=True)
class Project:
    name: str
    directory: Path
    declaration: Path

    def __post_init__(self) -> None:
        # spec: store.init.name-conflict
        if not all(is_segment(segment, 255) for segment in self.name.split("/")):
            raise Refusal(
                "StoreProjectNameInvalid",
                f"{self.name!r} is not segments of letters, digits, `.`, `_` and `-` joined by `/`",
            )

    @cached_property
    def store_root(self) -> Path:
        # spec: store.lay-out.store-root
        return self.directory / ".contextful" / "context" / self.name

    @property
    def memory_directory(self) -> Path:
        """Locks, cursors and job records: working state, which holds no row's text."""
        return self.directory / ".contextful" / "memory" / self.name

    @property
    def extractions_directory(self) -> Path:
        return self.memory_directory / "extractions"

    @cached_property
    def manifest(self) -> Manifest:
        """The declaration set, read on first use and then kept."""
        return load_manifest(self.declaration)


def nearest_manifest() -> Path | None:
    here = Path.cwd()
    # spec: store.init.discovery
    candidates = (directory / MANIFEST_NAME for directory in (here, *here.parents))
    return next((path for path in candidates if path.is_file()), None)


def discover(name: str | None, declaration: Path | None) -> Project:
    if name is not None:
        # spec: store.init.default-declaration
        return Project(name, Path.cwd(), declaration or Path.cwd() / MANIFEST_NAME)
    nearest = nearest_manifest()
    name = declared_name(read_document(nearest), nearest) if nearest else None
    # spec: store.init.undiscovered
    if nearest is None or name is None:
        cause = f"{nearest} has no [project] name" if nearest else f"found no {MANIFEST_NAME}"
        raise Refusal("StoreProjectUndiscovered", f"{cause}; run `init`, or pass --project")
    return Project(name, nearest.parent, declaration or nearest)
