"""Splits Symphony's `after_create` hook into what it clones and what is left for `setup`. Runs nothing."""

import re
import shlex
from dataclasses import dataclass

from loops.definitions.field_types import BAD_REF, is_remote

# Quoted text and comments match too, so that a command is not looked for inside them.
COMMAND = re.compile(
    r"""(?P<lead>(?:^|[;&|({]|\b(?:then|else|do|if) )[ \t]*+(?:\w+=[^\s;&|({]*+ ++){0,5})"""
    r"""(?P<command>(?:git|gh|cd) (?:"[^"\n]*+"|'[^'\n]*+'|\$\([^()\n]*+\)|[<>]&|\\\n|(?! #)[^\n;&|()"'])*)"""
    r"""|"[^"]*+"|'[^']*+'|(?<!\S)\#.*""",
    re.MULTILINE,
)
CLONE = re.compile(r"(?:git(?: +-c +\S+)* +clone|gh +repo +clone) (.*)", re.DOTALL)
# Looptower makes the checkout, which has one branch and no remote.
GIT_WORK = re.compile(r"git +(fetch|pull|push|remote|checkout|switch|branch|reset|rebase|merge|worktree|submodule)\b")
SWITCH = re.compile(r"""git +(?:checkout|switch)(?: +-q| +--quiet)? +["']?(?:origin/)?(\w[\w./-]*)["']? *""")
WITH_VALUE = re.compile(
    r"-[bcjou]|--(branch|config|depth|filter|jobs|origin|reference(-if-able)?|separate-git-dir|shallow-(since|exclude)"
    r"|template|upload-pack|upstream-remote-name)"
)
# The ways to name the current folder as a clone's destination.
HERE = (".", "./", "$PWD", "${PWD}", "$(pwd)")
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


def split(script: str) -> Hook:
    """Takes the clone, the `cd` into it, and the git commands that Looptower replaces out of the script."""
    commands = [match for match in COMMAND.finditer(script) if match["command"]]
    clones = {match: clone for match in commands if (clone := _clone(match["command"]))}
    if not clones:
        # A script that uses git but clones nothing gets its checkout some other way, which `setup` must not repeat.
        return Hook(None, "" if re.search(r"\bgit\b", script) else _tidied(script), [])
    # The loop's repository is the one that is cloned into the current folder, or else the first.
    into_current_folder = (match for match, clone in clones.items() if clone.folder in HERE)
    main_clone = next(into_current_folder, next(iter(clones)))
    clone = clones[main_clone]
    removed_spans = {main_clone.span()}
    dropped = set()
    for match in commands:
        command = match["command"].strip()
        if command.replace('"', "").rstrip("/") == f"cd {clone.folder}":
            removed_spans.add(match.span())
        # Beside a second clone, there is no telling which repository a command is for.
        elif len(clones) == 1 and (work := GIT_WORK.match(command)):
            removed_spans.add(match.span())
            dropped.add(f"git {work[1]}")
            if (switch := SWITCH.fullmatch(command)) and not BAD_REF.search(switch[1]):
                clone = Clone(clone.repository, switch[1], clone.folder)

    def replaced(match: re.Match[str]) -> str:
        if match.span() not in removed_spans:
            return match[0]
        trailing_space = " " if match[0].endswith(" ") else ""
        return match["lead"] + "true" + trailing_space

    return Hook(clone, _tidied(COMMAND.sub(replaced, script)), sorted(dropped))


def _clone(command: str) -> Clone | None:
    """Parses a `git clone` or `gh repo clone` command. Returns None for any other command."""
    if not (found := CLONE.match(command.replace("\\\n", " "))):
        return None
    try:
        words = iter(shlex.split(re.sub(r" \d?>+ ?\S+", "", found[1])))
    except ValueError:
        return Clone("", "", ".")
    options, places = {}, []
    for word in words:
        if word.startswith("-"):
            name, _, value = word.partition("=")
            options[name] = next(words, "") if WITH_VALUE.fullmatch(word) else value
        else:
            places.append(word)
    address = places[0] if places else ""
    if command.startswith("gh") and re.fullmatch(r"[\w-]+/[\w.-]+", address):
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
