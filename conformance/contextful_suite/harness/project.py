"""A project folder driven by upstream's verbs: for the `cli` fixture and the binary adapter."""

import itertools
import json
import shlex
import shutil
import time
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import tomli_w

from contextful_suite.harness.answers import Answer, Json
from contextful_suite.harness.client import StdioClient, shake_hands
from contextful_suite.harness.driver import ZONE
from contextful_suite.harness.errors import WrongAnswer
from contextful_suite.harness.journal import JOURNAL
from contextful_suite.harness.listener import MAX_IN_FLIGHT, Listener
from contextful_suite.harness.output import Output
from contextful_suite.harness.process import Child, Host, Launch
from contextful_suite.harness.respelling import READER
from contextful_suite.harness.transcript import Exchange

NODE = "node-a"
SITE = "hq"
PEPPER = "conformance-kit-pepper"
ISSUER_KEY = ".contextful/issuer.seed"
SUBJECT_HASH = "hmac-sha256:" + "5e" * 32
_VERBS_THAT_PRINT_SECRETS = {("token", verb) for verb in ("attenuate", "keygen", "mint", "rotate")}
_POLICY = ".contextful/issuance.toml"
_LIFETIME_SECONDS = 3600
_LENDING_SECONDS = _LIFETIME_SECONDS / 4
# No other `token` verb changes a project's keys, epochs or policy.
_PASSIVE_TOKEN_VERBS = {"attenuate", "introspect", "mint", "verify"}
# What `token mint` signs as given. A tenant, for one, is checked against the project's tables.
_PORTABLE_OPTIONS = {
    *("on_behalf_of", "agent", "host", "task", "zone", "incognito", "audience"),
    *("action", "table", "template", "horizon"),
    *("max_rows", "max_duration_ms", "max_response_bytes"),
}

Variables = Mapping[str, str | None]


def flags(**options: Any) -> list[str]:
    """Spell options as flags: a list repeats its flag, True is bare, None and False are dropped."""
    words = []
    for name, given in options.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                words.append(flag)
            elif value is not None and value is not False:
                # Standing alone, a value such as one thumbprint in 64 would be taken for a flag.
                words += [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
    return words


class Project:
    """Starts as an empty folder. Keyword options that a method does not name become flags."""

    name = "kit"
    audience = "contextful://kit"

    def __init__(
        self, host: Host, command: Sequence[str], directory: Path, issuer: "Issuer | None" = None
    ) -> None:
        self.directory = directory
        self.store = directory / ".contextful" / "context" / self.name
        self._host = host
        self._command = tuple(command)
        self.is_signed = False
        """Once the audit chain is signed, verbs need the pins and servers the issuer's key."""
        self._issuer = issuer
        self._borrowed: set[tuple[str, ...]] = set()
        self._erasing_token: str | None = None
        self._landings = itertools.count(1)
        self._servers: list[StdioClient | Listener] = []

    def run(
        self,
        *arguments: str | Path,
        variables: Variables | None = None,
        stdin: str | bytes = b"",
        directory: str | Path = ".",
    ) -> Output:
        """Run a verb that may succeed or refuse. A variable given as None is left unset."""
        launch = self.launch(*arguments, variables=variables, directory=directory)
        if arguments[:1] == ("token",) and _PASSIVE_TOKEN_VERBS.isdisjoint(arguments[1:2]):
            self._issuer = self._erasing_token = None
        exchange = Exchange(shlex.join(map(str, arguments)), str(self._host.complete(launch)), str)
        self._host.transcript.exchanges.append(exchange)
        child = self._host.start_verb(launch, stdin.encode() if isinstance(stdin, str) else stdin)
        exchange.read_stderr = child.stderr
        output = Output.of(child, exchange)
        if arguments[:2] in _VERBS_THAT_PRINT_SECRETS:
            self._conceal_keys(output)
        return output

    def note_optional(self, set_up: str) -> None:
        """The target took set-up whose refusal would have made the running check advisory."""
        self._host.transcript.optional_set_up.add(set_up)

    def succeed(self, *arguments: str | Path, **how: Any) -> Output:
        """Run a verb that must exit with status 0."""
        output = self.run(*arguments, **how)
        if output.status != 0:
            raise WrongAnswer("exit status 0", f"exit status {output.status}")
        return output

    def refusal(self, *arguments: str | Path, **how: Any) -> Output:
        """Run a verb that must refuse. Go on to assert which of `identifiers` it gave."""
        output = self.run(*arguments, **how)
        if output.status == 0:
            raise WrongAnswer("a refusal", "exit status 0")
        return output

    def start(self, *arguments: str | Path, variables: Variables | None = None) -> Child:
        """Start a verb without waiting for it: to follow its output, or to kill it part-way."""
        return self._host.start(self.launch(*arguments, variables=variables))

    def launch(
        self,
        *arguments: str | Path,
        variables: Variables | None = None,
        directory: str | Path = ".",
    ) -> Launch:
        self._host.claim.check_verb([str(word) for word in arguments])
        merged = {
            "CONTEXTFUL_NODE_ID": NODE,
            "CONTEXTFUL_PEPPER": PEPPER,
            "CONTEXTFUL_STATE_DIR": f"{self.directory}.state",
            "CONTEXTFUL_ISSUER_PUBKEY": self.public_key if self.is_signed else None,
            **(variables or {}),
        }
        present = {name: value for name, value in merged.items() if value is not None}
        for name in ("CONTEXTFUL_PEPPER", "CONTEXTFUL_TOKEN"):
            self._host.transcript.conceal(present.get(name, ""))
        return Launch((*self._command, *map(str, arguments)), self.directory / directory, present)

    def write(self, path: str, content: str | bytes) -> Path:
        file = self.directory / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def write_rows(self, path: str, rows: Iterable[Json]) -> Path:
        return self.write(path, "".join(json.dumps(row) + "\n" for row in rows))

    def declare(self, tables: Mapping[str, Json] | None = None, **declarations: Any) -> None:
        """Write the whole manifest. A declaration given as None is left out."""
        self._host.claim.check_manifest((tables or {}).values(), declarations)
        READER.note_declared(tables or {}, declarations)
        manifest = {"authoring_posture": "per_request", **declarations}
        manifest["project"] = {"name": self.name, **declarations.get("project", {})}
        if tables:
            manifest["pipeline"] = {"tables": [{"name": n, **keys} for n, keys in tables.items()]}
        present = {key: value for key, value in manifest.items() if value is not None}
        self.write("contextful.toml", tomli_w.dumps(present))

    def landing(
        self,
        table: str,
        rows: Iterable[Json],
        *,
        run: str | None = None,
        at: str | None = None,
        types: Mapping[str, str] | None = None,
        site: str = SITE,
    ) -> list[str]:
        """Write a row file and return the words that land it: `cli.refusal(*cli.landing(...))`."""
        number = next(self._landings)
        file = self.write_rows(f"rows/{number}.jsonl", rows)
        run = f"r{number}" if run is None else run
        READER.note_landing(table, run, at)
        return ["context", "land", table] + flags(  # noqa: RUF005
            project=self.name,
            rows=file,
            run_id=run,
            site_id=site,
            type=[f"{column}={kind}" for column, kind in (types or {}).items()],
            now=at,
        )

    def land(self, table: str, rows: Iterable[Json], **landing: Any) -> Output:
        return self.succeed(*self.landing(table, rows, **landing))

    def fold(self, table: str, at: str | None = None) -> Output:
        return self.succeed("context", "compact", table, *flags(project=self.name, now=at))

    def building(self, model: str, at: str | None = None, **options: Any) -> list[str]:
        defaults = {"project": self.name, "site_id": SITE, "now": at, "json": True}
        return ["build", model, *flags(**{**defaults, **options})]

    def build(self, model: str, at: str | None = None, **options: Any) -> str:
        """Build a model, and return the build's id."""
        report = self._object(*self.building(model, at, **options))
        if not isinstance(build := report.get("build_id"), str):
            raise WrongAnswer("`build_id` from `build --json`", repr(report))
        return build

    def holding(
        self, model: str, build: str, duration: str = "30d", at: str | None = None, **options: Any
    ) -> list[str]:
        defaults = {"project": self.name, "by": "user://keeper", "now": at, "json": True}
        return ["build", "hold", "--for", duration, model, build, *flags(**{**defaults, **options})]

    def hold(self, *what: str, **options: Any) -> Json:
        """Hold a build, and return the receipt. The arguments are those of `holding`."""
        return self._object(*self.holding(*what, **options))

    def anchor(self) -> None:
        """Sign the audit chain, so that servers started from now on can outlive an erasure."""
        if not self.is_signed:
            _ = self.public_key
            self.succeed("audit", "anchor", *flags(project=self.name, issuer_key=ISSUER_KEY))
            self.is_signed = True

    def erasing(self, tables: Iterable[str] = (), **options: Any) -> list[str]:
        """The words that erase. They need a token with `forget` in `CONTEXTFUL_TOKEN`."""
        defaults = {"issuer_key": ISSUER_KEY, "tables": ",".join(tables) or None, "json": True}
        return ["context", "erase", *self.serving(**{**defaults, **options})[1:]]

    def erase(
        self, tables: Iterable[str] = (), *, key_set: Json | None = None, **options: Any
    ) -> Json:
        """Erase a `subject` or a key set, and return the receipt."""
        file = None
        if key_set is not None:
            file = self.write("key-set.json", json.dumps({"subject_hash": SUBJECT_HASH, **key_set}))
        words = self.erasing(tables, key_set=file, **options)
        self._erasing_token = self._erasing_token or self.mint(action="forget")
        receipt = self._object(*words, variables={"CONTEXTFUL_TOKEN": self._erasing_token})
        if file:
            file.unlink()  # It names what has just been erased.
        self.is_signed = True
        return receipt

    def memory_words(self, *verb: str, **options: Any) -> list[str]:
        """The words of a `memory` verb. An option that is an object is given as JSON."""
        given = {n: json.dumps(v) if isinstance(v, dict) else v for n, v in options.items()}
        admission = {"project": self.name, "public_key": self.public_key, "audience": self.audience}
        return ["memory", *verb, *flags(**{**admission, **given})]

    def memory(self, token: str, *verb: str, **options: Any) -> Output:
        """Run a `memory` verb that must succeed: `cli.memory(token, "write", into=..., ...)`."""
        words = self.memory_words(*verb, **options)
        return self.succeed(*words, variables={"CONTEXTFUL_TOKEN": token})

    def memory_refusal(self, token: str, *verb: str, **options: Any) -> Output:
        words = self.memory_words(*verb, **options)
        return self.refusal(*words, variables={"CONTEXTFUL_TOKEN": token})

    def query(self, sql: str, **options: Any) -> Answer:
        """The operator's read."""
        return Answer(self._object("query", "--json", *flags(project=self.name, **options), sql))

    def allow_lifetime(self, seconds: int) -> None:
        """Write the issuance policy."""
        policy = {"default_audience": self.audience, "max_lifetime_secs": seconds}
        self.write(_POLICY, tomli_w.dumps(policy))

    @cached_property
    def public_key(self) -> str:
        """The issuer's pin. First use puts the key in place, and a policy if there is none."""
        if not (self.directory / _POLICY).exists():
            self.allow_lifetime(_LIFETIME_SECONDS)
        if self._issuer:
            return self._issuer.lend_key(self.directory)
        return self._one_word("token", "keygen", "--out", ISSUER_KEY)

    def minting(self, **options: Any) -> list[str]:
        """The words that mint a credential: by default, to read every table from a private zone."""
        _ = self.public_key
        defaults = {"on_behalf_of": "user://reader", "zone": ZONE, "action": "read", "table": "*"}
        return ["token", "mint", *flags(**{"issuer_key": ISSUER_KEY, **defaults, **options})]

    def mint(self, **options: Any) -> str:
        """A token that this project has not had before, though another project may have."""
        words = tuple(self.minting(**options))
        if self._issuer and words not in self._borrowed and self._mints_like(self._issuer, options):
            self._borrowed.add(words)
            return self._issuer.lend_token(words)
        return self._one_word(*words)

    def _mints_like(self, issuer: "Issuer", options: Json) -> bool:
        """Whether nothing in this project has a say in what is signed."""
        given = {name for name, value in options.items() if value is not None}
        if options.get("ttl") == _LIFETIME_SECONDS:
            given.remove("ttl")
        manifest = self.directory / "contextful.toml"
        try:
            declared = tomllib.loads(manifest.read_text("utf-8")) if manifest.exists() else {}
            policies = {(each.directory / _POLICY).read_bytes() for each in (self, issuer)}
        except (OSError, ValueError):
            return False
        has_zone_rules = "zone" in declared.get("project", {})
        return given <= _PORTABLE_OPTIONS and len(policies) == 1 and not has_zone_rules

    def attenuate(self, token: str, **options: Any) -> str:
        return self._one_word("token", "attenuate", *flags(token=token, **options))

    def serving(self, **options: Any) -> list[str]:
        """The words that start `mcp`, trusting this project's issuer."""
        defaults = {"project": self.name, "public_key": self.public_key, "audience": self.audience}
        signing = {"issuer_key": ISSUER_KEY} if self.is_signed else {}
        return ["mcp", *flags(**{**defaults, **signing, **options})]

    def mcp(
        self,
        token: str,
        *,
        initialize: bool = True,
        variables: Variables | None = None,
        directory: str | Path = ".",
        **options: Any,
    ) -> StdioClient:
        """Start `mcp`. To check a start-up refusal, use `refusal(*serving(), variables=...)`."""
        variables = {"CONTEXTFUL_TOKEN": token, **(variables or {})}
        launch = self.launch(*self.serving(**options), variables=variables, directory=directory)
        self._servers.append(server := StdioClient(self._host, launch))
        if initialize:
            shake_hands(server)
        return server

    def listening(self, **options: Any) -> list[str]:
        """The words that start `serve` on a free loopback port, trusting this project's issuer."""
        defaults = {"http": "127.0.0.1:0", "max_in_flight": MAX_IN_FLIGHT}
        return ["serve", *self.serving(**{**defaults, **options})[1:]]

    def serve(self, *, variables: Variables | None = None, **options: Any) -> Listener:
        """Start `serve`. To check a start-up refusal, use `refusal(*listening(...))`."""
        launch = self.launch(*self.listening(**options), variables=variables)
        self._servers.append(listener := Listener.start(self._host, launch))
        return listener

    def close(self) -> None:
        for server in self._servers:
            server.close()

    def _object(self, *arguments: str, **how: Any) -> Json:
        printed = self.succeed(*arguments, **how).json
        if not isinstance(printed, dict):
            raise WrongAnswer("a JSON object", repr(printed))
        return printed

    def _one_word(self, *arguments: str) -> str:
        words = self.succeed(*arguments).stdout.split()
        if len(words) != 1:
            raise WrongAnswer("one key or token on stdout", f"{len(words)} words")
        return words[0]

    def _conceal_keys(self, output: Output) -> None:
        seeds = [seed.read_text("utf-8", "replace") for seed in self.directory.rglob("*.seed")]
        for secret in (output.stdout, *seeds):
            if len(secret.split()) == 1:
                self._host.transcript.conceal(secret)


class Issuer(Project):
    """Makes one key for many projects, and each token once. A server trusts a pin, not a folder."""

    def __init__(
        self,
        host: Host,
        command: Sequence[str],
        directory: Path,
        longest_lifetime_seconds: int = _LIFETIME_SECONDS,
    ) -> None:
        super().__init__(host, command, directory)
        JOURNAL.note_issuer(directory)
        self.declare()
        self.allow_lifetime(longest_lifetime_seconds)
        self._tokens: dict[tuple[str, ...], tuple[str, float]] = {}

    def lend_key(self, directory: Path) -> str:
        """Copy the seed into a project, with any ledger that dates it, and return the pin."""
        pin = self.public_key
        for path in (ISSUER_KEY, ".contextful/keyset.toml"):
            if (self.directory / path).exists():
                shutil.copy(self.directory / path, directory / path)
        return pin

    def lend_token(self, words: tuple[str, ...]) -> str:
        """What these words mint, with most of its life ahead."""
        if words not in self._tokens or time.time() > self._tokens[words][1]:
            self._tokens[words] = self._one_word(*words), time.time() + _LENDING_SECONDS
        return self._tokens[words][0]
