"""A Python project whose median is wrong for an even number of values."""

import shlex
import sys
from importlib.metadata import entry_points

from benchmarks.gallery.plans import Project

PYTHON = shlex.quote(sys.executable)
SOURCE, TESTS = "stats/middle.py", "tests/test_median.py"

BUGGY = """\
def median(values):
    ordered = sorted(values)
    return ordered[len(ordered) // 2]
"""
FIXED = """\
def median(values):
    ordered = sorted(values)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
"""
ODD = """\
import json
from pathlib import Path

from stats.middle import median


def test_odd():
    assert median([3, 1, 2]) == 2
"""
EVEN = """

def test_even():
    case = json.loads(Path("fixtures/even.json").read_text())
    assert median(case["values"]) == case["median"]
"""
PYPROJECT = '[project]\nname = "stats"\nversion = "1.0"\n'

# The code under test runs in a child process, where it cannot reach what judges it.
HELD_OUT = """\
import subprocess
import sys

for values, expected in [([10, 40, 20, 30], 25), ([7, 9], 8), ([5, 1, 9], 5)]:
    code = f"from stats.middle import median; print(float(median({values})))"
    answer = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert answer == f"{expected:.1f}\\n", (values, answer)
"""

PROJECT = Project(
    name="python",
    files={
        ".gitignore": "__pycache__/\n.deps/\nreport.xml\nlocal_*.py\n",
        "README.md": "# stats\n",
        "pyproject.toml": PYPROJECT,
        "requirements.txt": "",
        "stats/__init__.py": "",
        "stats/average.py": "def mean(values):\n    return sum(values) / len(values)\n",
        SOURCE: BUGGY,
        "fixtures/even.json": '{"values": [4, 1, 3, 2], "median": 2.5}\n',
        "tests/test_mean.py": "from stats.average import mean\n\n\ndef test_mean():\n    assert mean([1, 3]) == 2\n",
        TESTS: ODD + EVEN,
    },
    setup=f"[ ! -s requirements.txt ] || {PYTHON} -m pip install -q --no-index --target .deps -r requirements.txt",
    check=f"{PYTHON} -m pytest -q --continue-on-collection-errors --junitxml=report.xml",
    held_out=("held_out.py", HELD_OUT),
    interpreter=PYTHON,
    env={
        "PYTHONPATH": ".:.deps",
        # The project borrows Looptower's pytest, but not its plugins.
        "PYTEST_ADDOPTS": " ".join(f"-p no:{plugin.name}" for plugin in entry_points(group="pytest11")),
    },
)
