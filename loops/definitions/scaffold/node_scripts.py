"""Splits a package's `test` script into its steps, so that the test runner among them can be given options."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

MAX_DEPTH, MAX_STEPS, MAX_LENGTH = 4, 12, 2000
QUOTED = re.compile(r"""'[^']*'|"[^"\\`]*\"""")
OTHER_SYNTAX = re.compile(r"""[;|&<>#`\n(){}\\'"]""")
# A command that changes the shell for the commands after it, such as one that only sets variables.
SETS_STATE = re.compile(
    r"(?:cd|pushd|export|source|set|unset|umask|ulimit|eval|exec|exit|\.)(?: .*)?|(?:\w+=\S* +)*\w+=\S*"
)
SCRIPT_CALL = re.compile(r"(?:(?:npm|pnpm|yarn|bun) run(?:-script)?(?: -s| --silent)?|node --run|pnpm|yarn) ([\w:.-]+)")
SEQUENCE = re.compile(r"(?:run-s|npm-run-all(?: -s)?)((?: \w[\w:.-]*)+)")
WRAPPERS = r"(?:(?:\w+=\S*|npx|bunx|pnpm(?: exec)?|yarn|cross-env|(?:c8|nyc)(?: --?[\w-]+(?:=\S+)?)*) +)*"
RUNNER = re.compile(
    WRAPPERS + r"(?:node (?:--\S+ )*\S*node_modules/\S*/(?=jest|mocha))?"
    r"(vitest|jest|mocha|ava|tap|bun(?= test)|(?:node|tsx)(?=.* --test(?: |$)))(?:\.js)?(?: |$)"
)


@dataclass(frozen=True)
class Step:
    """One command of a script."""

    command: str
    # The script that consists of this command, or that the command runs.
    script: str = ""
    # The test runner that the command starts, if it is a known one.
    runner: str = ""


def steps_of(scripts: Mapping[str, str], *, runs_hooks: bool) -> list[Step]:
    """Returns the steps of the `test` script, or none if running them one by one might do something else.

    `runs_hooks` says whether the package manager runs `pretest` and `posttest`.
    """
    steps = _expand("test", scripts, runs_hooks, MAX_DEPTH)
    return steps if len(steps) <= MAX_STEPS else []


def _expand(name: str, scripts: Mapping[str, str], runs_hooks: bool, depth: int) -> list[Step]:
    before, after = ([hook] if runs_hooks and hook in scripts else [] for hook in (f"pre{name}", f"post{name}"))
    commands = _split(scripts[name]) if depth and len(scripts[name]) <= MAX_LENGTH else []
    if not commands or len(commands) > MAX_STEPS:
        return []
    steps = [Step(scripts[hook], hook) for hook in before]
    for command in commands:
        if called := _script_called(command, scripts):
            inner = _expand(called, scripts, runs_hooks, depth - 1)
            steps += inner if any(step.runner for step in inner) else [Step(command, called)]
        else:
            runner = RUNNER.match(command)
            is_whole = len(commands) == 1 and not (before or after)
            steps.append(Step(command, name if is_whole else "", runner[1] if runner else ""))
    return steps + [Step(scripts[hook], hook) for hook in after]


def _split(script: str) -> list[str]:
    """Returns the commands that `&&` joins, or none if the script has any other shell syntax."""
    masked = QUOTED.sub(lambda quoted: "_" * len(quoted[0]), script)
    parts = masked.split("&&")
    # Only the package manager sets the variables whose names start with `npm_`.
    if "npm_" in script or any(OTHER_SYNTAX.search(part) or SETS_STATE.fullmatch(part.strip()) for part in parts):
        return []
    commands, start = [], 0
    for part in parts:
        command, start = script[start : start + len(part)].strip(), start + len(part) + 2
        sequence = SEQUENCE.fullmatch(command)
        commands += [f"npm run {name}" for name in sequence[1].split()] if sequence else [command]
    return commands if all(commands) else []


def _script_called(command: str, scripts: Mapping[str, str]) -> str:
    call = SCRIPT_CALL.fullmatch(command)
    return call[1] if call and call[1] in scripts else ""
