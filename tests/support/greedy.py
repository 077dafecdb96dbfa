"""Shell commands that go past a run's caps. Each has a bound of its own, so a cap that fails does no harm."""

import shlex
import sys

MB = 1024 * 1024


def python(code):
    return shlex.join([sys.executable, "-I", "-S", "-c", f"import mmap, os, signal, time\nMB = {MB}\n{code}"])


def slowly(step, before=""):
    """A command that takes the step 30 times, and then waits to be ended."""
    return python(f"{before}\nfor n in range(30):\n    {step}\n    time.sleep(0.02)\ntime.sleep(50)")


EATS_MEMORY = slowly("held.append(b'x' * 10 * MB)", before="held = []")
FILLS_THE_DISK = slowly("log.write(b'x' * 10 * MB); log.flush()", before="log = open('debug.log', 'ab')")
# Every process forks, until there are 128. Each leaves its session, ignores polite signals and outlives its parent.
FORKS = python("""
for number in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.SIG_IGN)
for _ in range(7):
    if not os.fork():
        os.setsid()
    time.sleep(0.02)
time.sleep(50)
""")
# By the key under `limits`: a command, a cap that it goes past, and what the cause then says.
PAST_CAPS = {
    "memory": (EATS_MEMORY, 64 * MB, r"used [\d.]+MB of memory, past its cap of 64MB"),
    "processes": (FORKS, 20, r"had \d+ processes at once, past its cap of 20"),
    "disk": (FILLS_THE_DISK, 32 * MB, r"had written [\d.]+MB to disk, past its cap of 32MB"),
}
