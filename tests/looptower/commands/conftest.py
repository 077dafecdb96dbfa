import shutil
import sys

import pytest

from tests.support.installation import Installation
from tests.support.repos import make_repo

# A scripted agent. Its goal is a word, and for `hold` also the folder in which it and the test signal each other.
AGENT = r"""
import os, pathlib, sys, time
order, _, rest = sys.stdin.read().strip().partition("\n")[0].partition(" ")
if order == "blocked":
    print("BLOCKED: I need \x1b[31mthe\x1b[0m key\x07\x1b]0;title\x07")
elif order == "hold" and not os.path.exists("half.txt"):
    pathlib.Path("half.txt").write_text("half done")
    pathlib.Path(rest, "working").write_text(str(os.getpid()))
    while not os.path.exists(os.path.join(rest, "go")):
        time.sleep(0.05)
    pathlib.Path("done.txt").write_text("in one run")
else:
    pathlib.Path("done.txt").write_text("done")
"""

LOOP = """\
---
name: {name}
repository: .
harness: scripted
concurrency: 2
sandbox: none
goal: finish
checks:
  - name: done
    run: test -f done.txt
---
"""


@pytest.fixture(scope="session")
def prepared_home(tmp_path_factory):
    """A migrated home with the scripted harness. Copying it is much quicker than making it."""
    folder = tmp_path_factory.mktemp("prepared")
    (folder / "agent.py").write_text(AGENT)
    script = f"""
from looptower import bootstrap
bootstrap.open_database()
from harnesses.models import Harness
from loops.installation.roles import Role
from looptower.accounts import tokens
Harness.objects.create(name="scripted", kind="command", command={[sys.executable, str(folder / "agent.py")]!r})
print(tokens.create("test-admin", Role.ADMIN))
"""
    with Installation(folder / "home", executable=sys.executable) as python:
        return python.home, python.cli("-c", script).stdout.strip()


@pytest.fixture
def site(tmp_path, prepared_home):
    home, token = prepared_home
    with Installation(shutil.copytree(home, tmp_path / "home")) as site:
        site.token = token
        yield site


@pytest.fixture
def fresh(tmp_path):
    """An installation whose home does not exist yet."""
    with Installation(tmp_path / "fresh") as site:
        yield site


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"LOOP.md": LOOP.format(name="finish")})
