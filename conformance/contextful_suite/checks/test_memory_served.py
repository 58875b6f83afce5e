"""read.revise: `POST /memory/claims`."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

from contextful_suite import Holder, advisory, needs, requirement, unordered
from contextful_suite.checks.remembered import CLAIMS, WRITER, cite, claim, shaped
from contextful_suite.checks.revising import (
    ACTOR,
    AGENT,
    FADING,
    SESSION,
    body,
    post,
    shared_desk,
    uncited,
)

desk = shared_desk()

READER = {"tables": ["*"]}
READING_TOOLS = {"memory.recall", "memory.explain", "memory.traverse"}
BROWSER = {"origin": "http://localhost"}


def malformed_bodies(subject):
    stated = claim(subject)
    return [
        b"{not json",
        b"",
        json.dumps(body(stated)).encode() + b" and more",
        body(stated, mood=None),
        body(stated, mood="sure"),
        body(claim(subject, mood="sure")),
        body(claim(subject, scope="mine")),
        body(claim(subject, scope="")),
        body(claim(subject, scope=f"console:{ACTOR}:{SESSION}")),
        body(stated, ""),
        body(stated, scope="mine"),
        body(stated, observed_at="2021-03-01T00:00:00Z"),
        json.dumps(body(stated)).encode()[:-1],
        json.dumps(body(stated)).encode().replace(b"Dana", b"Da\xffna"),
    ]


@requirement("read.revise.served-write")
def test_the_claim_route_writes_under_the_requests_own_credential(desk):
    subject, listener = desk.subject(), desk.world.listener
    expired = desk.world.credential(
        subject={"on_behalf_of": ACTOR, "task": SESSION}, expired=True, **WRITER
    )
    other = body(claim(subject, object="Lee"), "k2")

    desk.post(body(claim(subject)))
    turned_away = [post(listener, who, other) for who in (None, "not-a-credential", expired)]
    read_only = desk.post(other, by=desk.writer(READER))

    assert [reply.status for reply in turned_away] == [401, 401, 401]
    assert read_only.status >= 400
    assert desk.cells(subject, "object") == [["Dana"]]


@requirement("read.synthesize.attribution")
@needs("memory")
def test_a_served_claim_names_the_principal_of_its_request(desk):
    subject, other = desk.subject(), "user://bob"

    desk.post(body(claim(subject)))
    desk.post(body(claim(subject, object="Lee"), actor=other), by=desk.writer(on_behalf_of=other))

    assert dict(desk.cells(subject, "object", "_authored_by")) == {"Dana": ACTOR, "Lee": other}


@requirement("read.revise.served-write")
def test_the_claim_route_writes_to_the_table_named_and_only_under_a_grant_on_it(desk):
    subject = desk.subject()
    narrow = desk.writer(WRITER | {"tables": [FADING, CLAIMS[:-1], CLAIMS + "2"]})
    desk.post(body(claim(desk.subject())))

    split = desk.writer({"grants": [READER, WRITER | {"tables": [FADING]}]})

    refused = [desk.post(body(claim(subject)), by=each) for each in (narrow, split)]
    desk.post(body(claim(subject, object="Kim"), into=FADING), by=split)
    desk.post(body(claim(subject, object="Lee"), into=FADING), by=narrow)

    for reply in refused:
        assert reply.status >= 400
    assert desk.stored(subject) == []
    assert [each["object"] for each in desk.stored(subject, FADING)] == ["Kim", "Lee"]


@requirement("read.revise.served-write")
@needs("http")
def test_the_claim_route_asks_for_the_audience_and_the_proof_that_mcp_does(desk):
    subject, holder = desk.subject(), Holder()
    bound = desk.writer(WRITER | {"holder": holder})
    stranger = desk.writer(WRITER | {"audience": "another-store"})
    other = body(claim(subject, object="Lee"), "k2")
    for_mcp = holder.proof(json.dumps(other).encode())

    desk.post(body(claim(subject)), by=bound)
    turned_away = [
        desk.post(other, by=stranger),
        *(desk.post(other, by=bound, headers={"DPoP": proof}) for proof in (None, for_mcp)),
    ]

    assert [reply.status for reply in turned_away] == [401, 401, 401]
    assert desk.cells(subject, "object") == [["Dana"]]


@requirement("read.revise.served-write#2")
def test_a_writer_is_offered_no_more_tools_than_a_reader(desk):
    writer, reader = (desk.world.listener.client(desk.writer(each)) for each in (WRITER, READER))

    assert set(writer.tools()) == set(reader.tools())
    assert {name for name in writer.tools() if name.startswith("memory.")} <= READING_TOOLS


@requirement("read.revise.served-write", "read.revise.served-dedup")
@advisory("upstream code")
def test_the_claim_route_answers_a_write_its_repeat_and_a_reader_in_upstream_s_form(desk):
    subject, scope = desk.subject(), f"console:{ACTOR}:{SESSION}"

    first, repeat = (desk.post(body(claim(subject))) for _ in range(2))
    read_only = desk.post(body(claim(subject)), by=desk.writer(READER))

    ((claim_id,),) = desk.cells(subject, "claim_id")
    assert (first.status, repeat.status) == (200, 200)
    assert first.json == {"landed": True, "scope": scope, "claim_id": claim_id}
    assert repeat.json == {"landed": False, "scope": scope, "claim_id": None}
    assert (read_only.status, read_only.identifier) == (403, "GrantWriteNotCovered")


@requirement("read.revise.served-gates")
def test_a_served_claim_is_revised_and_gated(desk):
    subject = desk.subject()
    outsider = desk.writer({"tables": [CLAIMS, "notes"]})

    desk.post(body(claim(subject)))
    before = desk.believed(subject, outsider)
    desk.post(body(claim(subject, object="Lee", evidence=[cite(1, "people")]), "k2"))

    retired, successor = desk.stored(subject)
    assert retired["superseded_by"] == successor["claim_id"]
    assert retired["valid_to"] == successor["valid_from"]
    assert desk.believed(subject) == ["Lee"]
    assert (before, desk.believed(subject, outsider)) == (["Dana"], [])


@requirement("read.revise.served-scope")
def test_the_actor_and_session_must_be_the_credentials(desk):
    stated = claim(subject := desk.subject())
    desk.post(body(claim(desk.subject())))

    replies = [
        desk.post(body(stated, actor="user://bob")),
        desk.post(body(stated, session="s2")),
        *(
            desk.post(body(stated, **{member: near}))
            for member, own in (("actor", ACTOR), ("session", SESSION))
            for near in (own.upper(), own[:-1], own + "0")
        ),
        desk.post(body(stated, session="s1:"), by=desk.writer(task="s1:")),
        desk.post(body(stated, session=":s1"), by=desk.writer(task=":s1")),
        desk.post(body(stated, session="s1 ")),
        desk.post(body(stated, actor=AGENT), by=desk.writer(agent=AGENT)),
        desk.post(body(stated, actor=SESSION, session=ACTOR)),
        desk.post(body(stated), by=desk.writer(task=None)),
        desk.post(body(stated, session=""), by=desk.writer(task=None)),
        desk.post(body(stated, session=":s1"), by=desk.writer(task=":s1")),
        desk.post(body(stated, actor=SESSION, session=ACTOR)),
        desk.post(body(stated, actor=AGENT), by=desk.writer(agent=AGENT)),
        desk.post(body(stated, actor=f"{ACTOR} ")),
        desk.post(body(stated, session=f" {SESSION}")),
        desk.post(body(stated, session="s2", into=FADING)),
        desk.post(body(stated, session="s2"), by=desk.writer(WRITER | {"tables": [CLAIMS]})),
        desk.post(body(stated, session="s:1"), by=desk.writer(task="s:1")),
    ]

    assert [reply.identifier for reply in replies] == ["MemoryClaimScopeRefused"] * len(replies)
    assert desk.stored(subject) == []


@requirement("read.revise.served-scope#2")
def test_each_actor_and_session_has_a_scope_of_its_own(desk):
    stated = claim(subject := desk.subject())

    senders = [
        (ACTOR, SESSION),
        (ACTOR, "s2"),
        (ACTOR, SESSION.upper()),
        ("user://bob", SESSION),
        (ACTOR + SESSION[0], SESSION[1:]),
    ]

    for actor, session in senders:
        writer = desk.writer(on_behalf_of=actor, task=session)
        desk.post(body(stated, actor=actor, session=session), by=writer)

    assert len({scope for (scope,) in desk.cells(subject, "scope")} - {None}) == len(senders)


@requirement("read.revise.served-scope#2", "read.revise.validity-line")
def test_a_session_revises_its_own_claims_under_any_credential_and_no_others(desk):
    subject = desk.subject()
    desk.write(uncited(subject, "Unscoped"))
    desk.post(body(uncited(subject, "Next door"), session="s10"), by=desk.writer(task="s10"))
    desk.post(body(uncited(subject, "Earlier")))

    desk.post(body(uncited(subject, "Later")), by=desk.writer(WRITER | {"tables": [CLAIMS]}))

    assert [name for name, end in desk.cells(subject, "object", "valid_to") if end] == ["Earlier"]


@requirement("read.revise.browser-request")
def test_a_request_with_an_origin_is_refused_before_its_credential_is_read(desk):
    subject, listener = desk.subject(), desk.world.listener
    desk.post(body(claim(subject)), headers={"x-origin": "http://localhost"})
    other = body(claim(subject, object="Lee"), "k2")

    replies = [
        post(listener, desk.person, other, {"origin": listener.origin}),
        post(listener, desk.person, other, {"origin": "null"}),
        post(listener, desk.person, other, {"ORIGIN": "http://localhost"}),
        post(listener, desk.person, other, {"origin": ""}),
        post(listener, desk.person, body(claim(subject)), BROWSER),
        post(listener, "not-a-credential", other, BROWSER),
        post(listener, None, other, BROWSER),
        post(listener, desk.writer(READER), other, BROWSER),
        post(listener, desk.writer(WRITER | {"expired": True}), other, BROWSER),
        post(listener, desk.person, b"{not json", BROWSER),
        post(listener, desk.person, other, BROWSER | {"sec-fetch-site": "same-origin"}),
    ]

    assert [reply.identifier for reply in replies] == ["MemoryClaimBrowserRefused"] * len(replies)
    assert desk.cells(subject, "object") == [["Dana"]]


@requirement("read.revise.malformed-request")
def test_a_request_that_is_half_understood_writes_nothing(desk):
    subject = desk.subject()

    replies = [desk.post(each) for each in malformed_bodies(subject)]
    desk.post(body(claim(subject, object="Lee")))

    assert [reply.identifier for reply in replies] == ["MemoryClaimMalformed"] * len(replies)
    assert desk.cells(subject, "object") == [["Lee"]]


@requirement("read.revise.malformed-request")
@advisory("upstream code")
def test_the_claim_route_refuses_missing_fields_blank_keys_and_invalid_values(desk):
    whole = body(claim(subject := desk.subject()))
    bodies = [
        *malformed_bodies(subject),
        *({name: whole[name] for name in whole if name != missing} for missing in whole),
        whole | {"dedup_key": " "},
        body(claim(subject, object=" ")),
        body(claim(subject, confidence=2)),
        body(claim(subject, tier="curated")),
        body(claim(subject, evidence=[cite(), cite() | {"mood": "sure"}])),
    ]

    replies = [desk.post(each) for each in bodies]

    assert {(each.status, each.identifier) for each in replies} == {(400, "MemoryClaimMalformed")}


@requirement("read.revise.served-scope", "read.revise.browser-request", "read.revise.served-fault")
@advisory("upstream code")
def test_the_claim_route_s_refusals_have_upstream_s_statuses(desk):
    stated = claim(desk.subject())

    undeclared, unshaped = (desk.post(body(stated, into=name)) for name in ("nowhere", "notes"))

    assert desk.post(body(stated, session="s2")).status == 403
    assert desk.post(body(stated), headers=BROWSER).status == 403
    for reply in (undeclared, unshaped):
        assert (reply.status, reply.identifier) == (503, "MemoryClaimWriteRefused")


@requirement("read.revise.served-dedup#1,2")
def test_a_repeated_request_lands_nothing_even_once_its_claim_is_retired(desk):
    subject = desk.subject()
    first = desk.post(body(claim(subject))).json
    desk.post(body(claim(subject, object="Lee"), "k2"))

    repeat = desk.post(body(claim(subject)))

    assert repeat.status < 300
    assert (first["landed"], repeat.json["landed"]) == (True, False)
    assert first["scope"] == repeat.json["scope"] == desk.stored(subject)[0]["scope"]
    assert desk.believed(subject) == ["Lee"]


@requirement("read.revise.served-dedup#1,2")
def test_only_a_request_with_the_same_key_and_claim_is_a_repeat_on_any_listener(desk):
    subject, shared = desk.subject(), desk.world.listener
    requests = [
        (shared, "Dana", "k1", True),
        (shared, "Dana", "k1", False),
        (shared, "Lee", "k1", True),
        (desk.world.listen(), "Dana", "k1", False),
        (shared, "Dana", "K1", True),
        (shared, "Lee", "k1", False),
        (shared, "Lee", "k" * 80 + "é", True),
        (shared, "Dana", "k" * 80 + "é", True),
        (shared, "Lee", "k" * 80 + "è", True),
        (shared, "Dana", "k" * 80 + "é", False),
    ]

    replies = [
        post(at, desk.person, body(uncited(subject, name), key)) for at, name, key, _ in requests
    ]

    assert [reply.json.get("landed") for reply in replies] == [lands for *_, lands in requests]
    assert {reply.json.get("scope") for reply in replies} == {desk.stored(subject)[0]["scope"]}


@requirement("read.revise.served-dedup#1,2")
def test_a_repeat_is_known_under_another_credential_but_not_in_another_table_or_session(desk):
    stated = uncited(desk.subject())
    renewed = desk.writer(WRITER | {"tables": [CLAIMS]})

    replies = [
        desk.post(body(stated)),
        desk.post(body(stated), by=renewed),
        desk.post(body(stated, into=FADING)),
        desk.post(body(stated, session="s2"), by=desk.writer(task="s2")),
    ]

    assert [reply.json.get("landed") for reply in replies] == [True, False, True, True]


@requirement("read.revise.served-dedup#1,2")
def test_a_repeat_that_overlaps_its_first_write_lands_nothing(desk):
    message = body(uncited(subject := desk.subject()))
    send = partial(post, desk.world.listener, desk.person)

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(send, [message] * 4))

    assert [reply.json.get("landed") for reply in replies] == unordered([True, False, False, False])
    assert len(desk.stored(subject)) == 1


@requirement("read.revise.served-write")
def test_one_grant_must_give_both_the_action_and_the_table(desk):
    message = body(uncited(subject := desk.subject()))
    split, second = (
        desk.writer({"grants": [READER | {"actions": ["read"]}, WRITER | {"tables": [table]}]})
        for table in (FADING, CLAIMS)
    )

    assert desk.post(message, by=split).status >= 400
    assert desk.post(message, by=second).json.get("landed") is True
    assert len(desk.stored(subject)) == 1


@requirement("read.revise.served-write")
@needs("policy")
def test_a_child_writes_only_what_its_narrowing_leaves(desk):
    message = body(uncited(subject := desk.subject()))
    child = partial(desk.world.attenuate, desk.person)

    for narrowed in (child(actions=["read"]), child(tables=[FADING])):
        assert desk.post(message, by=narrowed).status >= 400
    assert desk.post(message, by=child(tables=[CLAIMS])).json.get("landed") is True
    assert len(desk.stored(subject)) == 1


@requirement("read.revise.served-scope", "read.revise.served-write")
def test_a_repeat_passes_the_checks_that_its_first_write_passed(desk):
    message = body(uncited(desk.subject()))
    assert desk.post(message).json.get("landed") is True

    for other in (desk.writer(task="s2"), desk.writer(on_behalf_of="user://bob")):
        assert desk.post(message, by=other).identifier == "MemoryClaimScopeRefused"
    assert desk.post(message, by=desk.writer(READER)).status >= 400
    assert post(desk.world.listener, None, message).status == 401


@requirement("read.revise.served-write")
def test_the_claim_route_stores_the_claim_as_it_was_stated(desk):
    for confidence, name in ((0, "Žofie 雪"), (1, 'O\'Neil "Jr"'), (0.25, "0")):
        subject = desk.subject()

        desk.post(body(claim(subject, object=name, confidence=confidence)))

        assert desk.cells(subject, "object", "confidence") == [[name, confidence]]


@requirement("read.revise.served-gates")
def test_each_citation_of_a_served_claim_gates_it(desk):
    outsider = desk.writer({"tables": [CLAIMS, "notes"]})
    hidden = cite(1, "people")

    for evidence in ([cite(), hidden], [hidden, cite()]):
        desk.post(body(claim(subject := desk.subject(), evidence=evidence)))

        assert (desk.believed(subject), desk.believed(subject, outsider)) == (["Dana"], [])


@requirement("read.revise.served-fault")
def test_a_write_that_the_store_cannot_take_leaves_nothing(cli):
    cli.declare(table=[shaped("claims")])
    token = cli.mint(action=["read", "write"], on_behalf_of=ACTOR, task=SESSION)
    listener, request = cli.serve(), body(claim(object="Lee"), "k2", into="claims")
    post(listener, token, body(claim(), into="claims"))
    folder = cli.store / "tables" / "claims"

    aside = folder.rename(cli.directory / "aside")
    folder.write_text("a file where the table's folder should be")
    refused = post(listener, token, request)
    folder.unlink()
    aside.rename(folder)

    assert refused.identifier == "MemoryClaimWriteRefused"
    stored = listener.query(token, "SELECT object, valid_to FROM claims").answer
    assert stored.rows == [["Dana", None]]
    assert post(listener, token, request).json["landed"] is True


@requirement("read.revise.concurrent-writes")
def test_concurrent_writers_lose_no_claim_and_leave_one_belief(desk):
    subject, names = desk.subject(), [f"name {number}" for number in range(6)]
    listeners = [desk.world.listener, desk.world.listen()]

    def send(number):
        return post(listeners[number % 2], desk.person, body(uncited(subject, names[number])))

    with ThreadPoolExecutor(len(names)) as pool:
        replies = list(pool.map(send, range(len(names))))

    line = desk.stored(subject)
    assert [reply.json.get("landed") for reply in replies] == [True] * len(names)
    assert sorted(each["object"] for each in line) == names
    assert [(each["valid_to"], each["superseded_by"]) for each in line] == [
        *((later["valid_from"], later["claim_id"]) for _, later in pairwise(line)),
        (None, None),
    ]
