"""One supervised process, over all of its restarts."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

from looptower.processes import forks
from looptower.terminal import warn

# A process has stalled after this many checks in a row without a sign of life. Checks are counted in place of time, so
# that neither a machine's sleep nor a change of its clock looks like a stall.
MAX_SILENT_CHECKS, MAX_SILENT_CHECKS_AT_START = 8, 45
# The longest wait before a restart, in seconds.
MAX_BACKOFF_SECONDS = 30.0


class Child:
    """Runs `looptower` with the given arguments, and restarts it with a growing delay when it ends or stalls."""

    def __init__(self, role: str, title: str, arguments: Sequence[str], descriptors: Sequence[int]) -> None:
        self.role, self.title = role, title
        self._command = [*arguments, "--supervised"]
        self._descriptors = descriptors
        self._process: psutil.Process | None = None
        # The write end of the child's stdin. Only the supervisor holds it, so the child sees it close if the supervisor
        # dies.
        self._stdin_pipe = -1
        self._start_at = self._started_at = self._back_off = 0.0
        self._last_sign: object = None
        self._silent_checks = 0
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
        """Starts the process if none runs and the delay after the last one's end has passed."""
        if self._process and (code := self._exit_code(0)) is not None:
            self._replace(f"ended with exit code {code}" if code >= 0 else f"was ended by signal {-code}")
        if self._process is None and time.monotonic() >= self._start_at:
            self._started_at, self._silent_checks, self.has_shown_life = time.monotonic(), 0, False
            try:
                self._start()
            except OSError as error:
                self._replace(f"could not start ({error.strerror})")

    def _start(self) -> None:
        """Starts the process in its own session. It gets no Ctrl-C there, so the supervisor decides who stops first."""
        theirs, self._stdin_pipe = os.pipe()
        try:
            self._process = forks.start(self._command, self._descriptors, theirs)
        finally:
            os.close(theirs)
            if self._process is None:
                os.close(self._stdin_pipe)

    def _exit_code(self, within: float | None) -> int | None:
        """Waits up to `within` seconds. Returns the exit code, negative for a signal, or None if the process runs."""
        assert self._process is not None
        with suppress(psutil.TimeoutExpired):
            return int(self._process.wait(within) or 0)
        return None

    def check_liveness(self, sign: object) -> None:
        """Takes a sign of life, and replaces the process if it has stalled. Call it at a steady pace.

        `sign` is any value that changes while the process works, or None if there is no sign.
        """
        if self._process is None:
            return
        suspended = self.is_suspended
        if sign is not None and sign != self._last_sign and not suspended:
            self._last_sign, self._silent_checks, self.has_shown_life = sign, 0, True
            return
        self._silent_checks += 1
        if self._silent_checks >= (
            MAX_SILENT_CHECKS if self.has_shown_life or suspended else MAX_SILENT_CHECKS_AT_START
        ):
            self._replace("has stalled")

    def ask_to_stop(self) -> None:
        if self._process:
            with suppress(psutil.NoSuchProcess):
                self._process.terminate()
                self._process.resume()

    def end(self, *, within: float = 0) -> None:
        """Waits up to `within` seconds for the process to exit, then kills whatever is left of its process group."""
        if self._process is None:
            return
        self._exit_code(within)
        # macOS answers with a permission error if only zombies are left.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        # A process that has only just started may not have its own group yet.
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        self._exit_code(None)
        os.close(self._stdin_pipe)
        self._process = None

    def _replace(self, why: str) -> None:
        self.end()
        if time.monotonic() - self._started_at > 2 * MAX_BACKOFF_SECONDS:
            self._back_off = 0
        when = f" in {self._back_off:g} s" if self._back_off else ""
        warn(f"{self.title} {why}. Starting another{when}.")
        self._start_at = time.monotonic() + self._back_off
        self._back_off = min(2 * self._back_off or 0.5, MAX_BACKOFF_SECONDS)
