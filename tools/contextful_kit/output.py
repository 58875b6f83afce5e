"""Writing a finished document."""

from contextlib import suppress
from pathlib import Path

from contextful_kit.problems import KitError


def save(file: Path, content: bytes) -> None:
    """Replace `file` whole, so that a reader never finds half of it."""
    if file.exists() and not file.is_file():
        raise KitError(f"cannot write {file}: it is not a regular file")
    target = file.resolve()
    draft = target.with_name(f"{target.name}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(target)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise KitError(f"cannot write {file}: {error.strerror}") from None
