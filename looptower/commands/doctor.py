"""`looptower doctor`: what this machine can enforce, and how to mend what it cannot. It needs no installation."""

import json
import sys
from typing import Any

import click

from looptower import home
from looptower.terminal import say

GB = 1024**3
PASSED = "passed its self-test: a run read no masked file, wrote nothing outside and reached no local port"


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def doctor(as_json: bool) -> None:
    """Test each sandbox on this machine, and say how to mend it if none works. Exit 1 if none does."""
    findings = _examine()
    say(json.dumps(findings, indent=2) if as_json else _describe(findings))
    sys.exit(0 if findings["sandbox"] else 1)


def _examine() -> dict[str, Any]:
    from harnesses.launch.resources import defaults
    from harnesses.sandbox import registry
    from harnesses.sandbox.remedies import System

    system, used = System.of_this_host(), registry.find_sandbox()
    folder = next(each for each in (home.location(), *home.location().parents) if each.exists())
    probes = {backend.name: registry.examine(backend) for backend in registry.SANDBOXES}
    return {
        "system": system.name,
        "in_container": system.is_container,
        "sandbox": used.choice.name if used.works else None,
        "back_ends": [
            {"name": name, "installed": probe.installed, "works": probe.works, "problem": probe.problem}
            for name, probe in probes.items()
        ],
        "remedy": used.remedy,
        "default_caps": {"memory": defaults.memory(), "processes": defaults.processes(), "disk": defaults.disk(folder)},
    }


def _describe(findings: dict[str, Any]) -> str:
    lines = [f"This is {findings['system']}{', in a container' if findings['in_container'] else ''}."]
    for each in findings["back_ends"]:
        # A back end that is absent is worth a line only if it would help.
        if each["installed"] or each is findings["back_ends"][0]:
            lines.append(f"  {each['name']} {PASSED}." if each["works"] else f"  {each['problem']}.")
    caps = findings["default_caps"]
    lines.append(
        f"  By default, a run may use {caps['memory'] / GB:.1f}GB of memory, {caps['processes']:,} processes "
        f"and {caps['disk'] / GB:.0f}GB of disk."
    )
    if findings["sandbox"]:
        lines += ["", f"Agents, setup, services and checks run in {findings['sandbox']}."]
    else:
        lines += [
            "",
            "No sandbox works, so no run starts here.",
            findings["remedy"],
            "To run a loop with no sandbox, put `sandbox: none` in its LOOP.md. "
            "Its agents can then reach whatever your user can.",
        ]
    return "\n".join(lines)


COMMANDS = [doctor]
