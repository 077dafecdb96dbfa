"""Writes the instructions for the next run of the agent, within MAX_INSTRUCTIONS characters."""

from collections.abc import Sequence
from typing import Any

from harnesses.text.output import plain
from loops.procedures.interface import MAX_INSTRUCTIONS, Task
from loops.text import clip, fence

# A part of the instructions: Looptower's own lead-in, and the text that it introduces, which is fenced and may be cut.
Part = tuple[str, str]

_CUT = "\n[The rest was left out.]"
_GENERAL_RULES = """\
This work is the OpenSpec change in `{change}/`. It goes in stages, and each run is told which are due. Read the \
files that are there first. Looptower runs the `openspec` program for you, and validates your files after each run.

These rules hold even where OpenSpec's text below says otherwise:
- In `openspec/`, edit only this change's folder. Read `openspec/specs/` for what is specified so far.
- Do not archive the change or make another. Looptower archives it once the checks pass.
- Do not set `skip_specs` or change the schema. Every planning file is needed, though it may be short."""
_IMPLEMENT = """\
### Implement the change

Make the code do what the planning files say. Tick each task (`- [x]`) once it is done, and no sooner. If the plan \
proves wrong, correct it too."""
_MEND = """\
### Implement what is still missing

The plan is complete, and no task is open. If a check, a reviewer or a person finds fault with the work, mend the \
code, and keep the change's specs and tasks true to it."""


def write(change: str, artifacts: Sequence[dict[str, Any]]) -> list[Part]:
    """Returns the parts that tell the agent to write each planning file that is due.

    `artifacts` has the answer of `openspec instructions` for each.
    """
    parts: list[Part] = []
    for each in artifacts:
        parts.append((f"### Write `{clip(change + '/' + each['outputPath'], 300)}`", ""))
        parts += _part_if_any("Follow OpenSpec's instruction:", each.get("instruction") or each.get("description"))
        parts += _part_if_any("Keep to the project's rules for it:", each.get("rules"))
        parts += _part_if_any("Fill in this template, leaving no placeholder:", each.get("template"))
    return parts + _context(artifacts[0] if artifacts else {})


def implement(apply: dict[str, Any], tasks: Sequence[Task], is_done: bool) -> list[Part]:
    """Returns the parts that tell the agent to do the open tasks or, if `is_done`, to mend what was found wrong."""
    parts = [(_MEND if is_done else _IMPLEMENT, "")]
    if not is_done:
        parts += _part_if_any("Follow OpenSpec's instruction:", apply.get("instruction"))
        parts += _part_if_any("The open tasks:", [task.text for task in tasks if not task.is_done])
    return parts + _part_if_any("Keep to the project's guidance:", apply.get("operationGuidance")) + _context(apply)


def _context(answer: dict[str, Any]) -> list[Part]:
    return _part_if_any(
        "### The project's context\n\nFrom OpenSpec's settings. Do not copy it out.", answer.get("context")
    )


def _part_if_any(lead: str, text: str | Sequence[str] | None) -> list[Part]:
    if not text:
        return []
    return [(lead, text if isinstance(text, str) else "\n".join(f"- {line}" for line in text))]


def compose(change: str, problems: Sequence[str], work: Sequence[Part]) -> str:
    """Joins the general rules, the problems and the work into the instructions, and cuts the longest texts to fit."""
    parts = [(_GENERAL_RULES.format(change=change), ""), *_part_if_any("### Problems to mend", problems), *work]
    # Each text gets an equal share of the room, and the short ones pass on what they do not need. The 24 characters
    # allow for a part's fence and blank lines.
    room = MAX_INSTRUCTIONS - sum(len(lead) + len(_CUT) + 24 for lead, _ in parts)
    sizes = sorted(len(text) for _, text in parts)
    max_length = max((room - sum(sizes[:index])) // (len(sizes) - index) for index in range(len(sizes)))
    blocks = [(lead, text if len(text) <= max_length else text[:max_length] + _CUT) for lead, text in parts]
    return plain("\n\n".join(f"{lead}\n\n{fence(plain(text))}" if text else lead for lead, text in blocks))
