"""Works out when a schedule fires. Times are passed and returned in UTC. A slot is one time at which it is due."""

import heapq
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice, takewhile
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, model_validator

from loops.definitions import field_types
from loops.definitions.durations import format_duration
from loops.definitions.errors import nearest, quoted
from loops.definitions.section import Section

SHORTHANDS = {
    "@hourly": "0 * * * *",
    **dict.fromkeys(("@daily", "@midnight"), "0 0 * * *"),
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    **dict.fromkeys(("@yearly", "@annually"), "0 0 1 1 *"),
}
FIRST_YEAR, LAST_YEAR = 1970, 2999
# Of a cron schedule's missed slots, no more than this many are counted.
MAX_COUNTED = 10_000
DAY = timedelta(days=1)


def _cron(text: str) -> str:
    text = " ".join(SHORTHANDS.get(text.lower(), text).split())
    if text and (len(text.split()) != 5 or len(text) > 500):
        raise ValueError("needs five fields: minute, hour, day of month, month and day of week")
    try:
        if text and next(CronSim(text, datetime(2000, 1, 1)), None) is None:  # noqa: DTZ001 (wall time)
            raise ValueError(f"{quoted(text)} matches no date, so it would never fire")
    except CronSimError as error:
        raise ValueError(f"{quoted(text)} is not a schedule: {str(error).lower()}") from None
    return text


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}


def _zone(name: str) -> str:
    typed = name.lower().replace(" ", "_")
    if name and typed not in _zones():
        cities = {key.rpartition("/")[2]: zone for key, zone in sorted(_zones().items()) if "/" in key}
        closest = cities[nearest(typed.rpartition("/")[2], cities)]
        raise ValueError(f"{quoted(name)} is not an IANA time zone; the nearest is {closest!r}")
    return name and _zones()[typed]


def read_time(text: str) -> datetime:
    """Parses an ISO date and time. The result is naive if the text has no offset. Raises ValueError."""
    try:
        time = datetime.fromisoformat(re.sub(r" ?(UTC|GMT|Z)$", "Z", re.sub(r" (?=[+-]\d)", "", text.strip().upper())))
    except ValueError:
        raise ValueError(f"{quoted(text)} is not a time such as 2027-01-04T09:00:00+01:00") from None
    if not FIRST_YEAR <= time.year <= LAST_YEAR:
        raise ValueError(f"the year must be from {FIRST_YEAR} to {LAST_YEAR}")
    return time


def _at(text: str) -> str:
    if text and not re.search(r"\d[Tt ]\d", text):
        raise ValueError(f"{quoted(text)} needs a date and a time of day, such as 2027-01-04T09:00:00+01:00")
    return text and read_time(text).isoformat()


def at_least_a_second(seconds: float) -> float:
    if seconds < 1:
        raise ValueError("must be at least 1s")
    return seconds


class Schedule(Section):
    """One of `cron`, `every` and `at`, or none for a trigger of another kind."""

    cron: Annotated[field_types.Text, AfterValidator(_cron)] = ""
    every: Annotated[field_types.Duration, AfterValidator(at_least_a_second)] | None = None
    at: Annotated[field_types.Text, AfterValidator(_at)] = ""
    timezone: Annotated[field_types.Text, AfterValidator(_zone)] = ""
    repeated_hour: Annotated[Literal["once", "twice"], field_types.ANY_CASE] = "once"
    skipped_hour: Annotated[Literal["shift", "skip"], field_types.ANY_CASE] = "shift"

    @model_validator(mode="after")
    def _at_is_one_instant(self) -> Self:
        if self.at and (wall := datetime.fromisoformat(self.at)).tzinfo is None:
            if not self.timezone:
                raise ValueError("`at` needs an offset such as +01:00 or Z, or a `timezone`")
            if len(set(_possible_instants(wall, self.zone))) > 1:
                raise ValueError(f"the clocks change at that time in {self.timezone}: give `at` an offset")
        return self

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone or "UTC")

    @property
    def has_fixed_hour(self) -> bool:
        """Whether a cron schedule names its hours. Only then do `repeated_hour` and `skipped_hour` apply."""
        return bool(self.cron) and not self.cron.split()[1].startswith("*")

    def times_after(self, after: datetime) -> Iterator[datetime]:
        """Yields the slots that are strictly later than `after`, in increasing order.

        An interval counts from `after`.
        """
        after = after.astimezone(UTC)
        if self.cron:
            for time in self._cron_times(after):
                if time > after:
                    after = time
                    yield time
        elif self.every:
            while after.year <= LAST_YEAR:
                after += timedelta(seconds=self.every)
                yield after
        elif self.at:
            typed = datetime.fromisoformat(self.at)
            if not typed.tzinfo:
                typed = typed.replace(tzinfo=self.zone)
            time = typed.astimezone(UTC)
            if time > after:
                yield time

    def next_after(self, after: datetime) -> datetime | None:
        return next(self.times_after(after), None)

    def slots(self, first: datetime, until: datetime) -> tuple[int, datetime]:
        """Returns how many slots there are from the slot `first` up to `until`, and the last of them.

        A cron schedule's count stops at MAX_COUNTED. The last slot is then found by searching back from `until`.
        """
        if self.every:
            later = (until - first) // timedelta(seconds=self.every)
            return later + 1, first + later * timedelta(seconds=self.every)
        times = [first, *islice(self._between(first, until), MAX_COUNTED - 1)]
        lookback = timedelta(hours=1)
        while len(times) == MAX_COUNTED and until - lookback > times[-1]:
            if last := max(self._between(until - lookback, until), default=None):
                return MAX_COUNTED, last
            lookback *= 4
        return len(times), max(self._between(times[-1], until), default=times[-1])

    def in_words(self) -> str:
        if self.cron:
            return f"{CronSim(self.cron, datetime.now(UTC)).explain()} ({self.zone.key})"
        if self.every:
            return f"Every {format_duration(self.every)}"
        time = self.next_after(datetime(FIRST_YEAR - 1, 1, 1, tzinfo=UTC))
        return f"Once, on {time.astimezone(self.zone):%Y-%m-%d at %H:%M:%S} ({self.zone.key})" if time else ""

    def clock_change(self, after: datetime) -> str:
        """Returns a warning about a change of the clocks, or "" if none matters.

        A change matters if it repeats or skips a fixed hour of the schedule within a year, or if it comes before the
        schedule's fifth next slot.
        """
        days = [after + number * DAY for number in range(367)] if self.cron else []
        soon = max(islice(self.times_after(after), 5), default=after)
        for before in (day for day in days if _offset(day, self.zone) != _offset(day + DAY, self.zone)):
            change = _change_between(before, before + DAY, self.zone)
            old, new = _offset(before, self.zone), _offset(change, self.zone)
            start, end = ((change + offset).replace(tzinfo=None) for offset in sorted((old, new)))
            wall = next(CronSim(self.cron, start - timedelta(seconds=1)), end)
            way = "back" if new < old else "forward"
            opening = f"On {change.astimezone(self.zone):%Y-%m-%d} the clocks in {self.timezone} go {way}"
            if wall < end and self.has_fixed_hour and new < old:
                return f"{opening}, and {wall:%H:%M} comes twice. It fires {self.repeated_hour}."
            if wall < end and self.has_fixed_hour:
                outcome = f"It fires at {end:%H:%M}" if self.skipped_hour == "shift" else "That fire is left out"
                return f"{opening}, and there is no {wall:%H:%M}. {outcome}."
            if change <= soon:
                return f"{opening} by {format_duration(abs(new - old).total_seconds())}. The schedule follows them."
        return ""

    def _between(self, after: datetime, until: datetime) -> Iterator[datetime]:
        return takewhile(lambda time: time <= until, self.times_after(after))

    def _cron_times(self, after: datetime) -> Iterator[datetime]:
        """Yields the cron slots in order, from a little before `after`.

        The expression is matched against wall-clock time, and each match is then converted to UTC.
        """
        zone = self.zone
        # If the clocks are about to go back, wall times that have passed will come again.
        start = after + min(_offset(after, zone), _offset(after + DAY, zone))
        # In a repeated hour, wall-clock order is not UTC order. This heap holds each slot until no earlier one can
        # follow.
        waiting: list[datetime] = []
        for wall in takewhile(lambda wall: wall.year <= LAST_YEAR, CronSim(self.cron, start.replace(tzinfo=None))):
            first, second = _possible_instants(wall, zone)
            if first > second:
                # The clocks go forward over this wall time, so it does not exist.
                is_shifted = self.has_fixed_hour and self.skipped_hour == "shift"
                first = second = _change_between(second, first, zone)
                times = {first} if is_shifted else set()
            else:
                times = {first} if self.has_fixed_hour and self.repeated_hour == "once" else {first, second}
            for time in times:
                heapq.heappush(waiting, time)
            while waiting and waiting[0] <= first:
                yield heapq.heappop(waiting)
        yield from sorted(waiting)


def _possible_instants(wall: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """Returns the two instants in UTC that a wall-clock time can mean, which are equal unless the clocks change.

    The first is the earlier if the wall time comes twice, and the later if it is skipped.
    """
    return wall.replace(tzinfo=zone).astimezone(UTC), wall.replace(tzinfo=zone, fold=1).astimezone(UTC)


def _offset(time: datetime, zone: ZoneInfo) -> timedelta:
    return time.astimezone(zone).utcoffset() or timedelta()


def _change_between(early: datetime, late: datetime, zone: ZoneInfo) -> datetime:
    """Returns the first second between the two times that has the later one's UTC offset."""
    low, high = int(early.timestamp()), int(late.timestamp())
    while high - low > 1:
        middle = (low + high) // 2
        is_old = _offset(datetime.fromtimestamp(middle, UTC), zone) == _offset(early, zone)
        low, high = (middle, high) if is_old else (low, middle)
    return datetime.fromtimestamp(high, UTC)
