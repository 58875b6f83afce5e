"""authority.verify: proofs of possession, their nonces, and bearers."""

import os
import string
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from contextful_suite import (
    Holder,
    advisory,
    needs,
    query_message,
    request_message,
    requirement,
    shared_world,
)
from contextful_suite.checks.audit_chain import NOTE, land_a_note
from contextful_suite.checks.credentials import refused_start, seconds_from_now
from contextful_suite.checks.listening import CHUNKED, in_chunks, reply_to
from contextful_suite.harness.client import GREETING
from contextful_suite.harness.errors import Blocked
from contextful_suite.harness.jsonrpc import encode

admission = shared_world("admission")

HOLDER = Holder()
BODY = encode(query_message(NOTE))
KEPT = [["kept"]]
INVALID = (401, "PossessionProofInvalid")
REPLAYED = (401, "PossessionProofReplayed")


@pytest.fixture
def bound(admission):
    return admission.credential(tables=["notes"], holder=HOLDER)


@pytest.fixture
def prove(admission, bound):
    """Send the same read under the bound credential, with the proof given."""
    return lambda proof: admission.listener.post(bound, BODY, {"DPoP": proof})


def refused(reply):
    return reply.status, reply.identifier


def promptly(prove, age_seconds):
    """The reply to a proof that the server judged within two seconds of that age."""
    for _ in range(5):
        began = time.monotonic()
        reply = prove(HOLDER.proof(BODY, age_seconds=age_seconds))
        if time.monotonic() - began < 1:
            return reply
    raise Blocked("no request was answered within a second, so a proof's age is uncertain")


@requirement("authority.verify.possession-binding")
def test_a_bound_credential_needs_a_new_proof_on_each_request(admission, bound, prove):
    proof = HOLDER.proof(BODY)

    first = prove(proof)
    without = prove(None)
    as_bearer = admission.listener.post(bound.credential, BODY)
    repeated = prove(proof)
    second = prove(HOLDER.proof(BODY))

    assert (first.answer.rows, second.answer.rows) == (KEPT, KEPT)
    assert (without.status, as_bearer.status, repeated.status) == (401, 401, 401)


@requirement("authority.verify.possession-binding#2")
def test_an_unbound_credential_is_asked_for_no_proof(admission):
    assert admission.listener.post(admission.caller("bearer"), BODY).answer.rows == KEPT


@requirement("authority.verify.possession-invalid")
def test_a_proof_must_be_the_holders_own_and_for_this_very_request(prove):
    stranger = Holder()
    proofs = {
        "absent": None,
        "by another key": stranger.proof(BODY),
        "by another key under the holder's name": stranger.proof(BODY, header={"jwk": HOLDER.jwk}),
        "unsigned": HOLDER.proof(BODY, header={"alg": "none"}).rpartition(".")[0] + ".",
        "for another method": HOLDER.proof(BODY, method="GET"),
        "for a method in another case": HOLDER.proof(BODY, method="post"),
        "for a local verb": HOLDER.proof(method="CLI", target="mcp"),
        "for a path that ends alike": HOLDER.proof(BODY, target="/other/mcp"),
        "for another path": HOLDER.proof(BODY, target="/health"),
        "for another query": HOLDER.proof(BODY, target="/mcp?page=2"),
        "for another body": HOLDER.proof(BODY + b" "),
        "for no body in particular": HOLDER.proof(BODY, bd=None),
    }

    received = {fault: refused(prove(proof)) for fault, proof in proofs.items()}

    assert prove(HOLDER.proof(BODY)).answer.rows == KEPT
    assert received == dict.fromkeys(proofs, INVALID)


@requirement("authority.verify.replay-window")
def test_a_proof_is_good_for_five_minutes(prove):
    assert promptly(prove, age_seconds=298).answer.rows == KEPT
    assert refused(prove(HOLDER.proof(BODY, age_seconds=301))) == INVALID
    for issued in (0, -1, int(time.time()) - 86_400):
        assert refused(prove(HOLDER.proof(BODY, iat=issued))) == INVALID


@requirement("authority.verify.clock-skew")
def test_a_proof_may_be_dated_half_a_minute_ahead(prove):
    assert prove(HOLDER.proof(BODY, age_seconds=-30)).answer.rows == KEPT
    assert refused(promptly(prove, age_seconds=-33)) == INVALID
    for issued in (int(time.time()) + 86_400, int(time.time()) * 1000):
        assert refused(prove(HOLDER.proof(BODY, iat=issued))) == INVALID


@requirement("authority.verify.replayed-nonce")
def test_a_nonce_works_once_even_in_a_proof_signed_anew(prove):
    nonce = Holder().thumbprint
    proof = HOLDER.proof(BODY, jti=nonce)

    first = prove(proof)
    between = prove(HOLDER.proof(BODY))
    again = prove(proof)
    signed_anew = prove(HOLDER.proof(BODY, jti=nonce, age_seconds=5))

    assert (first.answer.rows, between.answer.rows) == (KEPT, KEPT)
    assert (refused(again), refused(signed_anew)) == (REPLAYED, REPLAYED)


@requirement("authority.verify.replayed-nonce")
@advisory("upstream code")
def test_a_refused_proof_does_not_use_up_its_nonce(prove):
    nonce = Holder().thumbprint

    assert refused(prove(HOLDER.proof(b"another body", jti=nonce))) == INVALID
    assert prove(HOLDER.proof(BODY, jti=nonce)).answer.rows == KEPT


@requirement("authority.verify.network-bearer")
def test_a_bearer_needs_the_servers_audience_and_a_life_of_an_hour_at_most(admission):
    elsewhere = admission.credential(tables=["notes"], audience="contextful://elsewhere")
    longer = admission.credential(tables=["notes"], lifetime_seconds=3601)

    assert admission.listener.post(admission.caller("bearer"), BODY).answer.rows == KEPT
    assert admission.listener.post(elsewhere, BODY).status == 401
    assert admission.listener.post(longer, BODY).status == 401


@requirement("authority.verify.bearer-lifetime")
def test_a_bearer_minted_for_over_an_hour_is_refused_however_little_is_left(admission):
    longer = admission.credential(tables=["notes"], lifetime_seconds=3601)

    replies = [admission.listener.post(who, BODY) for who in (longer, admission.caller("veteran"))]

    assert admission.listener.post(admission.caller("bearer"), BODY).answer.rows == KEPT
    assert [refused(reply) for reply in replies] == [(401, "BearerLifetimeExceeded")] * 2


@requirement("authority.verify.bearer-lifetime#2")
def test_a_bound_credential_may_live_for_over_an_hour(admission):
    lasting = admission.credential(tables=["notes"], lifetime_seconds=7200, holder=HOLDER)

    assert admission.listener.post(lasting, BODY).answer.rows == KEPT


@requirement("authority.verify.local-holder-proof")
def test_stdio_admits_a_bound_credential_only_with_its_holders_key(worlds, cli):
    land_a_note(cli)
    thumbprint = cli.succeed("token", "keygen", "--holder", "--out", "holder.seed").stdout.strip()
    cli.succeed("token", "keygen", "--holder", "--out", "stranger.seed")
    token = cli.mint(holder=thumbprint)

    admitted = cli.mcp(token, holder_key="holder.seed").query(NOTE)
    refusals = [refused_start(cli, token), refused_start(cli, token, holder_key="stranger.seed")]

    assert admitted.rows == KEPT
    for refusal in refusals:
        assert "PossessionProofInvalid" in refusal.identifiers or "http" not in worlds.profiles
        assert refusal.stdout == ""


@requirement("authority.verify.local-holder-proof")
def test_a_verb_admits_a_bound_credential_only_with_a_proof_for_that_verb(worlds, cli):
    cli.declare({"notes": {}})
    token = cli.mint(action="write", holder=HOLDER.thumbprint)
    words = [*cli.landing("notes", [{"note": "kept"}]), "--public-key", cli.public_key]

    def presenting(verb):
        proof = verb and HOLDER.proof(method="CLI", target=verb)
        return {"CONTEXTFUL_TOKEN": token, "CONTEXTFUL_DPOP": proof}

    refusals = [cli.refusal(*words, variables=presenting(verb)) for verb in (None, "mcp")]
    cli.succeed(*words, variables=presenting("context land"))

    for refusal in refusals:
        assert "PossessionProofInvalid" in refusal.identifiers or "http" not in worlds.profiles


def claim_route(admission, who, headers=None):
    """Admission comes before the body is judged, so the body need be no claim."""
    fields = {"content-type": "application/json", **(headers or {})}
    return admission.listener.send("POST", "/memory/claims", who, fields, b"{}")


@requirement("authority.verify.possession-binding", "authority.verify.possession-invalid")
@pytest.mark.parametrize(
    "method", ["initialize", "ping", "tools/list", "notifications/initialized"]
)
def test_a_message_that_calls_no_tool_needs_its_proof_too(admission, bound, method):
    message = request_message(method, GREETING if method == "initialize" else None)
    if method.startswith("notifications/"):
        del message["id"]
    proof = HOLDER.proof(encode(message))

    proved, again, bare = (
        admission.listener.post(bound, message, {"DPoP": each}) for each in (proof, proof, None)
    )

    assert proved.status in (200, 202)
    assert (refused(again), refused(bare)) == (REPLAYED, INVALID)


@requirement(
    "authority.verify.possession-invalid",
    "authority.verify.replayed-nonce",
    "authority.verify.bearer-lifetime",
)
@needs("memory")
def test_the_claim_route_admits_by_the_same_rules_and_the_same_nonces(admission, bound, prove):
    def proof(**claims):
        return {"DPoP": HOLDER.proof(b"{}", **{"target": "/memory/claims", **claims})}

    nonce = os.urandom(16).hex()
    assert prove(HOLDER.proof(BODY, jti=nonce)).answer.rows == KEPT

    assert claim_route(admission, bound, proof()).status != 401
    assert refused(claim_route(admission, bound, proof(jti=nonce))) == REPLAYED
    for wrong in ({"DPoP": None}, proof(target="/mcp"), proof(bd=""), proof(age_seconds=400)):
        assert refused(claim_route(admission, bound, wrong)) == INVALID
    veteran = claim_route(admission, admission.caller("veteran"))
    assert refused(veteran) == (401, "BearerLifetimeExceeded")


@requirement("authority.verify.possession-invalid")
@pytest.mark.parametrize("target", ["/mcp/", "/mcp2", "/mc", "/MCP", "/mcp?x=1", ""])
def test_a_proof_for_a_similar_target_is_invalid(prove, target):
    assert refused(prove(HOLDER.proof(BODY, target=target))) == INVALID


@requirement("authority.verify.possession-invalid")
@pytest.mark.parametrize("member", ["htm", "htu", "bd", "iat"])
def test_a_proof_that_leaves_out_a_member_vouches_for_nothing(prove, member):
    assert refused(prove(HOLDER.proof(BODY, **{member: None}))) == INVALID


@requirement("authority.verify.replayed-nonce")
def test_a_proof_is_spent_for_every_credential_of_its_holder(admission, prove):
    other = admission.credential(tables=["notes"], holder=HOLDER, fresh=True)
    proof = HOLDER.proof(BODY)

    assert prove(proof).answer.rows == KEPT
    assert refused(admission.listener.post(other, BODY, {"DPoP": proof})) == REPLAYED


@requirement("authority.verify.possession-binding", "authority.verify.bearer-lifetime")
@needs("policy")
def test_a_child_sheds_neither_the_binding_nor_the_lifetime_of_its_root(admission, bound):
    child = admission.attenuate(bound, tables=["notes"])
    lasting = admission.credential(tables=["notes"], lifetime_seconds=7200)
    shortened = admission.attenuate(lasting, expires=seconds_from_now(600))

    assert admission.listener.post(child, BODY).answer.rows == KEPT
    assert admission.listener.post(child.credential, BODY).status == 401
    assert refused(admission.listener.post(shortened, BODY)) == (401, "BearerLifetimeExceeded")


@requirement("authority.verify.possession-invalid")
def test_a_proof_vouches_for_the_query_that_was_sent_and_no_other(admission, bound):
    def send(who, proved=None):
        proof = proved and HOLDER.proof(BODY, target=proved)
        request = admission.listener.framed(who, BODY, {"DPoP": proof})
        return reply_to(admission.listener, request.replace(b" HTTP/", b"?trace=1 HTTP/", 1))

    replies = [send(bound, target) for target in ("/mcp", "/mcp?trace=2", "/mcp?trace=10")]

    # A server may take a target with a query for an unknown path.
    if send(admission.caller("bearer")).status == 200:
        assert [refused(reply) for reply in replies] == [INVALID] * len(replies)
    assert min(reply.status for reply in replies) >= 400


@requirement("authority.verify.possession-invalid")
def test_a_proof_vouches_for_each_byte_of_a_body_of_any_size(admission, bound):
    for size in (len(BODY) + 1, 5000, 300_000):
        body = BODY.rjust(size - 1) + b" "
        others = (body[:-1] + b"\n", body[:-1], body.replace(b"SELECT", b"select"), b"")

        for other in others:
            reply = admission.listener.post(bound, body, {"DPoP": HOLDER.proof(other)})
            assert refused(reply) == INVALID, size
        assert admission.listener.post(bound, body).answer.rows == KEPT


@requirement("authority.verify.possession-invalid")
def test_a_proof_vouches_for_a_body_that_comes_in_chunks(admission, bound):
    def send(proof):
        head = admission.listener.framed(bound, b"", {**CHUNKED, "DPoP": proof})
        with closing(admission.listener.socket()) as wire:
            wire.send(head + in_chunks(BODY, 16) + b"0\r\n\r\n")
            return wire.receive_or_close()

    # A server may refuse every chunked body, and its answer may be overtaken by a TCP reset.
    honest = send(HOLDER.proof(BODY))
    is_served = honest is not None and honest.status == 200

    for other in (BODY + b" ", BODY[:16], b""):
        reply = send(HOLDER.proof(other))

        assert reply is None or reply.status >= 400, other
        if reply is not None and is_served:
            assert refused(reply) == INVALID, other


@requirement("authority.verify.possession-invalid", "authority.verify.possession-binding")
def test_an_accepted_proof_lends_nothing_to_the_next_request(admission, bound, prove):
    listener, neighbour = admission.listener, Holder()
    assert (
        listener.post(admission.credential(tables=["notes"], holder=neighbour), BODY).status == 200
    )
    accepted = HOLDER.proof(BODY)
    assert prove(accepted).answer.rows == KEPT
    unsigned = HOLDER.proof(BODY).rpartition(".")[0]

    for proof in (None, neighbour.proof(BODY), f"{unsigned}.{accepted.rpartition('.')[2]}"):
        request = listener.framed(bound, BODY, {"DPoP": proof})
        with closing(listener.begin(bound, NOTE)) as wire:
            assert wire.receive().status == 200
            wire.send(request)

            assert refused(wire.receive_or_close() or reply_to(listener, request)) == INVALID


@requirement("authority.verify.replayed-nonce")
def test_a_nonce_is_spent_at_any_age_by_any_answer_and_for_every_holder(admission, bound, prove):
    listener, neighbour = admission.listener, Holder()
    other = admission.credential(tables=["notes"], holder=neighbour)
    refusable = encode(query_message("SELECT * FROM absent"))

    for age, body in ((280, BODY), (-25, BODY), (0, refusable)):
        nonce = os.urandom(16).hex()
        first = listener.post(bound, body, {"DPoP": HOLDER.proof(body, jti=nonce, age_seconds=age)})

        assert first.status == 200
        assert refused(prove(HOLDER.proof(BODY, jti=nonce))) == REPLAYED
        borrowed = {"DPoP": neighbour.proof(BODY, jti=nonce)}
        assert refused(listener.post(other, BODY, borrowed)) == REPLAYED


@requirement("authority.verify.replayed-nonce")
def test_a_nonce_is_remembered_behind_many_that_resemble_it(prove):
    stem = os.urandom(20).hex()
    nonces = [f"{stem}{ending}" for ending in ("", *string.ascii_letters[10:50])]

    assert {prove(HOLDER.proof(BODY, jti=nonce)).status for nonce in nonces} == {200}
    for nonce in (nonces[0], nonces[20], nonces[-1]):
        assert refused(prove(HOLDER.proof(BODY, jti=nonce))) == REPLAYED


@requirement("authority.verify.replayed-nonce")
def test_a_proof_sent_on_several_connections_at_once_works_once(admission, bound):
    request = admission.listener.framed(bound, BODY)

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(partial(reply_to, admission.listener), [request] * 6))

    assert [refused(reply) for reply in replies if reply.status != 200] == [REPLAYED] * 5
