"""The driver's steps as lines of JSON, sent to one long-lived program of the implementer's."""

import json
from pathlib import Path
from typing import Any

from contextful_suite.harness.answers import Json, parse_json
from contextful_suite.harness.driver import PROFILES, PROTOCOL, TRANSPORTS, Abilities
from contextful_suite.harness.errors import Blocked, TargetBroke
from contextful_suite.harness.process import Child, Host, Launch
from contextful_suite.harness.transcript import Exchange

# One step may stand for several commands, and a provisioner that times them should speak first.
DEADLINES_PER_STEP = 2


class ProvisionerDriver:
    def __init__(self, host: Host, launch: Launch) -> None:
        self._host = host
        self._launch = launch
        self._child: Child | None = None

    def hello(self) -> Abilities:
        greeting = {"protocol": PROTOCOL, "deadline_seconds": self._host.seconds}
        answer = self._ask({"step": "hello", **greeting})
        profiles = strings(answer, "profiles")
        if unknown := sorted(set(profiles) - set(PROFILES)):
            raise Blocked(f"unknown profile `{unknown[0]}`; the profiles are {', '.join(PROFILES)}")
        transports = strings(answer, "transports")
        if not set(transports) & set(TRANSPORTS):
            raise Blocked(f"`transports` must hold {' or '.join(TRANSPORTS)}")
        command = strings(answer, "command") if answer.get("command") else None
        assert self._child is not None
        self._child.seconds *= DEADLINES_PER_STEP
        return Abilities(strings(answer, "steps"), transports, profiles, command)

    def perform(self, step: str, world: Path, fields: Json) -> Json:
        return self._ask({"step": step, "world": str(world), **fields})

    def close(self) -> None:
        if self._child:
            self._child.stop()

    def _ask(self, request: Json) -> Json:
        line = json.dumps(request)
        exchange = Exchange(line, str(self._host.complete(self._launch)), str)
        self._host.transcript.exchanges.append(exchange)
        # It is never restarted: the worlds built so far may have lived in its memory.
        child = self._child = self._child or self._host.start(self._launch)
        exchange.read_stderr = child.stderr
        child.write(line.encode() + b"\n")
        received = child.read_line(child.deadline())
        exchange.received = received.decode(errors="backslashreplace")
        try:
            answer: Any = parse_json(received)
        except ValueError:
            answer = None
        if not isinstance(answer, dict) or not isinstance(answer.get("ok"), bool):
            child.kill()
            raise TargetBroke("the provisioner wrote junk on stdout: not a JSON object with `ok`")
        if not answer["ok"]:
            exchange.received = ""  # The cause says it all.
            raise Blocked(str(answer.get("error", "the provisioner gave no reason")))
        return answer


def strings(answer: Json, member: str) -> tuple[str, ...]:
    value = answer.get(member)
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise Blocked(f"the provisioner's answer needs `{member}` as a list of strings")
    return tuple(value)
