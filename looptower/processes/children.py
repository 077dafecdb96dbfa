"""One supervised process, over all of its restarts."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

from looptower.terminal import warn

# Looks in a row without a sign of life that make a stall. Counting looks, not time, means that neither a
# machine's sleep nor a change of its clock can be taken for one.
PATIENCE, PATIENCE_AT_START = 8, 45
LONGEST_BACK_OFF = 30.0


class Child:
    def __init__(self, role: str, title: str, arguments: Sequence[str], descriptors: Sequence[int]) -> None:
        self.role, self.title = role, title
        self._command = [sys.executable, "-P", "-m", "looptower", *arguments, "--supervised"]
        self._descriptors = descriptors
        self._process: subprocess.Popen[bytes] | None = None
        self._start_at = self._started_at = self._back_off = 0.0
        self._sign: object = None
        self._misses = 0
        self.has_shown_life = False

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def is_suspended(self) -> bool:
        try:
            return self.pid is not None and psutil.Process(self.pid).status() == psutil.STATUS_STOPPED
        except psutil.Error:
            return False

    def keep_running(self) -> None:
        if self._process and (code := self._process.poll()) is not None:
            self._replace(f"ended with exit code {code}" if code >= 0 else f"was ended by signal {-code}")
        if self._process is None and time.monotonic() >= self._start_at:
            self._started_at, self._misses, self.has_shown_life = time.monotonic(), 0, False
            try:
                # In its own session it does not get the terminal's Ctrl-C, so the supervisor decides the order.
                self._process = subprocess.Popen(
                    self._command, stdin=subprocess.PIPE, pass_fds=self._descriptors, start_new_session=True
                )
            except OSError as error:
                self._replace(f"could not start ({error.strerror})")

    def note(self, sign: object) -> None:
        """Takes any value that changes while the process works, or None. Call it at a steady pace."""
        if self._process is None:
            return
        suspended = self.is_suspended
        if sign is not None and sign != self._sign and not suspended:
            self._sign, self._misses, self.has_shown_life = sign, 0, True
            return
        self._misses += 1
        if self._misses >= (PATIENCE if self.has_shown_life or suspended else PATIENCE_AT_START):
            self._replace("has stalled")

    def ask_to_stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.send_signal(signal.SIGCONT)

    def end(self, *, within: float = 0) -> None:
        """Waits that long, then ends by force whatever is left of its process group."""
        if self._process is None:
            return
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(within)
        # macOS answers with a permission error if only zombies are left.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._process = None

    def _replace(self, why: str) -> None:
        self.end()
        if time.monotonic() - self._started_at > 2 * LONGEST_BACK_OFF:
            self._back_off = 0
        warn(f"{self.title} {why}. Starting another{f' in {self._back_off:g} s' if self._back_off else ''}.")
        self._start_at = time.monotonic() + self._back_off
        self._back_off = min(2 * self._back_off or 0.5, LONGEST_BACK_OFF)
