"""The operator's own ignore rules, which no commit holds: the global ignore file and `.git/info/exclude`."""

import os
from pathlib import Path

from loops.git.commands import git, printable
from loops.git.errors import GitError
from loops.git.remotes import local_path
from loops.git.scan import read_plain

HEADER = b"# The operator's ignore rules, copied by Looptower. Edits here do not change what is committed.\n"


def read_excludes(repository: str) -> str:
    """The rules that `git status` would use in the operator's clone, with the stronger ones last."""
    top = local_path(repository)
    git_dir = None
    if top and top.is_dir():
        git_dir = top / ".git" if (top / ".git").exists() else top
    files = [_global_file(top or Path.home(), git_dir)]
    if git_dir:
        # Git finds the file that a linked worktree shares with its main one.
        files.append(Path(_ask(git_dir, "rev-parse", "--path-format=absolute", "--git-path", "info/exclude")))
    texts = [_read(file) for file in files if file]
    return "".join(f"{text}\n" for text in texts if text)


def write_excludes(checkout: Path, excludes: str) -> None:
    """Makes git in a new checkout use these rules, and no global file of its own."""
    (checkout / ".git/info").mkdir(exist_ok=True)
    (checkout / ".git/info/exclude").write_bytes(HEADER + os.fsencode(excludes))
    with (checkout / ".git/config").open("a") as config:
        config.write(f"[core]\n\texcludesFile = {os.devnull}\n")


def has_original_git(checkout: Path) -> bool:
    """Whether the checkout still has the `.git` that `write_excludes` wrote to. An agent may have replaced it."""
    return read_plain(checkout / ".git/info/exclude", len(HEADER)) == HEADER


def _global_file(top: Path, git_dir: Path | None) -> Path | None:
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    name = _ask(git_dir, "config", "--type=path", f"--default={default}", "--get", "core.excludesFile")
    return top / name if name else None


def _ask(git_dir: Path | None, command: str, *args: str) -> str:
    return os.fsdecode(git(command, *args, git_dir=git_dir, as_operator=True)).removesuffix("\n")


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        # Going on without the rules would commit files that the operator keeps private.
        raise GitError(f"Cannot read the ignore file {printable(str(file))}: {error.strerror}.") from None
