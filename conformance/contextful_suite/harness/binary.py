"""The driver's steps as upstream's verbs, with no flag that upstream is not known to take."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from contextful_suite.harness.answers import Json
from contextful_suite.harness.driver import PROFILES, TRANSPORTS, Abilities
from contextful_suite.harness.errors import Blocked, WrongAnswer
from contextful_suite.harness.process import Host
from contextful_suite.harness.project import Issuer, Project, flags
from contextful_suite.harness.transcript import last_line

LONGEST_LIFETIME_SECONDS = 86400
_DENYLIST = ".contextful/denylist"
_STEPS_WITHOUT_A_STORE = ("declare", "credential", "compound-credential", "attenuate")

Step = Callable[[Project, Json], Json]


def _declare(project: Project, fields: Json) -> Json:
    if not (project.directory / "contextful.toml").exists():
        project.allow_lifetime(LONGEST_LIFETIME_SECONDS)
    project.declare(fields["tables"], **fields["declarations"])
    return {}


def land(project: Project, fields: Json, *more_words: str, **variables: str) -> Json:
    landing = {key: fields[key] for key in ("run", "at", "types", "site")}
    words = project.landing(fields["table"], fields["rows"], **landing)
    project.succeed(
        *words, *more_words, variables={"CONTEXTFUL_NODE_ID": fields["node"], **variables}
    )
    return {}


def _land_authored(project: Project, fields: Json) -> Json:
    subject = {"on_behalf_of": None, "zone": None, **fields["author"]}
    token = project.mint(**subject, action="write", table=fields["table"])
    admission = flags(public_key=project.public_key, audience=project.audience)
    return land(project, fields, *admission, CONTEXTFUL_TOKEN=token)


def _fold(project: Project, fields: Json) -> Json:
    project.fold(fields["table"], fields["at"])
    return {}


def _build(project: Project, fields: Json) -> Json:
    horizon = fields.get("available_as_of")
    return {"build_id": project.build(fields["model"], fields["at"], available_as_of=horizon)}


def _hold(project: Project, fields: Json) -> Json:
    project.hold(fields["model"], fields["build"], fields["for"], fields["at"])
    return {}


def _anchor(project: Project, fields: Json) -> Json:
    project.anchor()
    return {}


def _erase(project: Project, fields: Json) -> Json:
    project.erase(**fields)
    return {}


def _memory_step(*verb: str) -> Step:
    def step(project: Project, fields: Json) -> Json:
        options = dict(fields)
        if "aliases" in options:
            options["alias"] = options.pop("aliases")
        presented = {"CONTEXTFUL_TOKEN": options.pop("credential")}
        output = project.run(*project.memory_words(*verb, **options), variables=presented)
        if output.status != 0:
            # All of stderr, since a check may look for a refusal's identifier in it.
            raise Blocked(f"exit status {output.status}\n{output.stderr.strip()}")
        return {}

    return step


def mint(project: Project, fields: Json, **grant_flags: object) -> Json:
    issued = datetime.now(UTC) - timedelta(seconds=fields.get("age_seconds", 0))
    options = {
        # Spelled out, so that a member which the subject lacks gets no default.
        "on_behalf_of": None,
        "zone": None,
        **fields["subject"],
        **grant_flags,
        **{name: fields.get(name) for name in ("holder", "audience", "owner")},
        "now": f"{issued:%Y-%m-%dT%H:%M:%SZ}" if fields.get("age_seconds") else None,
    }
    return {"credential": project.mint(**options, ttl=fields["lifetime_seconds"])}


def _credential(project: Project, fields: Json) -> Json:
    grant = dict(fields["grants"][0])
    tenant = grant.pop("tenant", None)
    renamed = {
        "action": grant.pop("actions"),
        "table": grant.pop("tables"),
        "template": grant.pop("templates", None),
        "tenant": tenant and f"{tenant['table']}={tenant['value']}",
    }
    return mint(project, fields, **renamed, **grant)


def _attenuate(project: Project, fields: Json) -> Json:
    child = project.attenuate(
        fields["credential"],
        action=fields.get("actions"),
        table=fields.get("tables"),
        **{name: fields.get(name) for name in ("expires", "horizon", "incognito")},
    )
    return {"credential": child}


def _revoke(project: Project, fields: Json) -> Json:
    if "epoch" in fields:
        project.succeed("token", "revoke", *flags(**fields["epoch"]))
        return {}
    words = flags(token=fields["credential"], public_key=project.public_key)
    report = project.succeed("token", "verify", *words).json
    try:
        # One identifier for each block, the root's first: the last is this credential's own.
        identifier = report["rev_ids"][-1]
    except (LookupError, TypeError):
        raise WrongAnswer("`rev_ids` from `token verify`", "none") from None
    with (project.directory / _DENYLIST).open("a", encoding="utf-8") as denylist:
        denylist.write(f"{identifier}\n")
    return {}


def _break_denylist(project: Project, fields: Json) -> Json:
    # A folder in the file's place stops root too, whom permissions would not.
    denylist = project.directory / _DENYLIST
    aside = denylist.with_suffix(".aside")
    if fields["broken"]:
        denylist.touch()
        denylist.rename(aside)
        denylist.mkdir()
    else:
        denylist.rmdir()
        aside.rename(denylist)
    return {}


def _serve(project: Project, fields: Json) -> Json:
    variables = {"CONTEXTFUL_PEPPER": fields["pepper"]}
    denylist = project.directory / _DENYLIST
    if fields["transport"] == "http":
        denylist.touch()  # A listener has to be told of it before anything is revoked.
        names = ("max_in_flight", "result_cache_bytes", "audience")
        options = {name: fields[name] for name in names if name in fields}
        words = project.listening(denylist=_DENYLIST, **options)
    else:
        variables["CONTEXTFUL_TOKEN"] = fields["credential"]
        listed = _DENYLIST if denylist.exists() and denylist.stat().st_size else None
        words = project.serving(denylist=listed, owner=fields.get("owner"))
    launch = project.launch(*words, variables=variables)
    return {
        "command": list(launch.command),
        "variables": dict(launch.variables),
        "directory": str(launch.directory),
    }


STEPS: Mapping[str, Step] = {
    "declare": _declare,
    "land": land,
    "land-authored": _land_authored,
    "fold": _fold,
    "build": _build,
    "hold": _hold,
    "anchor": _anchor,
    "erase": _erase,
    "write-claim": _memory_step("write"),
    "upsert-entity": _memory_step("entity", "upsert"),
    "synthesize": _memory_step("synthesize"),
    "credential": _credential,
    "attenuate": _attenuate,
    "revoke": _revoke,
    "break-denylist": _break_denylist,
    "serve": _serve,
}


class BinaryDriver:
    def __init__(
        self, host: Host, command: Sequence[str], steps: Mapping[str, Step] = STEPS
    ) -> None:
        self._host = host
        self._command = tuple(command)
        self._steps = steps
        self._projects: dict[Path, Project] = {}
        self._stores: set[Path] = set()
        self._issuer: Issuer | None = None

    def hello(self) -> Abilities:
        return Abilities(tuple(self._steps), TRANSPORTS, PROFILES, self._command)

    def perform(self, step: str, world: Path, fields: Json) -> Json:
        project = self._project(world)
        try:
            if step not in _STEPS_WITHOUT_A_STORE or fields.get("owner"):
                # A first landing creates the store by itself.
                if world not in self._stores and not step.startswith("land"):
                    project.succeed("init", project.name, "--authoring-posture", "per_request")
                self._stores.add(world)
            return self._steps[step](project, fields)
        except WrongAnswer as error:
            complaint = last_line(self._host.transcript.exchanges[-1].read_stderr())
            raise Blocked(f"{error}\n{complaint}") from None

    def _project(self, world: Path) -> Project:
        if self._issuer is None:
            folder = Path(tempfile.mkdtemp(prefix="issuer-", dir=world.parent))
            self._issuer = Issuer(self._host, self._command, folder, LONGEST_LIFETIME_SECONDS)
        if world not in self._projects:
            self._projects[world] = Project(self._host, self._command, world, self._issuer)
        return self._projects[world]

    def close(self) -> None:
        """Each verb has exited by now."""
