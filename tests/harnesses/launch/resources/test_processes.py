"""Counts a real tree in a Python of its own, since a reaper may have no other children."""

import subprocess
import sys

import pytest

from tests.support.needs import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")

SCRIPT = """
import os, signal, sys, time
import psutil
from harnesses.launch.resources import processes
from harnesses.process import children, process_tree

exec(sys.argv[1])
said = []
script = "for n in 1 2 3; do (sleep 50 &); sleep 50 & done; echo ready; wait"
reaper = process_tree.Reaper("mark")
with process_tree.Tree(reaper, ["sh", "-c", script], cwd="/", env={}, on_output=lambda *out: said.append(out)) as tree:
    while not said:
        tree.pump()
    count, pids = processes.count(tree, cap=int(sys.argv[2])), list(tree.pids())
    time.sleep(0.3)
    stopped = sum(psutil.Process(pid).status() == psutil.STATUS_STOPPED for pid in pids)
print(count, stopped, sum(map(psutil.pid_exists, pids)))
"""


@pytest.mark.parametrize(
    ("setting", "cap", "stopped"),
    [
        pytest.param("", 5, 0, id="usual"),
        pytest.param("children._LISTS_CHILDREN = False", 5, 0, id="a kernel that lists no children"),
        pytest.param("processes.STARVED_SECONDS = 0", 5, 7, id="starved and past the cap"),
        pytest.param("processes.STARVED_SECONDS = 0", 7, 0, id="starved and within the cap"),
    ],
)
def test_orphans_are_counted_and_only_a_starved_count_past_the_cap_leaves_them_suspended(setting, cap, stopped):
    command = [sys.executable, "-c", SCRIPT, setting, str(cap)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60, check=False)
    assert done.stdout == f"7 {stopped} 0\n", done.stderr
