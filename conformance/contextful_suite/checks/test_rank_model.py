"""read.rank: random questions, against the contract's formula in plain Python."""

import math
import random

import pytest
from hypothesis import strategies

from contextful_suite import advisory, requirement
from contextful_suite.checks.properties import for_all
from contextful_suite.checks.ranked_reads import REPORT, ids, retrieve

WORDS = ["amber", "birch", "cedar", "dune", "ember", "fjord", "grove", "heath"]
TABLES = ["drawn/a", "drawn/b"]
SINCE = "2023-05-01"

questions = strategies.fixed_dictionaries(
    {
        "query": strategies.lists(
            strategies.sampled_from(WORDS), min_size=1, max_size=4, unique=True
        ).map(" ".join),
        "limit": strategies.integers(1, 40),
    },
    optional={
        "query_embedding": strategies.lists(
            strategies.integers(-3, 3), min_size=3, max_size=3
        ).filter(any),
        "kinds": strategies.sampled_from([["left"], ["right"]]),
        "since": strategies.just(SINCE),
    },
)


def draw_rows(chance, table):
    return [
        {
            "id": f"{table} {number}",
            "title": " ".join(chance.choices(WORDS, range(1, 9), k=chance.randint(1, 9))),
            "kind": chance.choice(["left", "right"]),
            "published_at": f"2023-0{chance.randint(1, 9)}-01",
            "embedding": [chance.uniform(-1, 1) for _ in range(3)],
        }
        for number in range(25)
    ]


def cosine(row, question):
    if (vector := question.get("query_embedding")) is None:
        return 0
    product = sum(a * b for a, b in zip(row["embedding"], vector, strict=True))
    return product / math.hypot(*row["embedding"]) / math.hypot(*vector)


def bm25(text, texts, tokens):
    relative_length = len(text) * len(texts) / sum(map(len, texts))
    score = 0
    for token in tokens:
        holders, count = sum(token in each for each in texts), text.count(token)
        rarity = math.log(1 + (len(texts) - holders + 0.5) / (holders + 0.5))
        score += rarity * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * relative_length))
    return score


def merits(rows, question):
    """Each candidate's fused score, plus 2 inside the timeframe so that tiers never overlap."""
    tokens = question["query"].split()
    floor = 1 if len(tokens) <= 2 else 2
    candidates = [
        row
        for row in rows
        if row["kind"] in question.get("kinds", [row["kind"]])
        and (cosine(row, question) > 0 or len({*tokens} & {*row["title"].split()}) >= floor)
    ]
    # Undeclared, `kind` would be scored text too; the tables declare `title` alone.
    texts = [row["title"].split() for row in candidates]
    scores = [bm25(text, texts, tokens) for text in texts]
    merit = {}
    for row, score in zip(candidates, scores, strict=True):
        rank = 1 + sum(other > score + 1e-9 for other in scores)
        lexical = 61 / (60 + rank) if score else 0
        tier = 2 * (row["published_at"] >= question.get("since", ""))
        merit[row["id"]] = tier + 0.6 * max(cosine(row, question), 0) + 0.4 * lexical
    return merit


@requirement("read.rank.three-legs", "read.rank.fusion", "read.rank.reciprocal-rank")
@advisory("upstream code")
def test_random_questions_are_ranked_as_the_formula_ranks_them(worlds, seed):
    chance = random.Random(seed)
    landed = {table: draw_rows(chance, table) for table in TABLES}
    declaration = {"columns": {"embedding": "float32[3]"}, "retrieve": {"text": ["title"]}}
    world = worlds.own(
        tables=dict.fromkeys(TABLES, declaration),
        steps=[{"land": {"table": table, "rows": rows}} for table, rows in landed.items()],
    )
    caller = world.credential(tables=TABLES)

    @for_all(seed, questions, examples=25)
    def _(question):
        merit = merits([row for rows in landed.values() for row in rows], question)
        best = sorted(merit.values(), reverse=True)[: question["limit"]]

        answer = retrieve(caller, "drawn/", **question)

        # Comparing scores, not names, lets rows swap where single precision cannot part them.
        assert [merit.get(name) for name in ids(answer)] == pytest.approx(best, abs=1e-5)
        assert len(set(ids(answer))) == len(best)
        assert answer[REPORT]["candidates"] == len(merit)
