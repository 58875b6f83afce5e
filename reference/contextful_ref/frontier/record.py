"""The signed record of a store's latest erasure."""

import hashlib
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from contextful_ref.audit.entries import canonical
from contextful_ref.base.errors import Refusal

if TYPE_CHECKING:
    from contextful_ref.audit.signing import Signer


class Record(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    store_id: str
    transaction_id: str
    subject_hash: str
    executed_at: str
    tables: tuple[str, ...]
    affected_counts: dict[str, int]
    audit_seq: int
    audit_hash: str
    index_digest: str
    signature: str = ""

    @property
    def fact(self) -> str:
        """What the signature says: the digest of every other member."""
        members = msgspec.structs.asdict(self)
        del members["signature"]
        return f'erasure_frontier("{digest(canonical(members))}");'

    def signed(self, signer: "Signer") -> "Record":
        return msgspec.structs.replace(self, signature=signer.sign_fact(self.fact))


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def incomplete(cause: str) -> Refusal:
    # spec: read.reference.frontier
    return Refusal("ErasureTransactionIncomplete", cause)
