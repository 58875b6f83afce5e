"""Appended blocks, proofs and revocation, including tokens that no verb would write."""

import base64
import hashlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from biscuit_auth import Algorithm, Biscuit, BlockBuilder, KeyPair, PrivateKey
from contextful_ref.authority.attenuation import attenuate
from contextful_ref.authority.credential import Subject
from contextful_ref.authority.grant import Grant, Tenant
from contextful_ref.authority.issuance import IssuancePolicy, mint
from contextful_ref.authority.network import NetworkAdmission
from contextful_ref.authority.possession import (
    Nonce,
    NonceCache,
    check_proof,
    spend_on_disk,
    thumbprint,
)
from contextful_ref.authority.revocation import Revocations, Scope, Unavailable, raise_epoch
from contextful_ref.authority.verification import verify
from contextful_ref.base.errors import Refusal
from cryptography.hazmat.primitives.asymmetric import utils
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

KEYS = KeyPair()
HOLDER = Ed25519PrivateKey.from_private_bytes(bytes(32))
THUMBPRINT = thumbprint(HOLDER.public_key().public_bytes_raw())
ACME = Tenant("shop/orders", "acme")
SCOPED = Grant(("read",), ("shop/*",), ("daily",), ACME, max_rows=5)
KEPT = {"tenant": {"table": "shop/orders", "value": "acme"}}


def minted(*grants, key=KEYS.private_key, lifetime_seconds=60, incognito=False, **options):
    subject = Subject(agent="a", zone="on-prem:hq", incognito=incognito)
    policy = IssuancePolicy("aud", 86_400)
    now = time.time_ns()
    return mint(key, policy, subject, grants, now=now, lifetime_seconds=lifetime_seconds, **options)


def appended(token, source="grant(0, {grant});", **grant):
    block = BlockBuilder(source, {"grant": json.dumps(grant)} if "{grant}" in source else {})
    return Biscuit.from_base64(token, KEYS.public_key).append(block).to_base64()


def verified(token):
    return verify(token, [KEYS.public_key], "aud")


def refused(call, *arguments):
    with pytest.raises(Refusal) as caught:
        call(*arguments)
    return caught.value.identifier


def encoded(content):
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()


def proof(**changes):
    jwk = {"kty": "OKP", "crv": "Ed25519", "x": encoded(HOLDER.public_key().public_bytes_raw())}
    claims = {"htm": "POST", "htu": "/mcp", "bd": encoded(hashlib.sha256(b"{}").digest())}
    claims |= {"iat": int(time.time()), "jti": "1"} | changes
    header = {"typ": "dpop+jwt", "alg": "EdDSA", "jwk": jwk}
    signed = ".".join(encoded(json.dumps(part).encode()) for part in (header, claims))
    return f"{signed}.{encoded(HOLDER.sign(signed.encode()))}"


@pytest.fixture
def admit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "denied").touch()
    revocations = Revocations(tmp_path, tmp_path / "denied", None)
    admission = NetworkAdmission([KEYS.public_key], "aud", revocations, NonceCache(2))
    return lambda token, proof=None: admission.admit(f"DPoP {token}", proof, "POST", "/mcp", b"{}")


def test_a_block_inherits_what_it_leaves_out():
    child = appended(minted(SCOPED), tables=["shop/orders"], **KEPT)

    assert verified(child).credential.grants == (
        Grant(("read",), ("shop/orders",), ("daily",), ACME, max_rows=5),
    )


@pytest.mark.parametrize(
    ("grant", "identifier"),
    [
        (KEPT | {"actions": ["write"]}, "AttenuationWidens"),
        (KEPT | {"tables": ["shop*"]}, "AttenuationWidens"),
        (KEPT | {"templates": ["*"]}, "AttenuationWidens"),
        (KEPT | {"max_rows": 6}, "AttenuationWidens"),
        (KEPT | {"tables": ["shop/a"] * 3000}, "ProfileEvaluationBudget"),
        ({"tenant": {"table": "shop/orders", "value": "ACME"}}, "AttenuationTenantDropped"),
        ({}, "AttenuationTenantDropped"),
    ],
)
def test_admission_refuses_a_wider_grant(grant, identifier):
    assert refused(verified, appended(minted(SCOPED), **grant)) == identifier


@pytest.mark.parametrize(
    ("source", "identifier"),
    [
        ("exp(99999999999);", "AttenuationExpiryExtended"),
        ('sub("on_behalf_of", "boss");', "AuthoritySubjectRebound"),
        ('sub("zone", "local:device");', "AuthoritySubjectRebound"),
        ("incognito(false);", "AttenuationWidens"),
        ('cnf("another");', "AttenuationWidens"),
        ('owner("store");', "ProfileElementUnrecognized"),
    ],
)
def test_admission_refuses_any_other_gain(source, identifier):
    parent = minted(SCOPED, incognito=True, holder=THUMBPRINT)

    assert refused(verified, appended(parent, source)) == identifier


def test_a_grandchild_cannot_take_back_what_the_child_gave_up():
    child = appended(minted(SCOPED), max_rows=2, **KEPT)

    assert refused(verified, appended(child, max_rows=5, **KEPT)) == "AttenuationWidens"


def test_leaving_out_a_grant_lifts_neither_its_ceiling_nor_its_scope():
    capped = minted(Grant(("read",), ("*",)), Grant(("read",), ("big",), max_rows=1))
    scoped = minted(Grant(("read",), ("other",)), SCOPED)

    assert verified(appended(capped, tables=["small"])).credential.allows("read", "small")
    assert refused(verified, appended(capped, tables=["*"])) == "AttenuationWidens"
    assert refused(verified, appended(scoped, tables=["other"])) == "AttenuationTenantDropped"


def test_giving_up_a_table_does_not_free_a_template_from_its_limits():
    runner = Grant(("read",), ("other",), ("daily",))
    scoped = minted(runner, Grant(("read",), ("shop/*",), tenant=ACME))
    capped = minted(runner, Grant(("read",), ("shop/*",), max_rows=1))
    other, both = Grant(tables=("other",)), Grant(tables=("other", "shop/orders"))

    assert refused(attenuate, scoped, other, None, False) == "AttenuationTenantDropped"
    assert refused(attenuate, capped, other, None, False) == "AttenuationWidens"
    assert attenuate(minted(SCOPED), Grant(tables=("shop/items",)), None, False)
    assert attenuate(
        minted(runner, Grant(("read",), ("shop/orders",), tenant=ACME)), both, None, False
    )


def test_attenuating_several_grants_keeps_each_one_s_share():
    parent = minted(Grant(("read",), ("other",)), Grant(("read",), ("shop/*",), tenant=ACME))

    child = verified(attenuate(parent, Grant(tables=("other",)), None, False)).credential

    assert child.allows("read", "other")
    assert not child.allows("read", "shop/orders")
    assert refused(attenuate, parent, Grant(tables=("*",)), None, False) == "AttenuationWidens"


def test_a_block_cannot_launder_a_long_lived_bearer(admit):
    bound_later = appended(minted(lifetime_seconds=3601), f'cnf("{THUMBPRINT}");')

    assert refused(admit, bound_later, proof()) == "BearerLifetimeExceeded"
    assert admit(minted(lifetime_seconds=3601, holder=THUMBPRINT), proof()).subject.agent == "a"


@pytest.mark.parametrize(
    "text",
    [
        *(None, "", "a.b", "é.é.é", "e30.e30.", "W10.e30.", "x" * 20_000),
        *(proof(iat="1000"), proof(iat=699), proof(iat=1031), proof(iat=1000, jti=7)),
        *(proof(iat=1000, htm="GET"), proof(iat=1000, htu="/"), proof(iat=1000, bd="")),
        proof(iat=1000).rpartition(".")[0] + "." + encoded(bytes(64)),
    ],
    ids=lambda text: str(text)[-8:].encode().hex(),
)
def test_a_faulty_proof_is_refused(text):
    request = (THUMBPRINT, "POST", "/mcp", b"{}", 1000)

    assert check_proof(proof(iat=700), *request).lapses == 1000
    assert check_proof(proof(iat=1030), *request).lapses == 1330
    assert refused(check_proof, text, *request) == "PossessionProofInvalid"


def test_one_of_many_simultaneous_copies_of_a_proof_is_admitted(admit):
    token, text = minted(holder=THUMBPRINT), proof()

    with ThreadPoolExecutor(8) as pool:
        faults = [call.exception() for call in [pool.submit(admit, token, text) for _ in range(32)]]

    assert [fault.identifier for fault in faults if fault] == ["PossessionProofReplayed"] * 31


def test_a_full_cache_forgets_nothing_until_a_nonce_lapses():
    cache = NonceCache(1)
    cache.spend(Nonce("a", 100), 0)

    assert refused(cache.spend, Nonce("b", 400), 100) == "NonceCacheFull"
    assert refused(cache.spend, Nonce("a", 100), 100) == "PossessionProofReplayed"
    cache.spend(Nonce("b", 400), 102)


def test_a_local_nonce_is_remembered_on_disk(tmp_path):
    spend_on_disk(tmp_path, Nonce("a", 100), 0)
    spend_on_disk(tmp_path, Nonce("b", 100), 0)

    assert refused(spend_on_disk, tmp_path, Nonce("a", 100), 0) == "PossessionProofReplayed"


def test_a_remembered_token_meets_each_change_to_the_denylist(admit, tmp_path):
    parent = minted(SCOPED)
    child = attenuate(parent, Grant(), None, False)
    running, denylist = admit(child), tmp_path / "denied"

    denylist.write_text(f"\ufeff {running.revocation_id.upper()} # leaked\r\n\r\n", "utf-8")
    assert refused(admit, child) == refused(running.recheck) == "AuthorityRevoked"
    assert admit(parent).revocation_id != running.revocation_id
    denylist.write_text(f"# {running.revocation_id}")
    assert admit(child) == running
    denylist.write_text(running.revocation_id, "utf-16")
    with pytest.raises(Unavailable):
        admit(parent)


def test_an_epoch_ends_its_scope_alone_and_its_ledger_must_stay(admit, tmp_path):
    scoped, other = minted(SCOPED), minted()
    assert admit(scoped).epoch == 0

    assert raise_epoch(None, Scope("aud", tenant='"\x7f\n😀')) == 1
    assert raise_epoch(None, Scope("aud", tenant="acme")) == 2

    assert refused(admit, scoped) == "AuthorityRevoked"
    assert (admit(other).epoch, admit(minted(SCOPED, epoch=2)).epoch) == (0, 2)
    (tmp_path / ".contextful/keyset.toml").unlink()
    assert refused(admit, scoped) == "KeySetLedgerUnavailable"


def test_both_spellings_of_a_denylisted_ecdsa_signature_are_denied(tmp_path):
    keys = KeyPair.from_private_key(PrivateKey.from_bytes(b"\1" * 32, Algorithm.Secp256r1))
    token = minted(key=keys.private_key)
    own = verify(token, [keys.public_key], "aud").credential.revocation_id
    r, s = utils.decode_dss_signature(bytes.fromhex(own))
    order = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
    (tmp_path / "denied").write_text(utils.encode_dss_signature(r, order - s).hex())

    listed = verify(
        token, [keys.public_key], "aud", Revocations(tmp_path, tmp_path / "denied", None)
    )

    assert refused(listed.check_standing) == "AuthorityRevoked"
