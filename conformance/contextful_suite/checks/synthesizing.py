"""What the checks of synthesis share: a project with memory tables, and a scripted model.

Rare words in their cells show which rows reached the model, whatever a prompt's wording.
"""

import json
from functools import cached_property
from typing import NamedTuple

import pytest

from contextful_suite.checks.remembered import CLAIMS, EDGES, ENTITIES, claim, shaped
from contextful_suite.harness.endpoint import ModelCall, ScriptedEndpoint
from contextful_suite.harness.errors import WrongAnswer
from contextful_suite.harness.output import Output

# Each has a cursor of its own, and so is sent the same rows afresh.
SECOND, THIRD, FOURTH = FURTHER_CLAIMS = ("memory/second", "memory/third", "memory/fourth")
WORDS = ("quokka", "wombat", "numbat", "bilby", "dunnart")
NOTHING = {"claims": []}
INVALID = "I would rather not say."


def answer(*objects, **members):
    """A valid answer, with one claim about Acme for each object, each on a line of its own."""
    return {"claims": [claim(predicate=f"knows {each}", object=each) for each in objects]} | members


def edge(source, target, rel_type="supports"):
    return {"rel_type": rel_type, "source": source, "target": target}


def filling(word):
    """The text of a row so long that no two such fit in one batch."""
    return word.ljust(16_360, "0")


class Pass(NamedTuple):
    output: Output
    calls: list[ModelCall]

    @property
    def sent(self):
        """For each call, the `WORDS` that it held, in their order there."""
        return [
            sorted((word for word in WORDS if word in call.text), key=call.text.index)
            for call in self.calls
        ]

    @property
    def printed(self):
        return self.output.stdout + self.output.stderr


class Workshop:
    def __init__(self, cli, model):
        self.cli, self.model = cli, model
        self.declare()

    def declare(self, tables=None, *, claims=None, **declarations):
        """`claims` holds further keys for the first claims table."""
        memory = [
            shaped(CLAIMS, **(claims or {})),
            *map(shaped, FURTHER_CLAIMS),
            shaped(ENTITIES, "memory_entities"),
            shaped(EDGES, "memory_edges"),
            shaped("memory/spare_edges", "memory_edges"),
        ]
        self.cli.declare({"notes": {}, **(tables or {})}, table=memory, **declarations)

    def mint(self, **options):
        return self.cli.mint(**{"action": ["read", "write"], **options})

    @cached_property
    def token(self):
        return self.mint()

    def note(self, *texts, run="r1"):
        self.cli.land("notes", [{"text": text} for text in texts], run=run)

    def watch(self, words, script, token=None, variables=None):
        """Run a verb while the model follows `script`."""
        self.model.script, self.model.calls = list(script or [NOTHING]), []
        presented = {"CONTEXTFUL_TOKEN": token or self.token, **(variables or {})}
        return Pass(self.cli.run(*words, variables=presented), self.model.calls)

    def attempt(self, *script, token=None, variables=None, **options):
        """A pass that may succeed or fail."""
        usual = {"source": "notes", "into": CLAIMS, "endpoint": self.model.url, "model": "scripted"}
        words = self.cli.memory_words("synthesize", **usual | options)
        return self.watch(words, script, token, variables)

    def synthesize(self, *script, **options):
        done = self.attempt(*script, **options)
        if done.output.status != 0:
            raise WrongAnswer("a pass that succeeds", f"exit status {done.output.status}")
        return done

    def failure(self, *script, **options):
        done = self.attempt(*script, **options)
        if done.output.status == 0:
            raise WrongAnswer("a pass that fails", "exit status 0")
        return done

    def rows(self, table=CLAIMS):
        return self.cli.query(f'SELECT * FROM "{table}"').records

    def objects(self, table=CLAIMS):
        return sorted(row["object"] for row in self.rows(table))

    def letters(self):
        """The first claims table's dead letters, whose table need not exist before the first."""
        sql = f'SELECT * FROM "{CLAIMS}_dead_letter"'
        output = self.cli.run("query", "--json", "--project", self.cli.name, sql)
        if output.status != 0:
            return []
        return [dict(zip(output.json["columns"], row, strict=True)) for row in output.json["rows"]]

    def recalled(self, subject="acme", table=CLAIMS, token=None):
        """The objects of the claims that a server recalls."""
        server = self.cli.mcp(token or self.token)
        objects = server.call("memory.recall", table=table, subject=subject).column("object")
        server.finish()
        return sorted(objects)


def reported(done, letters):
    """All the text in which a pass may name the reason for a dead letter."""
    return done.printed + json.dumps(letters)


@pytest.fixture
def workshop(cli):
    with ScriptedEndpoint(NOTHING) as model:
        yield Workshop(cli, model)
