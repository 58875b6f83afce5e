"""Runs a case: brings its state about, asks, and finds the smallest case that fails too."""

import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from contextful_suite.guarantees.comparison import WrongRefusal, compare
from contextful_suite.guarantees.paths import Reading, Seen, TurnedAway, Visit
from contextful_suite.guarantees.scene import Scene, scene_name, subject_of
from contextful_suite.guarantees.table import CONTROL, Case, Table
from contextful_suite.harness.caller import Caller
from contextful_suite.harness.errors import Blocked, LeftOut, WrongAnswer
from contextful_suite.harness.world import Worlds

# Long enough for a first round of calls. A server that is slower only meets an easier case.
_LIFETIME_SECONDS = 2
_ROUNDING_SECONDS = 1


class Trials:
    def __init__(self, worlds: Worlds, table: Table, cases: Iterable[Case]) -> None:
        self._worlds, self._table = worlds, table
        self._cases: dict[str, list[Case]] = defaultdict(list)
        for case in cases:
            if case.needs <= set(worlds.profiles):
                self._cases[scene_name(case)].append(case)
        self._scenes: dict[str, Scene] = {}
        self._changed: set[tuple[Scene, str, str]] = set()
        self._withdrawn: dict[tuple[Scene, str], Caller] = {}

    def run(self, case: Case) -> None:
        try:
            self._try(case)
        except WrongAnswer as error:
            with self._worlds.aside():
                is_path_broken = self._is_path_broken(case)
                smallest = next(filter(self._fails, self._table.simpler(case)), case)
            if is_path_broken:
                where = f"the path `{case.path.name}` in the state `{case.state.name}`"
                if isinstance(error, WrongRefusal):
                    raise LeftOut(f"{where} refuses, and fails its own clause") from None
                raise Blocked(f"{where} answers even an unrestricted caller wrongly") from None
            error.add_note(self._describe(smallest))
            raise

    def _describe(self, case: Case) -> str:
        guarantee, path, state = case.entries
        return (
            f"the smallest failing case: `{guarantee.name}` on the path `{path.name}`, "
            f"in the state `{state.name}`\n{guarantee.about} {path.about} {state.about}"
        )

    def _fails(self, case: Case) -> bool:
        with suppress(Blocked, LeftOut):
            try:
                self._try(case)
            except WrongAnswer:
                return True
        return False

    def _is_path_broken(self, case: Case) -> bool:
        """Then the fault is the path's own clause's, which its unrestricted case reports."""
        if case.guarantee.name == CONTROL or case.guarantee.is_inherent:
            return False
        control = (each for each in self._table.pairs if each.guarantee.name == CONTROL)
        alike = [each for each in control if each.path is case.path and each.state is case.state]
        return any(map(self._fails, alike))

    def _try(self, case: Case) -> None:
        name = scene_name(case)
        if name not in self._scenes:
            self._scenes[name] = Scene(self._worlds, name, self._cases[name])
        scene = self._scenes[name]
        scene.prepare(subject_of(case))
        self._bring_about(scene, case)
        caller = self._caller(scene, case)
        for _ in range(case.state.calls):
            reading = Visit(scene, case, caller).reading
            if caller.access.withdrawn:
                reading = _even_at_the_start(reading, caller)
            compare(reading, case.guarantee.is_ordered)

    def _caller(self, scene: Scene, case: Case) -> Caller:
        guarantee = case.guarantee
        if guarantee.withdrawal is None:
            return scene.caller(case)
        if (scene, guarantee.name) not in self._withdrawn:
            if guarantee.withdrawal == "expiry":
                self._expire(scene, self._by_guarantee(scene, ["expiry"]))
            else:
                self._revoke(scene)
        return self._withdrawn[scene, guarantee.name]

    def _bring_about(self, scene: Scene, case: Case) -> None:
        change = case.state.change
        if change == "another":
            _rehearse(scene, [case] * 2, scene.open_caller())
        elif change == "expiry" and (scene, "") not in self._withdrawn:
            self._expire(scene, {"": [c for c in scene.cases if c.state.change == "expiry"]})
        elif change in ("commit", "erasure"):
            if (scene, case.guarantee.name, change) not in self._changed:
                self._change_rows(scene, case)
            self._changed.add((scene, case.guarantee.name, change))

    def _change_rows(self, scene: Scene, case: Case) -> None:
        """One change serves all the paths of a guarantee, each of which is asked before it."""
        alike = [c for c in scene.cases if c.guarantee is case.guarantee and c.state is case.state]
        subjects = list(dict.fromkeys(map(subject_of, alike)))
        for subject in subjects:
            scene.prepare(subject)
        person = scene.land_visitors(subjects) if case.state.change == "erasure" else None
        for each in alike:
            _rehearse(scene, [each], self._caller(scene, each))
        if person:
            scene.world.erase(person, [subject.name for subject in subjects])
        else:
            for subject in subjects:
                scene.commit(subject)

    def _by_guarantee(self, scene: Scene, withdrawals: list[str]) -> dict[str, list[Case]]:
        groups = defaultdict(list)
        for case in scene.cases:
            if case.guarantee.withdrawal in withdrawals:
                scene.prepare(subject_of(case))
                groups[case.guarantee.name].append(case)
        return groups

    def _expire(self, scene: Scene, groups: dict[str, list[Case]]) -> None:
        """Each group's credential is used, and all run out in one wait.

        Call it just before the cases: a server that restarts between forgets that it saw them."""
        for case in groups.get("", ()):
            scene.prepare(subject_of(case))
        ends = 0.0
        for name, cases in groups.items():
            caller = (
                self._short_lived(scene, cases[0])
                if name
                else scene.open_caller(lifetime_seconds=_LIFETIME_SECONDS, fresh=True)
            )
            ends = time.time() + _LIFETIME_SECONDS
            _rehearse(scene, cases, caller)
            self._withdrawn[scene, name] = _withdrawn(caller, "AuthorityExpired")
        time.sleep(max(0.0, int(ends) + _ROUNDING_SECONDS - time.time()))

    def _short_lived(self, scene: Scene, case: Case) -> Caller:
        if case.guarantee.credential != "child":
            return scene.caller(case, lifetime_seconds=_LIFETIME_SECONDS, fresh=True)
        ends = datetime.fromtimestamp(time.time() + _LIFETIME_SECONDS, UTC)
        return scene.world.attenuate(scene.caller(case), expires=f"{ends:%Y-%m-%dT%H:%M:%SZ}")

    def _revoke(self, scene: Scene) -> None:
        listed = []
        groups = self._by_guarantee(scene, ["denylist", "epoch"])
        for name, cases in groups.items():
            guarantee = cases[0].guarantee
            caller = root = scene.caller(cases[0], fresh=True)
            if guarantee.credential == "child":
                caller = scene.world.attenuate(root, tables=["*"])
            _rehearse(scene, cases, caller)
            listed += [root] * (guarantee.withdrawal == "denylist")
            self._withdrawn[scene, name] = _withdrawn(caller, "AuthorityRevoked")
        for caller in listed:
            scene.world.revoke(caller)
        if len(listed) < len(groups):
            scene.world.raise_epoch(principal_class="unattributed")


def _rehearse(scene: Scene, cases: Iterable[Case], caller: Caller) -> None:
    """Ask, so that whatever a server keeps of a call is there. The case itself judges later."""
    for case in cases:
        with suppress(TurnedAway, WrongAnswer, Blocked, LeftOut):
            Visit(scene, case, caller).reading.ask()


def _withdrawn(caller: Caller, identifier: str) -> Caller:
    return replace(caller, access=replace(caller.access, withdrawn=identifier))


def _even_at_the_start(reading: Reading, caller: Caller) -> Reading:
    """A stdio server that has to start anew turns the credential away by not starting."""

    def ask() -> Seen:
        try:
            return reading.ask()
        except Blocked:
            raise TurnedAway(caller.admission_refusal("SELECT 1")) from None

    return reading._replace(ask=ask)
