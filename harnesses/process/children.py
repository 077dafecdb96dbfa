"""Finds and signals the children of a process quickly enough to keep up with a fork loop."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

# Most Linux kernels list each thread's children, which saves a search of all the host's processes.
_LISTS_CHILDREN = Path("/proc/thread-self/children").exists()


def child_finder() -> Callable[[int], list[int]]:
    """Returns a function that lists the children of a pid. It is meant for one walk of a tree."""
    return _children if _LISTS_CHILDREN else _search_children()


def signal_with_group(pid: int, number: int) -> None:
    """Signals a descendant of this process, and its process group, which no fork can outrun."""
    with suppress(OSError):
        # A new child is in this process's own group until it has begun its session.
        if (group := os.getpgid(pid)) != os.getpgrp():
            os.killpg(group, number)
    with suppress(OSError):
        os.kill(pid, number)


def _children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208 (a Path costs more than the call)
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb", buffering=0) as file:  # noqa: PTH123
                found += map(int, file.read().split())
    return found


def _search_children() -> Callable[[int], list[int]]:
    """Searches all the host's processes, and returns a function that does the work of `_children`."""
    by_parent: dict[int, list[int]] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            by_parent.setdefault(psutil.Process(pid).ppid(), []).append(pid)
    return lambda pid: by_parent.get(pid, [])
