"""The memory of accepted proofs, which stops any of them from working twice."""

import heapq
import threading
from pathlib import Path

from contextful_ref.authority.possession import Nonce
from contextful_ref.authority.revocation import Unavailable
from contextful_ref.base.errors import ContextfulError, Refusal

NONCE_FILE = Path(".contextful/proof-nonces")
DEFAULT_CAPACITY = 100_000


class NonceCache:
    def __init__(self, capacity: int = DEFAULT_CAPACITY) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._digests: set[str] = set()
        self._by_lapse: list[tuple[int, str]] = []

    def spend(self, nonce: Nonce, now: int) -> None:
        with self._lock:
            # A second's grace, since another thread may have read the clock before this one.
            while self._by_lapse and self._by_lapse[0][0] < now - 1:
                self._digests.remove(heapq.heappop(self._by_lapse)[1])
            # spec: authority.verify.replayed-nonce
            if nonce.digest in self._digests:
                raise _replayed()
            # spec: authority.verify.nonce-cache
            if len(self._digests) >= self._capacity:
                raise Unavailable("NonceCacheFull", "too many recent proofs; try again shortly")
            self._digests.add(nonce.digest)
            heapq.heappush(self._by_lapse, (nonce.lapses, nonce.digest))


def spend_on_disk(directory: Path, nonce: Nonce, now: int) -> None:
    """Spend a local proof. Each verb is a process of its own, so the memory is a file."""
    from contextful_ref.base.disk import locked, write_file

    path = directory / NONCE_FILE
    with locked(path.with_name(f".{path.name}.lock")):
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines() if path.exists() else []
            spent = {digest: int(lapses) for digest, lapses in map(str.split, lines)}
        except ValueError:
            raise ContextfulError(f"{path} is damaged; delete it in five minutes") from None
        if nonce.digest in spent:
            raise _replayed()
        spent[nonce.digest] = nonce.lapses
        live = (f"{digest} {lapses}\n" for digest, lapses in spent.items() if lapses >= now - 1)
        write_file(path, "".join(live).encode())


def _replayed() -> Refusal:
    return Refusal("PossessionProofReplayed", "the proof's `jti` has been used before")
