"""A table named in another letter case, which a server may read or may hold to be unknown."""

import re
from typing import Any

from contextful_suite.harness.answers import Answer, Json, Refusal
from contextful_suite.harness.client import Client


class EitherCase(Client):
    """A caller who sends a statement again, with `names` spelt exactly, if a name is unknown.

    Any other outcome of the first spelling stands, so it is judged as the exact one would be."""

    def __init__(self, caller: Client, *names: str) -> None:
        self._caller, self._names = caller, names

    def request(self, method: str, params: Any = None) -> Json:
        return self._caller.request(method, params)

    def attempt(self, tool: str, /, **arguments: Any) -> Answer | Refusal:
        reply = self._caller.attempt(tool, **arguments)
        if isinstance(reply, Refusal) and reply.identifier == "EnforceUnknownRelation":
            exact = written = arguments.get("sql", "")
            for name in self._names:
                exact = re.sub(rf"\b{re.escape(name)}\b", name, exact, flags=re.IGNORECASE)
            if exact != written:
                return self._caller.attempt(tool, **arguments | {"sql": exact})
        return reply
