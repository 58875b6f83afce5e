"""Signatures over the chain's tip, whose hash covers every entry before it.

A signature is a Biscuit with one fact, so it takes the issuer's keys as they are, in either
algorithm. It has none of a credential's facts, and no server admits it as one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from biscuit_auth import Biscuit, BiscuitBuilder, BiscuitValidationError, PrivateKey, PublicKey

from contextful_ref.audit.entries import Link
from contextful_ref.audit.files import Tip
from contextful_ref.authority.keys import pin_of
from contextful_ref.base.errors import Refusal


@dataclass(frozen=True)
class Signer:
    key: PrivateKey
    pins: Sequence[PublicKey]  # whose earlier signatures it will continue from

    def __post_init__(self) -> None:
        # spec: disclosure.record.read-signer
        if pin_of(self.key) not in map(str, self.pins):
            raise Refusal("IssuerKeyUnresolvable", "--issuer-key matches none of the pins")

    def sign(self, end: Link) -> Tip:
        return Tip(*end, signature=self.sign_fact(_fact(end)))

    def sign_fact(self, fact: str) -> str:
        return BiscuitBuilder(fact).build(self.key).to_base64()


def _fact(end: Link) -> str:
    return f'audit_tip("{end.entry_hash}");'


def signing_pin(tip: Tip, pins: Sequence[PublicKey]) -> str:
    """The pin of the key that signed this tip."""
    pin = pin_that_signed(tip.signature or "", _fact(tip.link), pins)
    if pin is None:
        raise Refusal("AuditChainBroken", "no pinned key signed the chain's tip")
    return pin


def pin_that_signed(signature: str, fact: str, pins: Sequence[PublicKey]) -> str | None:
    for pin in pins:
        try:
            signed = Biscuit.from_base64(signature, pin)
        except BiscuitValidationError:
            continue
        # Anyone can append a block to a Biscuit, so only the first counts.
        if signed.block_source(0).strip() == fact:
            return str(pin)
    return None
