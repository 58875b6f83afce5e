"""Scratch copies of the reference. The checkout is never touched."""

import compileall
import os
import py_compile
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import cache_from_source
from pathlib import Path

from contextful_kit.mutants.model import Mutant


@contextmanager
def snapshot(package: Path) -> Iterator[Path]:
    """Yield a compiled copy of the package, which stays as it is if someone edits the original."""
    with tempfile.TemporaryDirectory(prefix="mutants-", ignore_cleanup_errors=True) as folder:
        copy = Path(folder, package.name)
        shutil.copytree(package, copy, ignore=shutil.ignore_patterns("__pycache__"))
        compile_package(copy)
        yield copy


def compile_package(package: Path) -> None:
    # By hash: a mutant may have its original's size and its second of modification.
    by_hash = py_compile.PycInvalidationMode.CHECKED_HASH
    compileall.compile_dir(package, quiet=2, invalidation_mode=by_hash)


@contextmanager
def variant(original: Path, mutant: Mutant | None = None) -> Iterator[Path]:
    """Yield a folder for PYTHONPATH that holds the snapshot `original`, with the mutant in it."""
    with tempfile.TemporaryDirectory(dir=original.parent, ignore_cleanup_errors=True) as folder:
        copy = shutil.copytree(original, Path(folder, original.name), copy_function=os.link)
        for name, source in [(mutant.file, mutant.source), *mutant.further] if mutant else ():
            file = copy / name
            # Both are hard links, so writing through them would change every other variant.
            file.unlink()
            if file.suffix == ".py":
                Path(cache_from_source(str(file))).unlink(missing_ok=True)
            file.write_text(source, encoding="utf-8")
        yield Path(folder)
