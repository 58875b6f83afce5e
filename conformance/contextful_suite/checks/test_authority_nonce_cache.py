"""authority.verify: a nonce cache that is full."""

import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPException

from contextful_suite import Holder, advisory, requirement, shared_world, slow
from contextful_suite.checks.listening import reply_to, stream_request
from contextful_suite.harness.errors import Blocked, TargetBroke
from contextful_suite.harness.jsonrpc import encode
from contextful_suite.harness.process import OUTPUT_CAP_BYTES

admission = shared_world("admission")

CAPACITY = 100_000
# A nonce lapses after 300 s, and the last requests need some of that.
FILLING_SECONDS = 280
PROOFS_TO_JUDGE_THE_PACE = 2000
CONNECTIONS = 16
# The cheapest request that has to be admitted: it is answered with 202, and reads nothing.
NOTIFICATION = encode({"jsonrpc": "2.0", "method": "notifications/initialized"})


def spend_nonces(listener, caller, count, deadline_seconds):
    """Send fresh proofs, each of which must be admitted, and keep them out of the transcript."""
    headers = {
        "Authorization": f"DPoP {caller.credential}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    began = time.monotonic()
    with ExitStack() as held:
        # Each is kept where the server allows it, and otherwise opens again.
        connections = [
            held.enter_context(closing(HTTPConnection(*listener.address, deadline_seconds)))
            for _ in range(CONNECTIONS)
        ]
        for done in range(0, count, CONNECTIONS):
            batch = connections[: count - done]
            statuses = post_proofs(batch, listener.path, headers, caller.holder)
            assert statuses == [202] * len(batch), f"after {done} proofs of {count}"
            needed = (time.monotonic() - began) / max(done, 1) * count
            if done >= PROOFS_TO_JUDGE_THE_PACE and needed > FILLING_SECONDS:
                raise Blocked(f"at this pace the cache fills in {needed:.0f} s, and nonces lapse")


def post_proofs(connections, path, headers, holder):
    """The server checks one proof while the next is signed."""
    try:
        for connection in connections:
            proof = holder.proof(NOTIFICATION, target=path)
            connection.request("POST", path, NOTIFICATION, {**headers, "DPoP": proof})
        responses = [connection.getresponse() for connection in connections]
        for response in responses:
            response.read(OUTPUT_CAP_BYTES)
    except (OSError, HTTPException) as error:
        raise TargetBroke(f"the target gave no HTTP response: {error!r}") from None
    return [response.status for response in responses]


def assert_full_at(capacity, listener, world, deadline_seconds):
    bound = world.credential(tables=["notes"], holder=Holder())
    oldest = {"DPoP": bound.holder.proof(NOTIFICATION, target=listener.path)}
    assert listener.post(bound, NOTIFICATION, oldest).status == 202
    spend_nonces(listener, bound, capacity - 1, deadline_seconds)

    further = listener.post(bound, NOTIFICATION)
    replayed = listener.post(bound, NOTIFICATION, oldest)
    still_full = listener.post(bound, NOTIFICATION)

    assert (further.status, still_full.status) == (503, 503)
    # The cache is the server's, and neither one holder's nor one route's. A bearer needs none.
    neighbour = world.credential(tables=["notes"], holder=Holder())
    assert listener.query(neighbour, "SELECT 1").status == 503
    assert reply_to(listener, stream_request(listener, bound)).status == 503
    assert listener.query(world.caller("bearer"), "SELECT 1").status == 200
    # Either fault may be found first.
    assert replayed.status == 503 or replayed.identifier == "PossessionProofReplayed"


@requirement("authority.verify.nonce-cache")
@advisory("this project")
def test_a_cache_made_small_refuses_further_proofs_and_forgets_none(admission, deadline_seconds):
    listener = admission.listen(variables={"CONTEXTFUL_NONCE_CAPACITY": "5"})

    assert_full_at(5, listener, admission, deadline_seconds)


@requirement("authority.verify.nonce-cache#1,2", "read.register.admission-refused")
@slow
def test_the_proof_after_the_hundred_thousandth_gets_503(admission, deadline_seconds):
    assert_full_at(CAPACITY, admission.listen(), admission, deadline_seconds)
