"""Next-fire times against a reference that looks at the clock every minute of a year, and shares no code with them."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice, product, takewhile
from zoneinfo import ZoneInfo

import pytest

from loops.definitions.parser import parse
from loops.definitions.schedules import MAX_COUNTED, Schedule
from tests.loops.definitions.sample import assert_refused, source

ZONES = """UTC Europe/Berlin Europe/London Europe/Dublin Europe/Lisbon Europe/Athens Europe/Chisinau Atlantic/Azores
America/New_York America/Los_Angeles America/St_Johns America/Havana America/Santiago America/Nuuk America/Adak
America/Sao_Paulo Pacific/Easter Pacific/Auckland Pacific/Chatham Pacific/Norfolk Pacific/Kiritimati Australia/Lord_Howe
Australia/Adelaide Australia/Sydney Asia/Beirut Asia/Jerusalem Asia/Gaza Asia/Kolkata Asia/Kathmandu Africa/Cairo
Africa/Casablanca Antarctica/Troll""".split()  # noqa: SIM905
YEAR = datetime(2026, 1, 1, tzinfo=UTC)
FIRST, MINUTES = int(YEAR.timestamp()) // 60, 365 * 1440


def wall_clock(zone):
    """For each minute of the year, the minute since 1970 that a clock in the zone shows."""

    def offset(minute):
        return int(datetime.fromtimestamp(minute * 60, zone).utcoffset().total_seconds()) // 60

    shown = []
    for day in range(FIRST, FIRST + MINUTES, 1440):
        if (start := offset(day)) == offset(day + 1440):
            shown += range(day + start, day + start + 1440)
        else:
            shown += [minute + offset(minute) for minute in range(day, day + 1440)]
    return shown


def reference(shown, minutes, hours, weekdays):
    """The minutes at which it fires: on a first showing, on a second one, and on a jump over its time."""
    days = range(shown[0] // 1440, shown[-1] // 1440 + 1)
    wanted = {
        day * 1440 + hour * 60 + minute
        for day in days
        if (day + 4) % 7 in weekdays
        for hour in hours
        for minute in minutes
    }
    first, again, jumped, highest = [], [], [], shown[0]
    for now, wall in enumerate(shown[1:], FIRST + 1):
        if wall in wanted:
            (first if wall > highest else again).append(now)
        if wall > highest:
            if wall > highest + 1 and not wanted.isdisjoint(range(highest + 1, wall)):
                jumped.append(now)
            highest = wall
    return first, again, jumped


def field(values):
    return ",".join(map(str, sorted(values)))


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize("zone", ZONES)
def test_a_year_of_fires_under_each_policy(zone):
    chance, shown = random.Random(zone), wall_clock(ZoneInfo(zone))
    changes = [FIRST + index for index in range(1, MINUTES, 1) if shown[index] != shown[index - 1] + 1]
    # The hours around the zone's own changes, where all the trouble is.
    near = {shown[change - FIRST + side] // 60 % 24 for change in changes for side in (-1, 0)}
    near |= {(shown[change - FIRST - 1] + 1) // 60 % 24 for change in changes} | {chance.randrange(24)}
    some_days = set(chance.sample(range(7), 3)) | {0}
    cases = [
        (near, field(near), range(7)),
        ({hour := chance.choice(sorted(near))}, hour, some_days),
        (range(0, 24, 2), "*/2", {0, 6}),
    ]
    for hours, typed, weekdays in cases:
        minutes = {chance.choice([0, 15, 30, 45]), chance.randrange(60)}
        first, again, jumped = reference(shown, minutes, hours, weekdays)
        for repeated, skipped in product(("once", "twice"), ("shift", "skip")):
            is_fixed = typed != "*/2"
            expected = {
                *first,
                *again * (repeated == "twice" or not is_fixed),
                *jumped * (skipped == "shift" and is_fixed),
            }
            expected = [datetime.fromtimestamp(minute * 60, UTC) for minute in sorted(expected)]
            cron = f"{field(minutes)} {typed} * * {field(weekdays)}"
            schedule = Schedule(cron=cron, timezone=zone, repeated_hour=repeated, skipped_hour=skipped)
            assert (
                list(takewhile(lambda time: time < YEAR + timedelta(days=365), schedule.times_after(YEAR))) == expected
            )
            for change in changes:
                for seconds in (-1, 0, *(chance.randrange(-7200, 7200) for _ in range(6))):
                    after = datetime.fromtimestamp(change * 60 + seconds, UTC)
                    assert schedule.next_after(after) == next(time for time in expected if time > after), (cron, after)


def test_a_day_of_the_month_or_of_the_week_will_do():
    assert sum(time.year == 2026 for time in islice(Schedule(cron="0 0 13 * fri").times_after(YEAR), 99)) == 61


@pytest.mark.parametrize(
    ("fields", "count"),
    [({"every": "1s"}, 40 * 86400 + 1), ({"cron": "@daily"}, 41), ({"cron": "* * * * *"}, MAX_COUNTED)],
)
def test_a_long_outage_is_counted_without_walking_all_of_it(fields, count):
    last = YEAR + timedelta(days=40)
    assert Schedule(**fields).slots(YEAR, last + timedelta(seconds=0.5)) == (count, last)


def test_a_clock_change_is_announced():
    berlin = {"cron": "30 2 * * *", "timezone": "europe/berlin"}
    assert "2026-03-29" in Schedule(**berlin).clock_change(YEAR)
    assert "It fires at 03:00" in Schedule(**berlin).clock_change(YEAR)
    assert "comes twice. It fires once" in Schedule(**berlin).clock_change(YEAR.replace(month=6))
    assert Schedule(**berlin | {"cron": "0 12 * * *"}).clock_change(YEAR) == ""


@pytest.mark.parametrize(
    "at",
    [
        "at: 2027-01-04T09:00:00+01:00",
        "at: 2027-01-04 09:00 +01:00",
        "at: 2027-01-04t08:00z",
        "at: 2027-01-04 09:00, timezone: Europe/Berlin",
    ],
)
def test_one_time_in_any_spelling(at):
    [trigger] = parse(source(f"triggers: [{{name: a, {at}}}]")).definition.triggers
    assert list(trigger.times_after(YEAR)) == [datetime(2027, 1, 4, 8, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("cron: '0 3 * *'", "five fields"),
        ("cron: '61 3 * * *'", "bad minute"),
        ("cron: '0 0 30 2 *'", "day"),
        ("cron: '0 3 * * *', timezone: Berlin", "'Europe/Berlin'"),
        ("every: 500ms", "at least 1s"),
        ("every: 1h, timezone: UTC", "only for a trigger with cron or at"),
        ("every: 1h, cron: '@daily'", "exactly one of"),
        ("missed: skip", "exactly one of"),
        ("at: 2027-01-04 09:00", "needs an offset"),
        ("at: 2027-01-04", "a time of day"),
        ("at: 2026-10-25 02:30, timezone: Europe/Berlin", "clocks change"),
        ("webhook: github", "secret: is required"),
        ("webhook: github, secret: a, key: '{{ goal.id }}'", "the variables are trigger, loop"),
    ],
)
def test_a_trigger_that_could_not_work_is_refused(keys, words):
    assert_refused(source(f"triggers: [{{name: a, {keys}}}]"), 8, words)
