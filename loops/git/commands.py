"""Runs the git program with a time limit and no prompts, ignoring any repository that the calling process is in."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from loops.errors import MachineFault
from loops.git.credentials import Login, git_auth
from loops.git.errors import GitError

# The time limits, in seconds, for a local command, for listing a remote's refs, and for fetching, pushing or packing.
TIMEOUT = 600
LISTING_TIMEOUT = 60
TRANSFER_TIMEOUT = 3600

# Of git's own variables, only those that say how to reach a repository and sign in are passed on.
_OPERATOR_VARIABLES = re.compile(
    r"GIT_(CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|KEY_\d+|VALUE_\d+)|(SSH|SSL|HTTP|PROXY).*|ASKPASS|ALLOW_PROTOCOL)"
)
_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
}
# The "isolated" variables and settings apply unless a command runs with `as_operator`.
_ISOLATED_ENVIRONMENT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "protocol.ext.allow=never")
_ISOLATED_SETTINGS = (
    # Git reads these two from the home folder even when no configuration names them.
    f"core.excludesFile={os.devnull}",
    f"core.attributesFile={os.devnull}",
    "core.safecrlf=false",
    "core.protectHFS=true",
    "core.precomposeUnicode=false",
)


class CommandFailed(GitError):
    """Git exited with an error or ran out of time. `cause` is its error message, without credentials."""

    def __init__(self, command: str, cause: str) -> None:
        super().__init__(command, cause)
        self.command, self.cause = command, cause

    def __str__(self) -> str:
        return f"git {self.command} failed: {self.cause}"


def git(
    command: str,
    *args: str | Path,
    git_dir: Path | None = None,
    work_tree: Path | None = None,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    settings: Iterable[str] = (),
    as_operator: bool = False,
    login: Login | None = None,
    ok: tuple[int, ...] = (0,),
    timeout: float = TIMEOUT,
) -> bytes:
    """Runs a git command and returns its standard output.

    Git reads the system's and the user's configuration and credentials only if `as_operator` is true. `settings` are
    passed with `-c`. An exit status that is not in `ok`, or a timeout, raises CommandFailed. If a signal kills git,
    this raises MachineFault.
    """
    with git_auth(login) as (login_settings, pipes):
        settings = (*_SETTINGS, *(() if as_operator else _ISOLATED_SETTINGS), *settings, *login_settings)
        argv = ["git", "-C", str(work_tree or "/"), *(part for setting in settings for part in ("-c", setting))]
        if git_dir:
            argv.append(f"--git-dir={git_dir}")
        if work_tree:
            argv.append(f"--work-tree={work_tree}")
        try:
            # In a session of its own, ssh has no terminal to ask on, and a timeout can end git's children too.
            process = subprocess.Popen(
                [*argv, command, *args],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**_environment(as_operator), **(env or {})},
                pass_fds=pipes,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise GitError("The git program is not on PATH. Install git 2.39 or newer.") from None
    with process:
        try:
            output, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            raise CommandFailed(command, f"no result within {timeout:g} seconds") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    if process.returncode < 0:
        raise MachineFault(f"git {command} was killed by signal {-process.returncode}.")
    if process.returncode not in ok:
        raise CommandFailed(command, _cause(errors) or f"exit status {process.returncode}")
    return output


def _environment(as_operator: bool) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_")
        or name == "GIT_EXEC_PATH"
        or (as_operator and _OPERATOR_VARIABLES.fullmatch(name))
    }
    return inherited | _ENVIRONMENT | ({} if as_operator else _ISOLATED_ENVIRONMENT)


def _cause(errors: bytes) -> str:
    """Turns git's standard error into one line, without hints or credentials. Only the last 2,000 characters stay."""
    lines = (line.strip() for line in errors.decode(errors="replace").splitlines())
    messages = (line.removeprefix("fatal: ").removeprefix("error: ") for line in lines if not line.startswith("hint:"))
    return without_credentials(" ".join(filter(None, messages)).replace("\0", ""))[-2000:]


def without_credentials(text: str) -> str:
    """The text with the user, password and query of every URL in it removed."""
    text = re.sub(r"://\S*@", "://", text)
    return re.sub(r"(://[^\s?]*+)(\?[^\s']*)?", r"\1", text)


def printable(name: str) -> str:
    """A file or ref name as valid text: bytes that are not UTF-8 become `\\xNN`."""
    return os.fsencode(name).decode(errors="backslashreplace")


def join_records(records: Iterable[str]) -> bytes:
    """Encodes the records as NUL-terminated input for a git command that is given `-z`."""
    return b"".join(os.fsencode(record) + b"\0" for record in records)


def split_records(output: bytes) -> list[str]:
    """Splits the NUL-terminated output of a git command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]
