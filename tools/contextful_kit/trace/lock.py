"""The lock file of statement digests, by which a rewording makes a clause's tags stale."""

from collections.abc import Collection, Iterator, Sequence

from contextful_kit.ledger import Ledger
from contextful_kit.problems import Problem, counted
from contextful_kit.spec import Requirement, Spec
from contextful_kit.trace.links import Links


def problems(
    spec: Spec, chosen: Sequence[Requirement], links: Links, lock: Ledger
) -> Iterator[Problem]:
    locked = lock.load()
    stale, routine = _differences(spec, links, locked)
    for identifier in (each.id for each in chosen if each.id in stale):
        message = (
            f"stale tag: {identifier} was reworded; if this still fits it, "
            f"run `contextful-kit trace --accept {identifier}`"
        )
        yield from (Problem(each.file, each.line, message) for each in links.claims(identifier))
    left_out = set(spec.requirements) - {each.id for each in chosen}
    if behind := sorted(set(routine) - left_out):
        message = (
            f"out of date for {counted(len(behind), 'requirement')}, such as {behind[0]}; "
            "run `contextful-kit trace --accept`"
        )
        yield Problem(lock.file, 1, message)


def accept(spec: Spec, reviewed: Collection[str], links: Links, lock: Ledger) -> list[str]:
    """Bring the lock up to date, but for stale tags not reviewed. Return the IDs left stale."""
    stale, routine = _differences(spec, links, lock.load())
    lock.update(routine | {name: digest for name, digest in stale.items() if name in reviewed})
    return [name for name in stale if name not in reviewed]


def _differences(
    spec: Spec, links: Links, locked: dict[str, str]
) -> tuple[dict[str, str], dict[str, str | None]]:
    """Return the changes that need a look at some tag, and those that do not."""
    stale: dict[str, str] = {}
    routine: dict[str, str | None] = {name: None for name in locked if name not in spec}
    for requirement in spec:
        if locked.get(requirement.id) == requirement.digest:
            continue
        if requirement.id in locked and links.claims(requirement.id):
            stale[requirement.id] = requirement.digest
        else:
            routine[requirement.id] = requirement.digest
    return stale, routine
