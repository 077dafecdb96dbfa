"""Splits Symphony's `after_create` hook into what it clones and what is left for `setup`. Runs nothing."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile

from harnesses.text.shell_commands import LEADING, Command, Word, simple_commands
from loops.definitions.field_types import BAD_REF, is_remote

SUBSTITUTION = re.compile(r"\$\([^()\n]*+\)|`[^`\n]++`")
CLONE = re.compile(r"git(?: -c \S+)* clone(?= )|gh repo clone(?= )")
# The git commands that are dropped, because Looptower makes the checkout itself, with one branch and no remote.
REPLACED_GIT_COMMAND = re.compile(
    r"git (fetch|pull|push|remote|checkout|switch|branch|reset|rebase|merge|worktree|submodule)\b"
)
SWITCH = re.compile(r"git (?:checkout|switch)(?: -q| --quiet)? (?:origin/)?(\w[\w./-]*)")
OPTION_WITH_VALUE = re.compile(
    r"-[bcjou]|--(branch|config|depth|filter|jobs|origin|reference(-if-able)?|separate-git-dir|shallow-(since|exclude)"
    r"|template|upload-pack|upstream-remote-name)"
)
# The ways to name the current folder as a clone's destination. The last is what `_masked` makes of `$(pwd)`.
HERE = (".", "./", "$PWD", "${PWD}", "${pwd}")
NEEDS_BASH = re.compile(r"pipefail|\[\[ |<<<|<\(|&>|\w=\(|(?:^|[\s;])(?:source|pushd|shopt) ")


@dataclass(frozen=True)
class Clone:
    """What a clone command clones, and into which folder. `repository` is empty if only a shell could work it out."""

    repository: str
    base: str
    folder: str


@dataclass(frozen=True)
class Hook:
    """The parts of a hook: its clone, the script that is left for `setup`, and the git commands that were dropped."""

    clone: Clone | None
    setup: str
    dropped: list[str]


@dataclass(frozen=True)
class Call:
    """A call of `git`, `gh` or `cd`, and the part of the script that it takes up with its redirections."""

    words: tuple[Word, ...]
    start: int
    end: int

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


def split(script: str) -> Hook:
    """Takes the clone, the `cd` into it, and the git commands that Looptower replaces out of the script."""
    calls = list(_calls(script))
    clones = {call: clone for call in calls if (clone := _clone(call))}
    if not clones:
        # A script that uses git but clones nothing gets its checkout some other way, which `setup` must not repeat.
        return Hook(None, "" if re.search(r"\bgit\b", script) else _tidied(script), [])
    # The loop's repository is the one that is cloned into the current folder, or else the first.
    into_current_folder = (call for call, clone in clones.items() if clone.folder in HERE)
    main_clone = next(into_current_folder, next(iter(clones)))
    clone = clones[main_clone]
    kept, position, dropped = [], 0, set()
    for call in calls:
        # Beside a second clone, there is no telling which repository a command is for.
        if len(clones) == 1 and (work := REPLACED_GIT_COMMAND.match(call.text)):
            dropped.add(f"git {work[1]}")
            if (switch := SWITCH.fullmatch(call.text)) and not BAD_REF.search(switch[1]):
                clone = Clone(clone.repository, switch[1], clone.folder)
        elif call != main_clone and call.text.rstrip("/") != f"cd {clone.folder}":
            continue
        kept.append(script[position : call.start])
        position = call.end
    # Each removed command becomes `true`, so that the script's syntax stays valid.
    return Hook(clone, _tidied("true".join([*kept, script[position:]])), sorted(dropped))


def _calls(script: str) -> Iterator[Call]:
    """Yields the script's calls in order. A substitution in a call's arguments is a part of that call."""
    whole = filter(None, map(_call, simple_commands(SUBSTITUTION.sub(_masked, script))))
    inner = filter(None, map(_call, simple_commands(script)))
    position = 0
    for call in sorted([*whole, *inner], key=lambda call: call.start):
        if call.start >= position:
            position = call.end
            yield call


def _masked(substitution: re.Match[str]) -> str:
    """Turns `$(a b)` into `${a_b}`, which has the same length but does not end the command around it."""
    return "${" + re.sub(r"\W", "_", substitution[0][2:-1]) + "}"


def _call(command: Command) -> Call | None:
    words = tuple(dropwhile(lambda word: LEADING.fullmatch(word.source), command.words))
    if len(words) < 2 or words[0].source not in ("git", "gh", "cd"):
        return None
    return Call(words, words[0].start, max([words[-1].end, *(target.end for target in command.targets)]))


def _clone(call: Call) -> Clone | None:
    """Parses a `git clone` or `gh repo clone` command. Returns None for any other command."""
    if not (found := CLONE.match(call.text)):
        return None
    if any(word.has_open_quote for word in call.words):
        return Clone("", "", ".")
    words = (word.text for word in call.words[len(found[0].split()) :])
    options, places = {}, []
    for word in words:
        if word.startswith("-"):
            name, _, value = word.partition("=")
            options[name] = next(words, "") if OPTION_WITH_VALUE.fullmatch(word) else value
        else:
            places.append(word)
    address = places[0] if places else ""
    if call.text.startswith("gh") and re.fullmatch(r"[\w-]+/[\w.-]+", address):
        address = f"https://github.com/{address}"
    address = re.sub(r"^(https?://)[^/]*@", r"\1", re.sub(r"^\$(HOME|\{HOME\})/", "~/", address))
    is_known = (is_remote(address) or address.startswith(("/", "~/"))) and not re.search(r"[$`{]", address)
    folder = places[1] if places[1:] else re.split("[/:]", address.rstrip("/"))[-1].removesuffix(".git")
    return Clone(address if is_known else "", options.get("--branch") or options.get("-b", ""), folder)


def _tidied(script: str) -> str:
    """Removes each `true` that replaced a command, up to the first block, whose syntax may need them.

    Returns "" if nothing that acts is left. A script that needs bash is wrapped in `bash -c`.
    """
    block = re.search(r"\b(?:then|do)\b|[{(]\s|(?:&&|\|)\s*\n", script)
    cut = script.rfind("\n", 0, block.start()) + 1 if block else len(script)
    head = re.sub(r"(?m)^(?:true *(?:(?:&&|;) *|(?:\|\| true *)?(?:#.*)?(?:\n|\Z)))+", "", script[:cut])
    script = (head + script[cut:]).strip()
    if all(re.fullmatch(r"(#.*|set -[\w -]+|true)?", line.strip()) for line in script.split("\n")):
        return ""
    return f"bash -c {shlex.quote(script)}" if NEEDS_BASH.search(script) else script
