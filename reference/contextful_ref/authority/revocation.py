"""Early withdrawal: the denylist, which names credentials, and the ledger of epochs.

Epochs come from one counter for the whole ledger. A credential signs the counter's value, and
`token revoke` gives a scope the next one, so a single number serves however many scopes apply.
"""

import json
import os
import time
import tomllib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Generic, TypeVar

from contextful_ref.base.clock import SECOND
from contextful_ref.base.disk import locked, write_file
from contextful_ref.base.errors import ContextfulError, Refusal

LEDGER_FILE = Path(".contextful/keyset.toml")
PRINCIPAL_CLASSES = ("delegated", "unattributed")

# Coarser than the timestamps of any file system in use.
_SETTLING_TIME = 3 * SECOND

Content = TypeVar("Content")


class Unavailable(Refusal):
    """The fault is the server's: it cannot tell, just now, whether a credential is good."""


@dataclass(frozen=True)
class Ancestry:
    """All that decides whether a credential has been withdrawn."""

    identifiers: frozenset[str]
    audience: str | None
    tenants: frozenset[str]
    principal_class: str
    epoch: int


@dataclass(frozen=True)
class Scope:
    audience: str
    tenant: str | None = None
    principal_class: str | None = None

    def __post_init__(self) -> None:
        if self.principal_class not in (None, *PRINCIPAL_CLASSES):
            raise Refusal(
                "RevocationPrincipalClassUnknown",
                f"{self.principal_class!r} is not {' or '.join(PRINCIPAL_CLASSES)}",
            )

    def holds(self, ancestry: Ancestry) -> bool:
        return (
            self.audience == ancestry.audience
            and (self.tenant is None or self.tenant in ancestry.tenants)
            and self.principal_class in (None, ancestry.principal_class)
        )


class Revocations:
    """What has been withdrawn as of this moment. An unchanged file costs one `stat`."""

    def __init__(self, directory: Path, denylist: Path | None, ledger: Path | None) -> None:
        self._denylist = _WatchedFile(denylist, _parse_denylist) if denylist else None
        self._ledger = _WatchedFile(ledger or directory / LEDGER_FILE, _parse_ledger)
        self._ledger_expected = ledger is not None

    def check(self, ancestry: Ancestry) -> None:
        # spec: authority.revoke.denylist, authority.revoke.revoked
        if not self.denied().isdisjoint(ancestry.identifiers):
            raise Refusal("AuthorityRevoked", "the credential or an ancestor is on the denylist")
        for scope, epoch in self.epochs().items():
            # spec: authority.revoke.epoch
            if epoch > ancestry.epoch and scope.holds(ancestry):
                raise Refusal("AuthorityRevoked", "the credential's epoch has been revoked")

    def denied(self) -> frozenset[str]:
        try:
            return self._denylist.read() if self._denylist else frozenset()
        except (OSError, ValueError) as error:
            raise Unavailable("DenylistUnavailable", f"the denylist: {_cause(error)}") from None

    def epochs(self) -> dict[Scope, int]:
        try:
            epochs = self._ledger.read()
        except (OSError, ValueError) as error:
            if isinstance(error, FileNotFoundError) and not self._ledger_expected:
                return {}
            raise Unavailable(
                "KeySetLedgerUnavailable", f"the key ledger: {_cause(error)}"
            ) from None
        # Otherwise, deleting the ledger would bring revoked credentials back.
        self._ledger_expected = True
        return epochs


def current_epoch(ledger: Path | None) -> int:
    return max(Revocations(Path(), None, ledger).epochs().values(), default=0)


def raise_epoch(ledger: Path | None, scope: Scope) -> int:

    path = (ledger or LEDGER_FILE).resolve()
    with locked(path.with_name(f".{path.name}.lock")):
        epochs = Revocations(Path(), None, ledger).epochs()
        epochs[scope] = max(epochs.values(), default=0) + 1
        write_file(path, "\n".join(_ledger_entry(*entry) for entry in epochs.items()).encode())
    return epochs[scope]


class _WatchedFile(Generic[Content]):
    """A file's parsed content, read again whenever it may have changed. Safe across threads."""

    def __init__(self, path: Path, parse: Callable[[str], Content]) -> None:
        self._path = str(path.absolute())
        self._parse = parse
        self._known: tuple[object, bytes, Content] | None = None  # stamp, raw bytes, parsed

    def read(self) -> Content:
        status = os.stat(self._path)  # noqa: PTH116 (each request pays for it)
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        known = self._known
        if known and known[0] == stamp:
            return known[2]
        # Two writes within one tick of the file system's clock can leave the same stamp, so a
        # stamp is trusted only once it is old.
        settled = time.time_ns() - status.st_ctime_ns > _SETTLING_TIME
        raw = Path(self._path).read_bytes()
        content = known[2] if known and known[1] == raw else self._parse(raw.decode("utf-8-sig"))
        self._known = (stamp if settled else None, raw, content)
        return content


def _parse_denylist(text: str) -> frozenset[str]:
    if "\0" in text:
        raise ValueError("it is not UTF-8 text")
    # A remark after an identifier must not stop the identifier from matching.
    lines = (line.partition("#")[0] for line in text.lower().splitlines())
    return frozenset(identifier for line in lines for identifier in line.split())


def _parse_ledger(text: str) -> dict[Scope, int]:
    document = tomllib.loads(text)
    epochs: dict[Scope, int] = {}
    try:
        for entry in document.pop("scope", []):
            epoch = entry.pop("epoch")
            if type(epoch) is not int or not all(isinstance(part, str) for part in entry.values()):
                raise TypeError
            scope = Scope(**entry)
            epochs[scope] = max(epoch, epochs.get(scope, 0))
    except (TypeError, KeyError, AttributeError, ContextfulError):
        raise ValueError("a [[scope]] is not as `token revoke` writes it") from None
    if document:
        raise ValueError(f"it has the unknown key {min(document)!r}")
    return epochs


def _ledger_entry(scope: Scope, epoch: int) -> str:
    # A JSON string is a TOML string once DEL is escaped too.
    lines = [
        f"{name} = {json.dumps(value, ensure_ascii=False)}".replace("\x7f", "\\u007f")
        for name, value in (asdict(scope) | {"epoch": epoch}).items()
        if value is not None
    ]
    return "\n".join(["[[scope]]", *lines, ""])


def _cause(error: Exception) -> str:
    # The message may reach a caller over the network, so it leaves out the path.
    return str(error.strerror if isinstance(error, OSError) else error)
