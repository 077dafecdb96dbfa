"""Runs the `openspec` command-line program (the CLI), with several calls in one shell script.

The script works on a temporary copy of the files, unless a step says otherwise. `take`, `ask`, `keep` and the other
builders return steps, which are lines of shell, and `run` runs them.
"""

import json
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from loops.procedures.interface import AgentCheckout, CouldNotRun
from loops.procedures.openspec.files import CHANGES, CONFIGS, ROOT, SCHEMAS, SPECS
from loops.text import first_line

INSTALL = "Install Node 20.19 or later, then run `npm install -g @fission-ai/openspec@1.13.2`."
OLDEST_NODE = (20, 19)
# Older releases let a change pass whose archive would add a fault to the specs.
OLDEST_OPENSPEC = (1, 11)
REQUIREMENTS = "The oldest versions that work are OpenSpec {}.{} and Node {}.{}.".format(*OLDEST_OPENSPEC, *OLDEST_NODE)
# Bytes in one JSON answer of the CLI. A command's output is kept whole up to 256 KB, so one script has room for
# LARGE_ANSWERS answers of this size.
MAX_ANSWER = 80_000
LARGE_ANSWERS = 3

_QUIET = (
    "export OPENSPEC_TELEMETRY=0 DO_NOT_TRACK=1 OPENSPEC_NO_UPDATE_CHECK=1 OPENSPEC_NO_AUTO_CONFIG=1 NO_COLOR=1\n"
    "exec </dev/null\n"
)
# The start of every script. It makes the temporary copy, and defines the shell functions `copy`, `take` and `ask`.
# `ask` prints each answer as one line, `@KEY JSON`, so that no text in it can pass for another answer. Warnings go to
# stderr, and are dropped.
_PRELUDE = f"""{_QUIET}
checkout=$PWD
scratch=$(mktemp -d "${{TMPDIR:-/tmp}}/openspec.XXXXXX") || exit
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/copy/{SPECS}" "$scratch/copy/{CHANGES}" && cd "$scratch/copy" || exit
echo "@copy $(pwd -P)"
copy() {{ [ ! -e "$1" ] || {{ mkdir -p "$(dirname "$2")" && cp -RP "$1" "$(dirname "$2")"; }}; }}
take() {{ for path; do copy "$checkout/$path" "$path" || exit; done; }}
ask() {{
  key=$1; shift
  openspec "$@" --json >"$scratch/out" 2>"$scratch/err"; code=$?
  [ -s "$scratch/out" ] || grep -a -i -m 1 'error.*:' "$scratch/err" >"$scratch/out"
  printf '@%s ' "$key"; LC_ALL=C sed 's/^ *//' "$scratch/out" | LC_ALL=C tr -d '\\n' | head -c {MAX_ANSWER}; echo
  return $code
}}
"""


class Failed(Exception):
    """The CLI works, but not on these files."""


@dataclass(frozen=True)
class Answers:
    """The JSON answers of one script, by the key that each `ask` step gave."""

    checkout: AgentCheckout
    lines: dict[str, str]
    timed_out: bool

    def __getitem__(self, key: str) -> dict[str, Any]:
        """Returns one answer.

        Raises Failed if it is unreadable or an error, or CouldNotRun if the CLI is broken.
        """
        text = self.lines.get(key, "")
        try:
            answer = json.loads(text)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            # This raises CouldNotRun if the CLI itself is at fault, and not the files.
            version(self.checkout)
            raise Failed(self._why_unreadable(text))
        if errors := [each["message"] for each in answer.get("status", []) if each["severity"] == "error"]:
            raise Failed(" ".join(errors))
        return answer

    def _why_unreadable(self, text: str) -> str:
        if text.startswith("{"):
            return f"Its answer was over {MAX_ANSWER:,} bytes, or was cut short. Make the files shorter."
        if self.timed_out:
            return "It ran out of time."
        return f"It crashed. {first_line(_without_paths(text))}".strip()


def _without_paths(text: str) -> str:
    return re.sub(r"(?<![\w.])(?:file://)?/[^\s'\"]+", "…", text)


def version(checkout: AgentCheckout) -> str:
    """The CLI's version. Raises CouldNotRun if it does not start, or if it or Node is too old."""
    _, output = checkout.run(f'{_QUIET}cd /; echo "@node $(node --version)"; v=$(openspec --version) && echo "@is $v"')
    node = re.search(r"^@node v(\d+)\.(\d+)", output, re.MULTILINE)
    if node and (int(node[1]), int(node[2])) < OLDEST_NODE:
        raise CouldNotRun(f"Node {node[1]}.{node[2]} is too old for OpenSpec. {INSTALL}")
    if not (found := re.search(r"^@is (\d\S{0,40})", output, re.MULTILINE)):
        raise CouldNotRun(f"The `openspec` program is not on the loop's PATH, or does not start. {INSTALL}")
    release = re.match(r"(\d+)\.(\d+)", found[1])
    if release and (0, 0) < (int(release[1]), int(release[2])) < OLDEST_OPENSPEC:
        raise CouldNotRun(f"OpenSpec {found[1]} is too old. {REQUIREMENTS} {INSTALL}")
    return found[1]


def run(checkout: AgentCheckout, *steps: str) -> Answers:
    """Runs the steps as one script, in a temporary copy that starts with OpenSpec's settings and schemas."""
    code, output = checkout.run("\n".join([_PRELUDE, take(*CONFIGS, SCHEMAS), *steps]))
    lines = dict(re.findall(r"^@(\S+) (.*)", output, re.MULTILINE))
    if not (copy := lines.pop("copy", "")):
        raise CouldNotRun(f"OpenSpec could not be given a temporary folder. {first_line(_without_paths(output))}")
    lines = {key: text.replace(f"{copy}/", "").replace(copy, ".") for key, text in lines.items()}
    return Answers(checkout, lines, timed_out=code is None)


def take(*paths: str) -> str:
    """Returns a step that copies the paths from the checkout into the copy."""
    return shlex.join(["take", *paths])


def ask(key: str, *arguments: str) -> str:
    """Returns a step that runs `openspec` with the arguments, and reports its JSON answer under the key."""
    return shlex.join(["ask", key, *arguments])


def keep(*paths: str) -> str:
    """Returns a step that copies the paths from the copy into the checkout, unless they are already there."""
    template = 'for path in {}; do [ -e "$checkout/$path" ] || copy "$path" "$checkout/$path"; done'
    return template.format(shlex.join(paths))


def in_checkout(step: str) -> str:
    """Returns a step that runs the given one in the checkout itself."""
    return f'(cd "$checkout" && {step})'


def set_aside(label: str, capabilities: Sequence[str]) -> str:
    """Returns a step that saves the copy's specs of these capabilities, for validation as LABEL/CAPABILITY."""
    source, target = f'"{SPECS}/$each/spec.md"', f'"$scratch/aside/{SPECS}/{label}/$each/spec.md"'
    return f"for each in {shlex.join(capabilities)}; do copy {source} {target}; done"


def validate_set_aside(key: str) -> str:
    """Returns a step that strictly validates the specs which `set_aside` saved.

    One call thus judges the specs from before and after archiving, and none that the change leaves alone.
    """
    validate = ask(key, "validate", "--specs", "--strict")
    return f'(mkdir -p "$scratch/aside/{ROOT}/specs" && cd "$scratch/aside" && {validate})'


def faults(answer: dict[str, Any]) -> dict[str, Counter[str]]:
    """Returns the messages of each item's errors and warnings, counted, from the answer of a strict validation."""
    return {
        item["id"]: Counter(issue["message"] for issue in item["issues"] if issue["level"] != "INFO")
        for item in answer["items"]
    }
