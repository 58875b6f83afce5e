"""The driver's steps as upstream's verbs, with no flag that upstream is not known to take."""

from collections.abc import Callable, Sequence
from pathlib import Path

from contextful_suite.harness.answers import Json
from contextful_suite.harness.driver import PROFILES, Abilities
from contextful_suite.harness.errors import Blocked, WrongAnswer
from contextful_suite.harness.process import Host
from contextful_suite.harness.project import Project
from contextful_suite.harness.transcript import last_line


def _declare(project: Project, fields: Json) -> Json:
    if not (project.directory / "contextful.toml").exists():
        project.succeed("init", project.name, "--authoring-posture", "per_request")
    project.declare(fields["tables"], **fields["declarations"])
    return {}


def _land(project: Project, fields: Json) -> Json:
    landing = {key: fields[key] for key in ("run", "at", "types", "site")}
    words = project.landing(fields["table"], fields["rows"], **landing)
    project.succeed(*words, variables={"CONTEXTFUL_NODE_ID": fields["node"]})
    return {}


def _fold(project: Project, fields: Json) -> Json:
    project.fold(fields["table"], fields["at"])
    return {}


def _credential(project: Project, fields: Json) -> Json:
    grant = dict(fields["grants"][0])
    tenant = grant.pop("tenant", None)
    options = {
        # Spelled out, so that a member which the subject lacks gets no default.
        "on_behalf_of": None,
        "zone": None,
        **fields["subject"],
        "action": grant.pop("actions"),
        "table": grant.pop("tables"),
        "template": grant.pop("templates", None),
        "tenant": tenant and f"{tenant['table']}={tenant['value']}",
        **grant,
    }
    return {"credential": project.mint(**options, ttl=fields["lifetime_seconds"])}


def _serve(project: Project, fields: Json) -> Json:
    token = {"CONTEXTFUL_TOKEN": fields["credential"]}
    launch = project.launch(*project.serving(), variables=token)
    return {
        "command": list(launch.command),
        "variables": dict(launch.variables),
        "directory": str(launch.directory),
    }


_STEPS: dict[str, Callable[[Project, Json], Json]] = {
    "declare": _declare,
    "land": _land,
    "fold": _fold,
    "credential": _credential,
    "serve": _serve,
}


class BinaryDriver:
    def __init__(self, host: Host, command: Sequence[str]) -> None:
        self._host = host
        self._command = tuple(command)
        self._projects: dict[Path, Project] = {}

    def hello(self) -> Abilities:
        return Abilities(tuple(_STEPS), ("stdio",), PROFILES, self._command)

    def perform(self, step: str, world: Path, fields: Json) -> Json:
        if world not in self._projects:
            self._projects[world] = Project(self._host, self._command, world)
        try:
            return _STEPS[step](self._projects[world], fields)
        except WrongAnswer as error:
            complaint = last_line(self._host.transcript.exchanges[-1].read_stderr())
            raise Blocked(f"{error}\n{complaint}") from None

    def close(self) -> None:
        """Each verb has exited by now."""
