"""The caps that a run gets where its loop sets none. They follow the machine's size, so that builds never meet them."""

import os
import resource
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

GIB = 1024**3
MEMORY_SHARE = 3 / 4
SWAP_SHARE = 1 / 2
PROCESSES_PER_CORE = 128
MIN_PROCESSES = 4096
# No default takes more than this share of the processes that the system allows.
PROCESSES_SHARE = 1 / 2
DISK_SHARE = 1 / 4
# On a smaller disk, `disk_watch` ends the run that is about to fill it.
MIN_DISK = 20 * GIB
ROOT = Path("/")


def memory(root: Path = ROOT) -> int:
    """`root` is the folder that holds `proc` and `sys`."""
    machine = psutil.virtual_memory().total * MEMORY_SHARE + psutil.swap_memory().total * SWAP_SHARE
    files = _cgroup_files(root, "memory", ("memory.max", "memory.limit_in_bytes"))
    return int(min([machine, *(limit * MEMORY_SHARE for limit in _numbers_in(list(files)))]))


def processes(root: Path = ROOT) -> int:
    kernel = [root / "proc/sys/kernel/pid_max", root / "proc/sys/kernel/threads-max"]
    limits = [*_numbers_in([*kernel, *_cgroup_files(root, "pids", ("pids.max",))])]
    limits.append(resource.getrlimit(resource.RLIMIT_NPROC)[0])
    wanted = max(MIN_PROCESSES, PROCESSES_PER_CORE * (os.cpu_count() or 1))
    return int(min([wanted, *(limit * PROCESSES_SHARE for limit in limits if limit > 0)]))


def disk(folder: Path) -> int:
    try:
        return max(MIN_DISK, int(shutil.disk_usage(folder).total * DISK_SHARE))
    except OSError:
        return MIN_DISK


def _cgroup_files(root: Path, controller: str, names: tuple[str, ...]) -> Iterator[Path]:
    """Yields the files that may limit this process: those of its control group, v1 or v2, and of each group above.

    A container often has its own group mounted as the topmost one, so most of these files need not exist.
    """
    with suppress(OSError):
        for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                for each in (group, *group.parents):
                    yield from (root / "sys/fs/cgroup" / controllers / each / name for name in names)


def _numbers_in(files: list[Path]) -> Iterator[int]:
    """Skips a file that is missing, or that says `max`."""
    for file in files:
        with suppress(OSError, ValueError):
            yield int(file.read_bytes())
