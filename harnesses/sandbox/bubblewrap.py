"""Bubblewrap: whether it works here, and the command that puts a run inside it."""

import os
import pwd
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harnesses.protocol.job import Login, SandboxSpec
from harnesses.sandbox import caches, masked_paths, private_home
from harnesses.sandbox.mounts import Kind, Mounts
from harnesses.sandbox.referenced_paths import Named

OPTIONS = ("--unshare-pid", "--unshare-ipc", "--as-pid-1", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
# Root runs as this user inside. PostgreSQL and others refuse to run as root, and without capabilities a process cannot
# switch user by itself.
USER, USER_ID = "looptower", 61_000
AS_USER = ("--unshare-user", "--uid", str(USER_ID), "--gid", str(USER_ID))
TMP = Path("/tmp")
PRIVATE = Path("/run/looptower")
# Folders that are empty in a sandbox.
FRESH = ("/run", "/var/run", "/var/tmp")
# Seconds after which a bubblewrap that could not start is tried again.
PROBE_AGAIN = 60.0


@dataclass(frozen=True)
class Probe:
    """Whether bubblewrap is installed and works on this host."""

    installed: bool
    # The start of a command that worked, or else why none did.
    command: tuple[str, ...] = ()
    failure: str = ""


_probes: dict[str, tuple[Probe, float]] = {}


def probe() -> Probe:
    """Tries bubblewrap, and caches the answer. A failure is tried again after PROBE_AGAIN seconds."""
    program = shutil.which("bwrap")
    if program is None:
        return Probe(installed=False)
    found, at = _probes.get(program, (None, 0.0))
    if found is None or (not found.command and time.monotonic() - at > PROBE_AGAIN):
        found = _try(str(Path(program).absolute()))
        _probes[program] = found, time.monotonic()
    return found


def _try(program: str) -> Probe:
    for user in (AS_USER, ()) if os.getuid() == 0 else ((),):
        command = (program, *user, *OPTIONS)
        trial = [*command, *Mounts().arguments(), "--tmpfs", str(TMP), "/bin/sh", "-c", ":"]
        try:
            done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=False)
        except (OSError, subprocess.TimeoutExpired) as error:
            return Probe(True, failure=getattr(error, "strerror", "it did not answer"))
        if done.returncode == 0:
            return Probe(True, command)
    said = " ".join(done.stderr.decode(errors="replace").split())[:300].rstrip(".")
    return Probe(True, failure=said or f"exit code {done.returncode}")


def variables(surroundings: SandboxSpec) -> dict[str, str]:
    """Returns the variables that name the sandbox's user, if the sandbox changes the user."""
    return {"USER": USER, "LOGNAME": USER} if "--uid" in surroundings.sandbox else {}


def command(surroundings: SandboxSpec, checkout: Path, home: Path, named: Named, login: Login) -> list[str]:
    """Returns the bubblewrap command, with all its mounts, that goes before a program to run it in the sandbox."""
    private, mounts = Path(surroundings.private), Mounts()
    for folder in map(Path, FRESH):
        if folder.is_dir():
            mounts.set(folder.resolve(), Kind.FRESH)
    mounts.set(TMP.resolve(), Kind.FRESH, private / "tmp")
    for name in caches.FOLDERS:
        mounts.set(PRIVATE / name, Kind.REPLACED, private / name)
    _mask(mounts, surroundings, {home, *masked_paths.homes()})
    if "--uid" in surroundings.sandbox:
        _add_user(mounts, private, home)

    for path in map(Path, surroundings.readable):
        mounts.grant(path, Kind.READ)
    mounts.grant(checkout, Kind.READ if surroundings.read_only else Kind.WRITE)
    _open_login(mounts, surroundings, login)
    # On many systems this is a link into /run.
    mounts.bring_back(Path("/etc/resolv.conf"), is_program=False)
    for path in sorted(named.paths | named.programs):
        mounts.bring_back(path, is_program=path in named.programs)
    # Paths that a script names never count as programs, so a script cannot reveal a masked path.
    for path in sorted(named.in_scripts(lambda script: mounts.is_beyond_runs(script, [checkout, private]))):
        mounts.bring_back(path, is_program=False)
    private_home.add_to_mounts(mounts, home, private, named.programs)
    return [*surroundings.sandbox, *mounts.arguments(), "--chdir", "/", "--"]


def add_programs(named: Named, names: list[str], env: Mapping[str, str]) -> None:
    """Adds to `named` the folders on `PATH`, the programs in `names`, python3, node, and their interpreters."""
    search = [entry for entry in env.get("PATH", os.defpath).split(":") if entry.startswith("/")]
    named.programs.update(Path(entry) for entry in search if os.access(entry, os.F_OK))
    found = (shutil.which(name, path=":".join(search)) for name in (*names, "python3", "node") if "/" not in name)
    named.programs.update(Path(path) for path in found if path)
    named.programs.update([interpreter for program in named.programs for interpreter in _interpreter(program)])


def _interpreter(program: Path) -> Iterator[Path]:
    with suppress(OSError):
        if program.is_file():
            with program.open("rb") as file:
                line = file.readline(512)
            if line.startswith(b"#!") and b"\0" not in line:
                yield from (Path(os.fsdecode(word)) for word in line[2:].split()[:1] if word.startswith(b"/"))


def _mask(mounts: Mounts, surroundings: SandboxSpec, home_folders: set[Path]) -> None:
    private = Path(surroundings.private)
    mounts.mask([private, *map(Path, surroundings.masked), *masked_paths.sockets()])
    (private / "empty").touch()
    for home in home_folders:
        mounts.mask(masked_paths.in_home(home))
        # .gitconfig can hold tokens, but git fails if it cannot open the file. So an empty file replaces it.
        if os.access(home / ".gitconfig", os.R_OK):
            mounts.set((home / ".gitconfig").resolve(), Kind.REPLACED, private / "empty")


def _add_user(mounts: Mounts, private: Path, home: Path) -> None:
    """Adds the sandbox's user to /etc/passwd and /etc/group, where Java finds its home and PostgreSQL its name."""
    shell = pwd.getpwuid(0).pw_shell
    for name, entry in (("passwd", f"{USER_ID}:{USER_ID}::{home}:{shell}"), ("group", f"{USER_ID}:")):
        original = Path("/etc", name).resolve()
        (private / name).write_bytes(os.fsencode(f"{USER}:x:{entry}\n") + original.read_bytes())
        mounts.set(original, Kind.REPLACED, private / name)


def _open_login(mounts: Mounts, surroundings: SandboxSpec, login: Login) -> None:
    for folder in map(Path, surroundings.writable):
        if not os.path.lexists(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in sorted([*map(Path, surroundings.writable), *login.writable]):
        mounts.grant(path, Kind.WRITE)
    for path in login.read_only:
        mounts.set(path, Kind.READ)
    for path in login.per_goal:
        own = Path(surroundings.private, "login", path.name)
        own.mkdir(parents=True, exist_ok=True)
        mounts.set(path.resolve(), Kind.REPLACED, own)
    mounts.mask(login.masked)
