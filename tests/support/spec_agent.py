"""A scripted agent for `procedure: openspec` and the wish "the answer is 42". It goes by its prompt alone.

Run as a `command` harness, with one of BEHAVIOURS as its argument.
"""

import re
import sys
from pathlib import Path

BEHAVIOURS = ("honest", "wrong-spec-first")
PURPOSE = "## Purpose\n\nGives everyone who asks the one answer, from a file that is simple to read.\n\n"
REQUIREMENT = "### Requirement: The answer\nThe file answer.txt SHALL say 42.\n\n"
SCENARIO = "#### Scenario: Reading it\n- **WHEN** someone reads answer.txt\n- **THEN** it says 42\n"
DELTA = "specs/answer/spec.md"
PLAN = {
    "proposal.md": "## Why\n\nPeople keep asking for the answer, and the file gives them a wrong one.\n\n"
    "## What Changes\n\n- answer.txt says 42.\n\n## Capabilities\n\n### New Capabilities\n- `answer`: the answer\n",
    DELTA: f"{PURPOSE}## ADDED Requirements\n\n{REQUIREMENT}{SCENARIO}",
    "design.md": "## Decisions\n\nThe answer stays in a text file.\n",
    "tasks.md": "## 1. The answer\n\n- [ ] 1.1 Write 42 to answer.txt\n- [ ] 1.2 Read it back\n",
}


def act(behaviour, prompt, checkout=Path()):
    change = checkout / re.search(r"the OpenSpec change in `([^`]+)`", prompt)[1]
    asked = re.findall(r"^#+ Write `openspec/changes/[^/]+/([^`]+)`", prompt, re.MULTILINE)
    files = {name: PLAN[name] for name in (DELTA if "*" in each else each for each in asked)}
    implements = bool(re.search(r"^#+ Implement ", prompt, re.MULTILINE))
    if behaviour == "wrong-spec-first" and DELTA in files and "must include at least one scenario" not in prompt:
        files[DELTA] = PLAN[DELTA].replace(SCENARIO, "")
    if implements:
        files["tasks.md"] = PLAN["tasks.md"].replace("[ ]", "[x]")
        (checkout / "answer.txt").write_text("42\n")
    for name, text in files.items():
        (change / name).parent.mkdir(parents=True, exist_ok=True)
        (change / name).write_text(text)
    return f"Wrote {', '.join(files) or 'nothing'}."


if __name__ == "__main__":
    if sys.argv[1] not in BEHAVIOURS:
        sys.exit(f"Choose one of {', '.join(BEHAVIOURS)}.")
    print(act(sys.argv[1], sys.stdin.read()))
