"""An agent on a server, which is a test double, hands in a file that the repository ignores."""

import pytest

from tests.support.scripted_model import Shell, Text
from tests.support.tower import FILES

pytestmark = pytest.mark.slow


def test_an_ignored_file_in_a_patch_is_named(tower, agents):
    agents.add("uhp", Shell("echo 42 > answer.txt; echo 1 > a.log; git add --force a.log"), Text("Fixed it."))
    goal = tower.run(harness="agent", files=FILES | {".gitignore": "*.log\n"})
    assert [file["path"] for file in goal.artifact.files] == ["answer.txt"]
    assert goal.iterations.get().left_out == ["a.log"]
