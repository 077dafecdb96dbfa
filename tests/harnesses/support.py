"""Runs scripted agents under the real runner."""

import sys
import time
from contextlib import suppress

import psutil

from harnesses import control
from harnesses.protocol.job import Caps, Job

# Leaves four sleepers, each escaping in another way, and writes their pids to the file `pids`.
ESCAPING_CHILDREN = f"""
sleep 600 & echo $! >> all
(sleep 600 & echo $! >> all)
(trap '' TERM; sleep 600 & echo $! >> all)
{sys.executable} -c 'import subprocess as s; print(s.Popen(["sleep", "600"], start_new_session=True).pid)' >> all
mv all pids
"""


def wait_for(condition):
    until = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < until, "gave up waiting"
        time.sleep(0.02)
    return value


def sleepers(checkout):
    wait_for((checkout / "pids").exists)
    pids = [int(pid) for pid in (checkout / "pids").read_text().split()]
    assert pids
    return pids


def living(pids):
    found = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
    return found


class Execution:
    def __init__(self, folder, checkout, script="", /, *, seconds=100, silence=100, **fields):
        self.folder = folder
        fields = {"kind": "command", "command": ["/bin/sh", "-c", script], "prompt": "Fix it.", **fields}
        self.job = Job(**{"id": folder.name, "checkout": str(checkout), "caps": Caps(seconds, silence), **fields})

    def start(self):
        control.start(self.folder, self.job)
        return self

    def result(self):
        return wait_for(lambda: control.collect(self.folder))

    def entries(self):
        entries, cursor = [], 0
        while True:
            batch, cursor = control.read(self.folder, cursor)
            if not batch:
                return entries
            entries += batch

    def data(self, kind):
        return [entry.data for entry in self.entries() if entry.kind == kind]

    def printed(self):
        return [data["text"] for data in self.data("output")]

    def runner(self):
        """For an agent that first prints `$PPID`."""
        return psutil.Process(int(wait_for(self.printed)[0]))
