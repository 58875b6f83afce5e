"""Each HTTP request is admitted by its own credential."""

import time
from contextlib import closing
from itertools import product

from contextful_suite import (
    Answer,
    Holder,
    advisory,
    query_message,
    request_message,
    requirement,
    slow,
)
from contextful_suite.checks.listening import FIRST_TITLE, NOTIFICATION, reply_to, stream_request
from contextful_suite.harness.client import GREETING
from contextful_suite.harness.jsonrpc import encode

EMPLOYEE = "SELECT employee FROM payroll"
EACH_METHOD = (
    query_message("SELECT 1"),
    request_message("initialize", GREETING),
    request_message("ping"),
    request_message("tools/list"),
    NOTIFICATION,
)


def upgrade(listener, who, run):
    return reply_to(listener, stream_request(listener, who, run))


@requirement("read.register.per-request-admission")
def test_callers_of_one_listener_each_read_their_own_grants(office, analyst):
    director = office.listener.client(office.caller("director"))
    bound = office.listener.client(office.credential(tables=["payroll"], holder=Holder()))
    bearer = office.listener.client(analyst)

    for _ in range(2):
        assert director.query(EMPLOYEE).cell == office.values["employee"]
        assert bearer.refusal(EMPLOYEE).identifier == "EnforceUnknownRelation"
        assert bearer.query(FIRST_TITLE).cell == "Handbook"
        assert bound.refusal(FIRST_TITLE).identifier == "EnforceUnknownRelation"
        assert bound.query(EMPLOYEE).cell == office.values["employee"]


@requirement("read.register.per-request-admission")
def test_a_kept_connection_does_not_keep_its_first_credential(office, analyst):
    listener = office.listener

    for who, status in ((analyst, 200), (None, 401), ("not-a-credential", 401)):
        wire = listener.begin(office.caller("director"), EMPLOYEE)
        assert wire.receive().answer.cell == office.values["employee"]

        wire.send(listener.framed(who, query_message(EMPLOYEE)))
        # A server that closes each connection after one answer gets the request on another.
        second = wire.receive_or_close() or listener.query(who, EMPLOYEE)
        wire.close()

        assert second.status == status
        assert office.values["employee"] not in second.text


@requirement("read.register.per-request-admission")
@advisory("upstream code")
def test_the_scheme_has_any_case_and_a_bearer_lives_an_hour_at_most(office, analyst):
    lasting = office.credential(tables=["documents"], lifetime_seconds=3601)

    for scheme in ("bearer", "BEARER"):
        headers = {"authorization": f"{scheme} {analyst.credential}"}
        assert office.listener.query(analyst, FIRST_TITLE, headers).status == 200
    assert office.listener.query(lasting, FIRST_TITLE).identifier == "BearerLifetimeExceeded"


@requirement("read.register.credential-missing")
def test_a_request_without_a_credential_reads_nothing(office, analyst):
    assert office.listener.query(analyst, FIRST_TITLE).answer.cell == "Handbook"

    for message in (query_message(FIRST_TITLE), *EACH_METHOD):
        reply = office.listener.post(None, message)

        assert (reply.status, reply.identifier) == (401, "HttpCredentialMissing")
        assert "Handbook" not in reply.text


@requirement("read.register.credential-missing")
@advisory("upstream code")
def test_an_unknown_scheme_or_an_empty_credential_counts_as_no_credential(office, analyst):
    for authorization in (None, "Bearer", f"Basic {analyst.credential}"):
        reply = office.listener.query(analyst, FIRST_TITLE, {"authorization": authorization})

        assert (reply.status, reply.identifier) == (401, "HttpCredentialMissing")
        assert "Bearer" in reply.headers.get("www-authenticate", "")


@requirement("read.register.admission-refused")
def test_a_refused_credential_gets_401_and_its_own_identifier(worlds, office, analyst):
    refused = {
        "SignatureInvalid": "not-a-credential",
        "AuthorityExpired": office.credential(tables=["documents"], expired=True),
        "AudienceMismatch": office.credential(tables=["documents"], audience="contextful://other"),
    }

    assert office.listener.query(analyst, FIRST_TITLE).answer.cell == "Handbook"
    for identifier, who in refused.items():
        for message in (query_message(FIRST_TITLE), *EACH_METHOD):
            reply = office.listener.post(who, message)

            assert reply.status == 401, message["method"]
            # Only a clause of `cli` names the refusal of another audience.
            if identifier != "AudienceMismatch" or "cli" in worlds.profiles:
                assert reply.identifier == identifier, message["method"]
            assert "Handbook" not in reply.text


@requirement("read.register.admission-refused")
@advisory("this project")
def test_a_full_nonce_cache_asks_for_a_retry_and_not_for_another_credential(office, analyst):
    listener = office.listen(variables={"CONTEXTFUL_NONCE_CAPACITY": "1"})
    bound = office.credential(tables=["documents"], holder=Holder())

    statuses = [listener.query(who, FIRST_TITLE).status for who in (bound, bound, analyst)]

    assert statuses == [200, 503, 200]


@requirement("read.register.per-request-revocation#1,2")
def test_the_denylist_is_read_for_each_request_and_fails_closed(worlds):
    world = worlds.own(tables={"notes": {}})
    leaver, stayer = (world.credential(tables=["notes"], fresh=True) for _ in range(2))
    listener = world.listener

    def statuses():
        return [
            listener.query(who, "SELECT count(*) FROM notes").status for who in (leaver, stayer)
        ]

    assert statuses() == [200, 200]
    world.revoke(leaver)
    assert statuses() == [401, 200]
    with world.broken("denylist"):
        assert statuses() == [503, 503]
        assert {listener.post(stayer, message).status for message in EACH_METHOD} == {503}
    assert statuses() == [401, 200]
    assert listener.query(stayer, "SELECT count(*) FROM notes").answer.cell == "0"


@requirement("read.register.per-request-revocation")
def test_a_revoked_credential_is_refused_for_each_method_and_on_a_kept_connection(worlds):
    world = worlds.own(tables={"notes": {}})
    bearer = world.credential(tables=["notes"])
    bound = world.credential(tables=["notes"], holder=Holder())
    listener = world.listener

    for leaver in (bearer, bound):
        wire = listener.begin(leaver, "SELECT 1")
        assert wire.receive().status == 200
        world.revoke(leaver)

        wire.send(listener.framed(leaver, query_message("SELECT 1")))
        kept = wire.receive_or_close()

        assert kept is None or kept.status != 200
        assert {listener.post(leaver, message).status for message in EACH_METHOD} == {401}


@requirement("read.register.per-request-revocation#1,2")
@slow
def test_a_denylist_that_has_long_been_unchanged_is_still_read(worlds):
    world = worlds.own(tables={"notes": {}})
    first, second = (world.credential(tables=["notes"], fresh=True) for _ in range(2))
    listener = world.listener
    world.revoke(first)
    # A server may trust what it knows of a file once that is older than any timestamp's tick.
    time.sleep(3.2)
    assert [listener.query(who, "SELECT 1").status for who in (first, second)] == [401, 200]

    world.revoke(second)

    assert [listener.query(who, "SELECT 1").status for who in (first, second)] == [401, 401]


@requirement("read.register.per-request-revocation")
@advisory("upstream code")
def test_a_denylisted_credential_is_refused_as_revoked(worlds):
    world = worlds.own(tables={"notes": {}})
    leaver = world.credential(tables=["notes"])
    assert world.listener.query(leaver, "SELECT 1").status == 200

    world.revoke(leaver)

    assert world.listener.query(leaver, "SELECT 1").identifier == "AuthorityRevoked"


@requirement("run.project.unauthenticated-upgrade#1,2")
def test_no_stream_opens_before_admission(office, analyst):
    forged = analyst.presenting("not-a-credential")
    expired = office.credential(tables=["documents"], expired=True)

    for run in ("unseen", "r", "r10", "documents"):
        assert upgrade(office.listener, office.caller("director"), run).status == 404
    for who in (None, forged, expired):
        for run in ("r1", "unseen"):
            reply = upgrade(office.listener, who, run)

            assert reply.status == 401
            assert "RunStreamUnauthorized" in reply.text


@requirement("run.project.unauthenticated-upgrade")
@advisory("this project")
def test_an_admitted_caller_gets_the_stream_of_a_landed_run(office, analyst):
    assert upgrade(office.listener, analyst, "r1").status == 101


@requirement("read.register.per-request-admission")
def test_callers_who_differ_only_in_their_grants_share_nothing_on_any_tool(office):
    def asks(who):
        client = office.listener.client(who)
        outcomes = [
            client.attempt("context.query", sql=EMPLOYEE),
            client.attempt("context.describe", table="payroll"),
        ]
        listed = [entry["table"] for entry in client.describe()["tables"]]
        told = ["answered" if isinstance(each, Answer) else "refused" for each in outcomes]
        return [*told, "listed" if "payroll" in listed else "unlisted"]

    granted, denied = ["answered", "answered", "listed"], ["refused", "refused", "unlisted"]

    for holder in (None, Holder()):
        wide, narrow = (
            office.credential(tables=[table], holder=holder) for table in ("*", "documents")
        )

        assert [asks(who) for who in (wide, narrow, wide)] == [granted, denied, granted]

    # A child may share its parent's identifier. Either of the two may be the first to arrive.
    for holder, order in product((None, Holder()), ((True, False, True), (False, True, False))):
        parent = office.credential(tables=["documents", "payroll"], holder=holder)
        child = office.attenuate(parent, tables=["documents"])

        for is_parent in order:
            assert asks(parent if is_parent else child) == (granted if is_parent else denied), order


@requirement("read.register.per-request-admission")
def test_requests_that_overlap_keep_their_own_credentials(office, analyst):
    director = office.caller("director")
    callers = [director, analyst] * 4
    requests = [office.listener.framed(who, query_message(EMPLOYEE)) for who in callers]
    wires = [office.listener.socket() for _ in callers]

    for part in (slice(None, -1), slice(-1, None)):
        for wire, request in zip(wires, requests, strict=True):
            wire.send(request[part])

    for who, wire in zip(callers, wires, strict=True):
        with closing(wire):
            assert (office.values["employee"] in wire.receive().text) == (who is director)


@requirement("read.register.credential-missing")
def test_a_credential_outside_the_authorization_header_is_none(office, analyst):
    listener, token = office.listener, analyst.credential
    elsewhere = [
        {"cookie": f"token={token}"},
        {"x-api-key": token},
        {"dpop": Holder().proof(encode(query_message(FIRST_TITLE)))},
    ]

    replies = [listener.query(None, FIRST_TITLE, headers) for headers in elsewhere]

    assert {(each.status, each.identifier) for each in replies} == {(401, "HttpCredentialMissing")}
