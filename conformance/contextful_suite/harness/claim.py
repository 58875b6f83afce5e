"""What each profile adds to `sql`, so that no check asks a target for more than it claims.

A check that reaches for an unclaimed tool, argument, key, step or verb ends as `not-claimed`.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from contextful_suite.harness.answers import Json
from contextful_suite.harness.driver import PROFILES, ZONE
from contextful_suite.harness.errors import LeftOut


def _by_name(**names: str) -> dict[str, str]:
    return {name: profile for profile, listed in names.items() for name in listed.split()}


TOOLS = _by_name(
    time="context.reference context.lineage context.subscribe",
    retrieval="corpus.retrieve",
    memory="memory.recall memory.traverse memory.explain",
)
ARGUMENTS = _by_name(policy="zone", time="as_of valid_as_of available_as_of vintage pin max_age")
TABLE_KEYS = _by_name(
    policy="policy.rows policy.columns policy.zone class result_cache private",
    time="available_time snapshot retain_rows subject_id erasure_key referenced_by on_erase",
    retrieval="indexes retrieve embed",
    cli="cluster_by",
)
DECLARATIONS = _by_name(
    policy="principal", time="model", retrieval="embedder reranker", memory="table relation"
)
CREDENTIALS = _by_name(policy="tenant incognito", time="horizon", http="holder")
VERBS = _by_name(time="build erase reference subscribe", retrieval="eval", memory="memory")
STEPS = _by_name(
    sql="declare land fold credential serve",
    policy="attenuate revoke",
    time="build hold erase",
    memory="write-claim synthesize",
)
"""The driver's steps without which a profile cannot be claimed."""
_FURTHER_STEPS = _by_name(http="revoke")


def profiles_needing(step: str) -> list[str]:
    """Any one of these needs the step. With none, the step is optional."""
    return [each[step] for each in (STEPS, _FURTHER_STEPS) if step in each]


class Claim:
    def __init__(self, profiles: Callable[[], Collection[str]] = lambda: PROFILES) -> None:
        self._profiles = profiles

    def has(self, profile: str) -> bool:
        # Every profile stands on `sql`, so a target that leaves it unsaid has it all the same.
        return profile in ("sql", *self._profiles())

    def check_message(self, message: Any) -> None:
        is_call = isinstance(message, dict) and message.get("method") == "tools/call"
        if is_call and isinstance(params := message.get("params"), dict):
            self._check([str(params.get("name"))], TOOLS)
            if isinstance(arguments := params.get("arguments"), dict):
                self._check((name for name, v in arguments.items() if v is not None), ARGUMENTS)

    def check_manifest(self, tables: Iterable[Json | None], declarations: Json) -> None:
        self._check(filter(declarations.get, declarations), DECLARATIONS)
        shaped = declarations.get("table")
        for keys in (*tables, *(shaped if isinstance(shaped, list) else ())):
            policy = (keys or {}).get("policy")
            nested = [f"policy.{key}" for key in policy] if isinstance(policy, dict) else []
            self._check([*(keys or ()), *nested], TABLE_KEYS)

    def check_step(self, step: str, fields: Json) -> None:
        if (profiles := profiles_needing(step)) and not any(map(self.has, profiles)):
            self._check([step], STEPS)
        if step == "declare":
            self.check_manifest(fields["tables"].values(), fields["declarations"])
        elif step in ("credential", "compound-credential", "attenuate"):
            parts = [fields, fields.get("subject", {}), *fields.get("grants", [])]
            self._check((member for part in parts for member in part), CREDENTIALS)
            if fields.get("subject", {}).get("zone", ZONE) != ZONE:
                self._check(["zone"], ARGUMENTS)

    def check_verb(self, words: Sequence[str]) -> None:
        self._check(words[1:2] if words[:1] == ["context"] else words[:1], VERBS)

    def _check(self, names: Iterable[str], profiles: Mapping[str, str]) -> None:
        for name in names:
            if not self.has(profiles.get(name, "sql")):
                raise LeftOut(
                    f"the target does not claim the profile {profiles[name]}, for `{name}`"
                )
