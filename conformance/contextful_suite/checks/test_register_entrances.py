"""Admission is the same on each route, under each spelling of the `Authorization` header."""

from functools import partial

import pytest

from contextful_suite import Holder, needs, query_message, requirement, shared_world
from contextful_suite.checks.listening import NOTIFICATION, UPGRADE, reply_to
from contextful_suite.harness.jsonrpc import encode

admission = shared_world("admission")

HOLDER, STRANGER = Holder(), Holder()
SCHEMES = ("Bearer", "bearer", "DPoP", "DPOP")
POSTED = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
# Admission comes before a claim is judged, so that route's body need be no claim.
ENTRANCES = {
    "call": ("POST", "/mcp", POSTED, encode(query_message("SELECT count(*) FROM notes"))),
    "notification": ("POST", "/mcp", POSTED, encode(NOTIFICATION)),
    "unseen-run": ("GET", "/runs/unseen/stream", UPGRADE, b""),
    "landed-run": ("GET", "/runs/r1/stream", UPGRADE, b""),
    "claim": ("POST", "/memory/claims", POSTED, b"{}"),
}
each_entrance = pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[needs("memory")] if name == "claim" else []) for name in ENTRANCES],
)


class Entrance:
    def __init__(self, listener, name):
        self._listener = listener
        self._method, self._path, self._headers, self._body = ENTRANCES[name]
        self._own_identifier = "RunStreamUnauthorized" if name.endswith("run") else None

    def proof(self, signer=HOLDER, **changes):
        request = {"body": self._body, "method": self._method, "target": self._path}
        return signer.proof(**request | changes)

    def ask(self, who, scheme=None, **headers):
        if scheme:
            headers["authorization"] = f"{scheme} {who.credential}"
        fields = self._headers | headers
        request = self._listener.rendered(self._method, self._path, who, fields, self._body)
        return reply_to(self._listener, request)

    def admits(self, who, scheme=None, **headers):
        return self.ask(who, scheme, **headers).status not in (401, 503)

    def assert_refuses(self, identifier, who, scheme=None, **headers):
        reply = self.ask(who, scheme, **headers)

        assert reply.status == 401, (identifier, scheme)
        assert (self._own_identifier or identifier) in reply.text, scheme

    def assert_refuses_under_each_scheme(self, identifier, who, twin):
        """A spelling under which even the sound `twin` is refused may be refused for any cause."""
        for scheme in SCHEMES:
            for is_proved in (False, True) if who.holder is None else (True,):
                first, second = (self.proof() if is_proved else None for _ in range(2))
                if self.admits(twin, scheme, dpop=first):
                    self.assert_refuses(identifier, who, scheme, dpop=second)
                else:
                    assert not self.admits(who, scheme, dpop=second), scheme


@pytest.fixture
def entrance(admission, name):
    return Entrance(admission.listener, name)


@pytest.fixture
def mint(admission):
    return partial(admission.credential, tables=["notes"])


@requirement("authority.verify.bearer-lifetime", "authority.verify.network-bearer")
@each_entrance
def test_no_scheme_or_stray_proof_admits_a_long_lived_bearer(admission, entrance, mint):
    assert entrance.admits(mint())
    assert entrance.admits(mint(lifetime_seconds=7200, holder=HOLDER))

    for lasting in (admission.caller("veteran"), mint(lifetime_seconds=86_400)):
        entrance.assert_refuses_under_each_scheme("BearerLifetimeExceeded", lasting, mint())


@requirement("authority.verify.bearer-lifetime")
@needs("policy")
@pytest.mark.parametrize(
    "kind",
    [
        {"owner": True},
        {"incognito": True},
        {"subject": {"on_behalf_of": None, "agent": "agent://a"}},
    ],
    ids=["owner", "incognito", "unattributed"],
)
def test_no_kind_of_bearer_may_live_longer_than_an_hour(admission, mint, kind):
    entrance = Entrance(admission.listener, "call")

    entrance.assert_refuses_under_each_scheme(
        "BearerLifetimeExceeded", mint(lifetime_seconds=3601, **kind), mint(**kind)
    )


@requirement("authority.verify.bearer-lifetime")
@needs("policy")
@each_entrance
def test_a_child_is_a_bearer_for_as_long_as_its_root_was_minted(admission, entrance, mint):
    brief, lasting = (
        admission.attenuate(root, tables=["notes"])
        for root in (mint(), admission.caller("veteran"))
    )

    assert entrance.admits(brief)
    entrance.assert_refuses("BearerLifetimeExceeded", lasting)


@requirement("read.register.admission-refused", "authority.verify.network-bearer")
@each_entrance
def test_each_flaw_of_a_bearer_or_a_bound_credential_is_refused_by_name(worlds, entrance, mint):
    # Only a clause of `cli` names the refusal of another audience.
    mismatch = "AudienceMismatch" if "cli" in worlds.profiles else ""
    for holder in (None, HOLDER):
        sound = mint(holder=holder)
        expired = mint(holder=holder, expired=True)
        foreign = mint(holder=holder, audience="contextful://elsewhere")

        assert entrance.admits(sound)
        entrance.assert_refuses_under_each_scheme("AuthorityExpired", expired, sound)
        entrance.assert_refuses_under_each_scheme(mismatch, foreign, sound)


@requirement("read.register.per-request-admission", "read.register.credential-missing")
@each_entrance
def test_an_admitted_credential_opens_nothing_for_one_that_resembles_it(entrance, mint):
    text = mint().credential
    assert entrance.admits(mint())

    entrance.assert_refuses("HttpCredentialMissing", None)
    for at in (len(text) // 2, len(text) - 12):
        damaged = text[:at] + ("B" if text[at] == "A" else "A") + text[at + 1 :]
        assert entrance.ask(damaged).status == 401
    for altered in (text[:-12], text.swapcase()):
        assert entrance.ask(altered).status == 401


@requirement("authority.verify.possession-binding", "authority.verify.possession-invalid")
@each_entrance
def test_no_scheme_spares_a_bound_credential_its_proof(entrance, mint):
    for bound in (mint(holder=HOLDER), mint(holder=HOLDER, lifetime_seconds=7200)):
        assert entrance.admits(bound)

        for scheme in SCHEMES:
            for proof in (None, "", entrance.proof(STRANGER)):
                assert entrance.ask(bound, scheme, dpop=proof).status == 401, scheme
    for changes in ({"method": "PUT"}, {"target": "/runs/other/stream"}, {"body": b"other"}):
        entrance.assert_refuses("PossessionProofInvalid", bound, dpop=entrance.proof(**changes))


@requirement(
    "authority.verify.replay-window",
    "authority.verify.clock-skew",
    "authority.verify.replayed-nonce",
)
@each_entrance
def test_a_proof_is_timely_and_works_once_on_each_route(entrance, mint):
    bound = mint(holder=HOLDER)

    for timely, untimely in ((280, 305), (-25, -50)):
        proof = entrance.proof(age_seconds=timely)
        stale = entrance.proof(age_seconds=untimely)

        entrance.assert_refuses("PossessionProofInvalid", bound, dpop=stale)
        assert entrance.admits(bound, dpop=proof)
        entrance.assert_refuses("PossessionProofReplayed", bound, dpop=proof)


def assert_revocation_holds(worlds, names):
    world = worlds.own("admission")
    mint = partial(world.credential, tables=["notes"], fresh=True)
    leavers, stayers = ([mint(), mint(holder=HOLDER)] for _ in range(2))
    unfit = [None, "not-a-credential", mint(expired=True), world.caller("veteran")]
    entrances = {name: Entrance(world.listener, name) for name in names}

    def statuses(callers):
        return {name: {at.ask(who).status for who in callers} for name, at in entrances.items()}

    def closed_to(callers):
        return [name for name, at in entrances.items() for who in callers if not at.admits(who)]

    for leaver in leavers:
        assert closed_to([leaver]) == []
        world.revoke(leaver)
        assert statuses([leaver]) == {name: {401} for name in names}
    with world.broken("denylist"):
        assert statuses([*stayers, *leavers, *unfit]) == {name: {503} for name in names}
    assert statuses(leavers) == {name: {401} for name in names}
    assert closed_to(stayers) == []


@requirement("read.register.per-request-revocation#1,2")
def test_the_denylist_governs_each_caller_of_each_reading_route(worlds):
    assert_revocation_holds(worlds, [name for name in ENTRANCES if name != "claim"])


@requirement("read.register.per-request-revocation#1,2")
@needs("memory")
def test_the_denylist_governs_each_caller_of_the_claim_route(worlds):
    assert_revocation_holds(worlds, ["claim"])


@requirement("read.register.per-request-revocation")
@needs("policy")
def test_a_child_ends_with_its_listed_parent_and_spares_it(worlds):
    world = worlds.own("admission")
    entrances = [Entrance(world.listener, name) for name in ("call", "notification", "unseen-run")]

    admitted, refused = {"admitted"}, {"refused"}

    def met(*callers):
        return [
            {"admitted" if at.admits(who) else "refused" for at in entrances} for who in callers
        ]

    for holder in (None, HOLDER):
        root = world.credential(tables=["*"], holder=holder, fresh=True)
        listed, parent = (world.attenuate(root, tables=[table]) for table in ("notes", "*"))
        child = world.attenuate(parent, tables=["notes"])
        assert met(root, listed, parent, child) == [admitted] * 4

        world.revoke(listed)
        assert met(root, listed, parent, child) == [admitted, refused, admitted, admitted]
        world.revoke(parent)
        assert met(root, listed, parent, child) == [admitted, refused, refused, refused]


@requirement("authority.verify.network-bearer")
def test_a_bearer_names_the_audience_exactly(admission, mint):
    listener = admission.listen(audience="contextful://east")
    entrance = Entrance(listener, "call")

    assert entrance.admits(mint(audience="contextful://east"))
    for near in ("eas", "east2", "east/more", "EAST"):
        assert entrance.ask(mint(audience=f"contextful://{near}")).status == 401, near
    assert entrance.ask(mint()).status == 401
