"""A small tmpfs for the installation's home, and the two ways in which it fills up."""

import os
import shutil
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

MIB = 1024 * 1024
# How long the disk stays full before the benchmark makes room, as an operator would.
FULL_SECONDS = 3.0


class CannotMount(Exception):
    pass


class Disk:
    def __init__(self, folder: Path, size_mib: int) -> None:
        self.folder, self._size_mib = folder, size_mib
        # How many logs were still there some seconds after their agent had ended.
        self.logs_removed = 0
        self._filling: threading.Thread | None = None
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        self.folder.mkdir()
        command = ["mount", "-t", "tmpfs", "-o", f"size={self._size_mib}m,mode=700", "tmpfs", str(self.folder)]
        try:
            subprocess.run(command, capture_output=True, text=True, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise CannotMount(f"Cannot mount a tmpfs: {getattr(error, 'stderr', error)}") from None
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self.wait_for_room()
        # A process that was just killed can still hold a file for a moment.
        subprocess.run(["umount", "--lazy", str(self.folder)], check=True)

    @property
    def is_being_filled(self) -> bool:
        return self._filling is not None and self._filling.is_alive()

    def wait_for_room(self) -> None:
        if self._filling:
            self._filling.join()

    def fill(self, leave_mib: int = 0) -> None:
        """Returns once an outside file has taken the room. The file goes again after `FULL_SECONDS`."""
        filler = self.folder / "filler"
        filler.touch()
        self._grow(filler, leave_mib)

        def keep_full() -> None:
            deadline = time.monotonic() + FULL_SECONDS
            while time.monotonic() < deadline and not self._closing.wait(0.02):
                # With room left on purpose, a check's own file comes and goes, so one measure is enough.
                if not leave_mib:
                    self._grow(filler, 0)
            filler.unlink()

        self._start(keep_full)

    def watch_log(self, log: Path, agent: psutil.Process, on_growth: Callable[[], None]) -> None:
        """Waits for an agent that writes a log without end. If its log outlasts it, the log is removed."""

        def watch() -> None:
            while agent.is_running() and not self._closing.wait(0.05):
                if log.exists():
                    on_growth()
            deadline = time.monotonic() + FULL_SECONDS
            while log.exists() and time.monotonic() < deadline:
                time.sleep(0.05)
            with suppress(FileNotFoundError):
                log.unlink()
                self.logs_removed += 1

        self._start(watch)

    def _start(self, work: Callable[[], None]) -> None:
        self._filling = threading.Thread(target=work, daemon=True)
        self._filling.start()

    def _grow(self, filler: Path, leave_mib: int) -> None:
        with filler.open("ab") as file:
            while (spare := shutil.disk_usage(self.folder).free - leave_mib * MIB) > 0:
                # This fails if another process takes some of the room first, and is then tried with what is left.
                with suppress(OSError):
                    os.posix_fallocate(file.fileno(), filler.stat().st_size, min(spare, 32 * MIB))
