"""`looptower up --demo`: a small repository, and loops whose agent is a script. No model is called."""

import json
import shlex
import sys
from pathlib import Path

from django.conf import settings

from harnesses.models import Harness
from harnesses.sandbox.registry import find_sandbox
from loops.administration import revisions
from loops.definitions.parser import parse
from loops.git.repositories import create_repository
from loops.goals import goal_actions
from loops.models import Loop
from looptower.demo.shop import FILES

HARNESS = "scripted-demo-agent"
AUTHOR = "demo"

# Each loop's name, the tests that it must mend, and its goal.
LOOPS = [
    ("demo-discounts", "test_discounts", "Make the discount tests pass."),
    ("demo-delivery", "test_delivery", "Stop promising deliveries on weekends."),
    ("demo-refunds", "test_refunds", "Refund the delivery charge with the order."),
    ("demo-tax", "test_tax", "Charge the reduced tax rate on books."),
]

# The loop stays at `manual`, so these triggers record their firings but start no goal.
TRIGGERS = {
    "demo-delivery": """\
triggers:
  - {name: nightly, cron: "30 2 * * *", timezone: Europe/Berlin}
  - name: ci-failed
    webhook: github
    secret: demo-hook
    event: workflow_run
    match: {workflow_run.conclusion: failure}
    key: "{{ trigger.payload.workflow_run.head_sha }}"
"""
}

NO_SANDBOX = """\
# No sandbox works on this machine. The demo's script needs none, but remove the next line for a real agent.
sandbox: none
"""

DEFINITION = """\
---
# A demo. Its agent is a script that plays a part, and the checks, workers and receipts are real.
name: {name}
repository: {repository}
harness: {harness}
goal: {goal}
{sandbox}checks:
  - name: tests
    run: {check}
    junit: report.xml
{triggers}---
{{{{ goal.text }}}}

The tests are in tests/{tests}.py.
"""


def welcome() -> list[str]:
    """The lines that `looptower up` prints about the demo."""
    lines = ["The demo's loops are run by a scripted agent: it calls no model and costs nothing."]
    if not find_sandbox().works:
        lines.append("That script runs with no sandbox, as its loops have `sandbox: none`.")
    return lines


def install() -> None:
    """Adds what is missing, and dispatches each loop's first goal once."""
    repository = Path(settings.HOME, "demo", "shop")
    if not repository.exists():
        create_repository(repository, FILES, "Start the shop")
    agent = [sys.executable, "-I", str(Path(__file__).with_name("scripted_agent.py"))]
    Harness.objects.update_or_create(name=HARNESS, defaults={"kind": "command", "command": agent})
    sandbox = "" if find_sandbox().works else NO_SANDBOX
    for name, tests, goal in LOOPS:
        loop = Loop.named(name)
        if loop and (loop.name != name or loop.archived_at):
            continue
        # Until a person edits it, a demo loop follows the installation's Python, home and sandbox.
        if loop is None or loop.revision.author == AUTHOR:
            check = json.dumps(f"{shlex.quote(sys.executable)} -m tests.run {tests}")
            source = DEFINITION.format(
                name=name,
                repository=json.dumps(str(repository)),
                harness=HARNESS,
                goal=goal,
                sandbox=sandbox,
                check=check,
                tests=tests,
                triggers=TRIGGERS.get(name, ""),
            )
            loop, _ = revisions.apply(revisions.review(parse(source)), by=AUTHOR)
            goal_actions.dispatch(loop, by=AUTHOR, key="demo")
