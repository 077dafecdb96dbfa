"""Scripted agents and checks that say which of their probes succeeded."""

import re

from harnesses import control
from loops.administration import revisions
from loops.definitions.parser import read
from loops.engine import executions


def probing(probes):
    return "\n".join(f"if ({probe}) >/dev/null 2>&1; then echo can:{name}; fi" for name, probe in probes.items())


def succeeded(output):
    return set(re.findall(r"^can:(\S+)", output, re.MULTILINE))


def agent_events(goal, kind, number=1):
    folder = executions.folder_of(goal.iterations.get(number=number).agent.id)
    return [entry.data["text"] for entry in control.read(folder, 0)[0] if entry.kind == kind]


def said(goal):
    return goal.iterations.first().agent.result.message


def apply_file(tower, path, **keys):
    path.parent.mkdir(exist_ok=True)
    path.write_text(tower.source(**keys))
    draft = revisions.review(read(path), path)
    return revisions.apply(draft, by="ada")[0], "\n".join(map(str, draft.warnings))
