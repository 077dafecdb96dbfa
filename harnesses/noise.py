"""Takes out of a program's output what differs from one run to the next."""

import re

# What differs between two runs of one failure. Every repeat is bounded, so that no output makes this slow.
NOISE = re.compile(
    r"""
      \d{4}-\d\d-\d\d(?:[T\ ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:Z|[+-]\d\d:?\d\d)?)?   # dates
    | \b\d{1,3}:\d\d:\d\d(?:[.,]\d{1,9})?                                                # times of day
    | \b(?:\d{1,4}m\ ?)?\d{1,9}(?:\.\d{1,12})?\ ?(?:[nuµm]?s|secs?|(?:milli)?seconds?|mins?|minutes?)\b  # durations
    | \b1\d{9}(?:\.?\d{3,9})?\b                                                          # Unix times
    | \b0x[0-9a-f]{5,16}\b                                                               # memory addresses
    | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b                                    # UUIDs
    | (?<![\w.])(?:/private)?(?:/tmp|/var/tmp|/var/folders)/[^\s'":,)]{1,300}            # temp paths
    | (?:localhost|127\.0\.0\.1|\[::1\]):\d{1,5}                                         # ports
    | (?:\bpid|seed|duration_ms)[\ :=]{1,3}[\d.]{1,20}
    | '\ \(\d{1,9}\)(?=\ panicked)                                                       # Rust's thread ids
    """,
    re.VERBOSE | re.IGNORECASE,
)


def steady(line: str) -> str:
    # Runners pad a heading to the terminal's width, so its rule gets shorter as a time in it gets longer.
    return re.sub(r"([=_\-\s])\1+", r"\1", NOISE.sub("…", line)).strip()
