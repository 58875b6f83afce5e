"""When a job is due: `every <duration>`, or five cron fields in UTC."""

from datetime import UTC, datetime

from contextful_ref.base.clock import DAY, SECOND, parse_duration
from contextful_ref.base.errors import ContextfulError

_MINUTE = 60 * SECOND
_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 7))
_LONGEST_LOOK_BACK = 366 * DAY


def is_due(schedule: str, last_run: int | None, now: int) -> bool:
    """Whether the schedule has come round since the last run. However often, that is one run."""
    if schedule.startswith("every "):
        period = parse_duration(schedule.removeprefix("every ").strip())
        return last_run is None or now - last_run >= period
    fields = schedule.split()
    if len(fields) != len(_RANGES):
        raise ContextfulError(f"`{schedule}` is neither `every <duration>` nor five cron fields")
    minutes, hours, days, months, weekdays = map(_values, fields, _RANGES)
    either_day = fields[2] != "*" and fields[4] != "*"
    first = now if last_run is None else max(last_run + _MINUTE, now - _LONGEST_LOOK_BACK)
    for minute in range(now // _MINUTE, first // _MINUTE - 1, -1):
        at = datetime.fromtimestamp(minute * 60, UTC)
        on_day = (at.day in days, not weekdays.isdisjoint({at.isoweekday(), at.isoweekday() % 7}))
        on_time = at.minute in minutes and at.hour in hours and at.month in months
        if on_time and (any(on_day) if either_day else all(on_day)):
            return True
    return False


def _values(field: str, limits: tuple[int, int]) -> set[int]:
    values: set[int] = set()
    for part in field.split(","):
        span, _, step = part.partition("/")
        first, _, last = span.partition("-")
        try:
            low, high = limits if span == "*" else (int(first), int(last or first))
            if not limits[0] <= low <= high <= limits[1]:
                raise ValueError
            values.update(range(low, high + 1, int(step or 1)))
        except ValueError:
            raise ContextfulError(
                f"`{field}` is no cron field from {limits[0]} to {limits[1]}"
            ) from None
    return values
