"""One supervised process, over all of its restarts."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

from looptower.processes import forks
from looptower.terminal import warn

# Looks in a row without a sign of life that make a stall. Counting looks, not time, means that neither a
# machine's sleep nor a change of its clock can be taken for one.
MAX_SILENT_CHECKS, MAX_SILENT_CHECKS_AT_START = 8, 45
LONGEST_BACK_OFF = 30.0


class Child:
    def __init__(self, role: str, title: str, arguments: Sequence[str], descriptors: Sequence[int]) -> None:
        self.role, self.title = role, title
        self._command = [*arguments, "--supervised"]
        self._descriptors = descriptors
        self._process: psutil.Process | None = None
        # The end of its stdin that only this process holds.
        self._lifeline = -1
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
        if self._process and (code := self._exit_code(0)) is not None:
            self._replace(f"ended with exit code {code}" if code >= 0 else f"was ended by signal {-code}")
        if self._process is None and time.monotonic() >= self._start_at:
            self._started_at, self._misses, self.has_shown_life = time.monotonic(), 0, False
            try:
                self._start()
            except OSError as error:
                self._replace(f"could not start ({error.strerror})")

    def _start(self) -> None:
        """In its own session it does not get the terminal's Ctrl-C, so the supervisor decides the order."""
        theirs, self._lifeline = os.pipe()
        try:
            self._process = forks.start(self._command, self._descriptors, theirs)
        finally:
            os.close(theirs)
            if self._process is None:
                os.close(self._lifeline)

    def _exit_code(self, within: float | None) -> int | None:
        """Negative for a signal."""
        assert self._process is not None
        with suppress(psutil.TimeoutExpired):
            return int(self._process.wait(within) or 0)
        return None

    def note(self, sign: object) -> None:
        """Takes any value that changes while the process works, or None. Call it at a steady pace."""
        if self._process is None:
            return
        suspended = self.is_suspended
        if sign is not None and sign != self._sign and not suspended:
            self._sign, self._misses, self.has_shown_life = sign, 0, True
            return
        self._misses += 1
        if self._misses >= (MAX_SILENT_CHECKS if self.has_shown_life or suspended else MAX_SILENT_CHECKS_AT_START):
            self._replace("has stalled")

    def ask_to_stop(self) -> None:
        if self._process:
            with suppress(psutil.NoSuchProcess):
                self._process.terminate()
                self._process.resume()

    def end(self, *, within: float = 0) -> None:
        """Waits that long, then ends by force whatever is left of its process group."""
        if self._process is None:
            return
        self._exit_code(within)
        # macOS answers with a permission error if only zombies are left.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        # It may be too young to have a group of its own.
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        self._exit_code(None)
        os.close(self._lifeline)
        self._process = None

    def _replace(self, why: str) -> None:
        self.end()
        if time.monotonic() - self._started_at > 2 * LONGEST_BACK_OFF:
            self._back_off = 0
        warn(f"{self.title} {why}. Starting another{f' in {self._back_off:g} s' if self._back_off else ''}.")
        self._start_at = time.monotonic() + self._back_off
        self._back_off = min(2 * self._back_off or 0.5, LONGEST_BACK_OFF)
