"""Measures the memory that a run holds.

That is what its processes have allocated, in RAM or in swap, and its files that live in memory. Programs and other
files that are mapped from a disk do not count, since the system can drop their pages at any time.
"""

import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from harnesses.launch.resources import disk, open_files

# Seconds between the two readings of an exact measurement.
SECOND_READING_AFTER = 0.02
_AMOUNT = re.compile(rb"^(\w+):\s+(\d+) kB", re.MULTILINE)
# One mapping in `smaps`: its device, its inode and its proportional size.
_MAPPING = re.compile(rb"^\w+-\w+ \S+ \w+ (\w+):(\w+) (\d+).*?^Pss:\s+(\d+)", re.MULTILINE | re.DOTALL)
# One writable tmpfs in `mountinfo`: its device and its mount point.
_TMPFS = re.compile(rb"^\d+ \d+ (\d+):(\d+) \S+ (\S+) rw\S* (?:\S+ )*?- tmpfs ", re.MULTILINE)


@dataclass
class _Files:
    """A run's files in memory: whole file systems by their device, and single files by their device and inode."""

    size: int = 0
    devices: set[int] = field(default_factory=set)
    inodes: set[tuple[int, int]] = field(default_factory=set)


def in_use() -> int:
    """Returns the bytes in use on the whole machine."""
    # This takes a fraction of psutil's time, and the figures are among the first lines.
    with suppress(OSError, KeyError), open("/proc/meminfo", "rb", buffering=0) as file:  # noqa: PTH123
        sizes = dict(_AMOUNT.findall(file.read(128)))
        return (int(sizes[b"MemTotal"]) - int(sizes[b"MemAvailable"])) * 1024
    machine = psutil.virtual_memory()
    return int(machine.total - machine.available)


def held_by(pids: Sequence[int], exact_above: int) -> int:
    """Returns the bytes that the processes hold together.

    A result of at most `exact_above` may be too high. It is a quick sum, with a shared page once for each process.
    """
    files = _files_of(pids)
    resident = [_resident(pid) for pid in pids]
    quick = files.size + sum(own + shared for own, shared in resident)
    if quick <= exact_above:
        return quick
    least = files.size + max((own for own, _ in resident), default=0)
    if least > exact_above:
        return least
    # A process's share jumps when its siblings exit, and a child has all of its parent's until it runs its program.
    # Either makes one reading too high, so each process counts with the lower of two.
    first = [_share(pid, files) for pid in pids]
    time.sleep(SECOND_READING_AFTER)
    return max(least, files.size + sum(min(size, _share(pid, files)) for pid, size in zip(pids, first, strict=True)))


def _resident(pid: int) -> tuple[int, int]:
    """Returns the bytes that the process has allocated, and those of the shared memory that it has mapped."""
    with suppress(OSError, psutil.Error):
        if sys.platform != "linux":
            return psutil.Process(pid).memory_info().rss, 0
        status = _amounts(pid, "status")
        return status.get(b"RssAnon", status.get(b"VmRSS", 0)) + status.get(b"VmSwap", 0), status.get(b"RssShmem", 0)
    return 0, 0


def _share(pid: int, files: _Files) -> int:
    """Returns the process's bytes, with each shared page divided among its users, and without `files`."""
    try:
        if sys.platform != "linux":
            return int(psutil.Process(pid).memory_full_info().uss)
        sizes = _amounts(pid, "smaps_rollup")
        size = sizes.get(b"Pss", 0) - sizes.get(b"Pss_File", 0) + sizes.get(b"SwapPss", 0)
        if files.size and sizes.get(b"Pss_Shmem"):
            size -= min(_mapped_from(pid, files), sizes[b"Pss_Shmem"])
        return size
    except (OSError, psutil.Error):
        # The process has ended, or may not be inspected.
        return sum(_resident(pid))


def _mapped_from(pid: int, files: _Files) -> int:
    total = 0
    for major, minor, inode, size in _MAPPING.findall(_read(pid, "smaps")):
        device = os.makedev(int(major, 16), int(minor, 16))
        if device in files.devices or (device, int(inode)) in files.inodes:
            total += int(size) * 1024
    return total


def _files_of(pids: Sequence[int]) -> _Files:
    """Finds the tmpfs folders that only these processes have, and the other files in memory that they hold open."""
    folders = _own_tmpfs(pids)
    files = _Files(disk.in_use(folders.values()), set(folders))
    for path, status in open_files.held_by(pids):
        file = status.st_dev, status.st_ino
        if path.startswith(("/memfd:", "/dev/shm/")) and not (status.st_dev in folders or file in files.inodes):
            files.inodes.add(file)
            files.size += status.st_blocks * open_files.BLOCK
    return files


def _own_tmpfs(pids: Sequence[int]) -> dict[int, str]:
    """Returns a path to each tmpfs that is mounted for these processes and not for this one, by its device."""
    folders: dict[int, str] = {}
    with suppress(OSError):
        seen, ours = {_mount_namespace(os.getpid())}, None
        for pid in pids:
            with suppress(OSError):
                if (namespace := _mount_namespace(pid)) in seen:
                    continue
                ours = dict(_tmpfs_of(os.getpid())) if ours is None else ours
                for device, path in _tmpfs_of(pid):
                    # Another mount may cover this one.
                    if device not in ours and os.path.isdir(path) and Path(path).stat().st_dev == device:  # noqa: PTH112
                        folders[device] = path
                seen.add(namespace)
    return folders


def _mount_namespace(pid: int) -> int:
    return Path(f"/proc/{pid}/ns/mnt").stat().st_ino


def _tmpfs_of(pid: int) -> Iterator[tuple[int, str]]:
    for major, minor, escaped in _TMPFS.findall(_read(pid, "mountinfo")):
        path = re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), escaped)
        yield os.makedev(int(major), int(minor)), f"/proc/{pid}/root{os.fsdecode(path)}"


def _amounts(pid: int, name: str) -> dict[bytes, int]:
    return {key: int(size) * 1024 for key, size in _AMOUNT.findall(_read(pid, name))}


def _read(pid: int, name: str) -> bytes:
    return Path(f"/proc/{pid}/{name}").read_bytes()
