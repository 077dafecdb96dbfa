"""Takes out of a program's output what differs from one run to the next and says nothing about the work."""

import re

# Every repeat in these patterns is bounded, so that no output makes them slow.
DURATION = r"(?<![\w.])(?:\d{1,4}m\ ?)?\d{1,9}(?:\.\d{1,12})?\ ?(?:[nuµm]?s|secs?|(?:milli)?seconds?|mins?|minutes?)\b"
NOISE = re.compile(
    r"""
      \d{4}-\d\d-\d\d(?:[T\ ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:Z|[+-]\d\d:?\d\d)?)?   # dates
    | \b\d{1,3}:\d\d:\d\d(?:[.,]\d{1,9})?                                                # times of day
    | \b1[6-9]\d{8}(?:\.?\d{3,9})?\b                                                     # Unix times
    | \b0x[0-9a-f]{5,16}\b                                                               # memory addresses
    | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b                                    # UUIDs
    | (?<![\w.])(?:/private)?(?:/tmp|/var/tmp|/var/folders)/[^\s'":,)]{1,300}            # temp paths
    | (?:localhost|127\.0\.0\.1|\[::1\]):\d{1,5}                                         # ports
    | (?:\bpid|seed|duration_ms)[\ :=]{1,3}[\d.]{1,20}
    | '\ \(\d{1,9}\)(?=\ panicked)                                                       # Rust's thread ids
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Lines on which a test runner or a build tool says how long it took. A duration on any other line may be what the
# check measures, as in "p95 450 ms", so it is kept.
RUNNER_TIMING = re.compile(
    r"""
      \d\ (?:passed|failed|errors?|skipped|deselected|xfailed|xpassed|warnings?|rerun)\ in\ \d   # pytest
    | \b(?:no\ tests\ ran|Ran\ \d{1,9}\ tests?|[Ff]inished|Done|BUILD\ \w{1,12}|packages?|target\(s\))\ in\ \d
    | \bDONE\ \d{1,9}\ tests?\b | \b(?:Checked|Resolved|Prepared|Installed|Audited)\ \d{1,9}\ \w{1,12}\ in\ \d
    | \ds\ (?:call|setup|teardown)\ | (?:Time\ elapsed|Wall\ time): | Total\ (?:Test\ )?time\b | \d\ passing\ \(
    | ^\s{0,40}(?:---\ (?:FAIL|PASS|SKIP):|(?:ok|FAIL|PASS)\ {0,4}\t|===\ FAIL:)                    # Go
    | ^\s{0,40}(?:Time:|Duration\ \ |(?:real|user|sys)\t|(?:PASS|FAIL|SLOW|Summary)\ \[)
    | \bTest\ {1,4}\#\d{1,9}:                                                                    # CTest
    """,
    re.VERBOSE,
)
# JavaScript's runners end a test's own line with its time.
TEST_TIMING = re.compile(
    rf"^(\s{{0,40}}(?:[✓✔✕✖✗×❯▶]|PASS\ |FAIL\ ).{{0,400}}?)\ ?(?:\({DURATION}\)|{DURATION})\s{{0,9}}$",  # noqa: RUF001
    re.VERBOSE,
)
MEASUREMENT = re.compile(rf"{DURATION}|(?<![\w.])\d{{1,12}}(?:\.\d{{1,12}})?\ ?(?:[kKMG]i?B|ops/s|req/s)\b", re.VERBOSE)


def normalize_line(line: str) -> str:
    """Returns the line without the parts that change between runs, such as times, addresses and temporary paths."""
    if RUNNER_TIMING.search(line):
        line = re.sub(DURATION, "…", line, flags=re.VERBOSE)
    line = NOISE.sub("…", TEST_TIMING.sub(r"\1", line))
    # Runners pad a heading to the terminal's width, so the padding gets shorter as a time in the heading gets longer.
    return re.sub(r"([=_\-\s])\1+", r"\1", line).strip()
