"""Scripts for agents that hand files back, and the examples with a scripted agent."""

import json
import os
import re
import shlex
from pathlib import Path

from loops.administration import revisions
from loops.definitions.parser import parse
from tests.support import needs
from tests.support.repos import make_repo

REPORTS = {"output": "report", "checks": [{"name": "tests", "run": 'grep -q Findings "$LOOPTOWER_REPORT_FILE"'}]}


def writes(name, text, mode=">"):
    return f'printf %s {shlex.quote(text)} {mode} "$LOOPTOWER_{name}_FILE"\n'


def proposes(*texts, loop="helper"):
    lines = [each if isinstance(each, dict) else {"loop": loop, "text": each} for each in texts]
    return writes("GOALS", "".join(json.dumps(each) + "\n" for each in lines))


def example(name, repository):
    """Its text, with harnesses that are named after it."""
    source = (needs.ROOT / f"examples/{name}.md").read_text().replace("repository: .", f"repository: {repository}")
    return re.sub("(?m)^harness: .*", f"harness: {name}", source).replace("reviewer: claude", "reviewer: reviewer")


def apply_example(tower, name, files, *scripts, more_keys=""):
    tower.repo = tower.folder / "repository"
    if files:
        make_repo(tower.repo, files)
    tower.harness(*scripts, name=name)
    tower.harness("echo VERDICT: pass", name="reviewer")
    source = example(name, tower.repo).replace("---\n", f"---\n{more_keys}", 1)
    return revisions.apply(revisions.review(parse(source)), by="ada")[0]


def path_with_openspec():
    return f"{Path(needs.program('openspec')).parent}{os.pathsep}{os.environ['PATH']}"
