"""What the checks of a manifest's policy keys share."""

from contextful_suite.checks.credentials import refused_start
from contextful_suite.harness.client import shake_hands
from contextful_suite.harness.errors import TargetBroke, WrongAnswer

ROW = {"id": 1, "value": "secret", "kind": "email"}


class PolicyTrial:
    """A project with one table, whose policy a check swaps from one start of `mcp` to the next.

    The rows land before there is a policy, and a refusal is sought only where the read face
    opens: an implementation may or may not judge policies in its other verbs.
    """

    def __init__(self, cli, rows=(ROW,), **landing):
        self.cli = cli
        cli.declare({"notes": {}})
        cli.land("notes", rows, **landing)
        self.token = cli.mint()

    def declare(self, **policy):
        self.cli.declare({"notes": {"policy": policy}})

    def serve(self, **policy):
        self.declare(**policy)
        return self.start(self.token)

    def start(self, token, **options):
        """Start `mcp`. Refusing a sound policy is a wrong answer, not a crash."""
        server = self.cli.mcp(token, initialize=False, **options)
        try:
            shake_hands(server)
        except TargetBroke:
            if server.child.status != 1:
                raise
            raise WrongAnswer("a server that starts", server.finish().stderr) from None
        return server

    def refusal(self, **policy):
        self.declare(**policy)
        return refused_start(self.cli, self.token)


def ids(reader, table):
    """The `id` of each visible row, in order, whether it came as a number or as text."""
    return sorted(int(cell) for cell in reader.query(f"SELECT id FROM {table}").column("id"))
