"""read.revise: drawn sequences of writes, against a model of the rules."""

from hypothesis import strategies

from contextful_suite import advisory, requirement
from contextful_suite.checks.properties import for_all
from contextful_suite.checks.remembered import claim
from contextful_suite.checks.revising import body, shared_desk
from contextful_suite.model.revision import Belief, revise

desk = shared_desk()

WRITES = strategies.tuples(
    strategies.sampled_from(["cfo", "cfo", "cfo", "ceo"]),
    strategies.sampled_from(["Dana", "Lee", "Kim"]),
    strategies.sampled_from(["curated", "derived"]),
    strategies.sampled_from(["k1", "k2", "k3"]),
)


@requirement(
    "read.revise.supersede",
    "read.revise.weaker-contradiction",
    "read.revise.dedup-key",
    "read.revise.promotion",
)
@advisory("upstream code")
def test_any_sequence_of_writes_leaves_what_the_model_does(desk, seed):
    evidence = {"curated": [], "derived": [desk.weakening]}

    @for_all(seed, strategies.lists(WRITES, min_size=5, max_size=8), examples=6)
    def agrees(writes):
        subject, beliefs = desk.subject(), []

        for predicate, name, tier, key in writes:
            reply = desk.post(body(claim(subject, predicate, name, evidence=evidence[tier]), key))
            assert reply.json["landed"] == revise(beliefs, Belief(predicate, name, tier, key))

        stored = desk.stored(subject)
        places = {row["claim_id"]: place for place, row in enumerate(stored)}
        assert [
            (
                r["predicate"],
                r["object"],
                r["tier"],
                bool(r["valid_to"]),
                places.get(r["superseded_by"]),
            )
            for r in stored
        ] == [(b.predicate, b.object, b.tier, b.has_end, b.successor) for b in beliefs]
