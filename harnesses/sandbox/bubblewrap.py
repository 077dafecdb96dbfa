"""The sandbox back end for Linux, which runs a program in bubblewrap."""

import os
import pwd
import shutil
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from harnesses.protocol.job import BackendChoice, Login, SandboxSpec
from harnesses.sandbox import caches, masked_paths, private_home
from harnesses.sandbox.interface import Needs, Probe, View
from harnesses.sandbox.mounts import Kind, Mounts

PROGRAM = "bwrap"
OPTIONS = ("--unshare-pid", "--unshare-ipc", "--as-pid-1", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
# Root runs as this user inside. PostgreSQL and others refuse to run as root, and without capabilities a process cannot
# switch user by itself.
USER, USER_ID = "looptower", 61_000
AS_USER = ("--unshare-user", "--uid", str(USER_ID), "--gid", str(USER_ID))
TMP = Path("/tmp")
# Where a run sees the caches in its private folder.
PRIVATE = Path("/run/looptower")
# Folders that are empty in a sandbox.
EMPTY_FOLDERS = ("/run", "/var/run", "/var/tmp")
# Seconds after which a bubblewrap that could not start is tried again.
PROBE_RETRY_SECONDS = 60.0
NOT_INSTALLED = Probe(
    installed=False,
    problem="bubblewrap is not installed",
    remedy="On Linux, install it from the system's packages, as in `apt install bubblewrap`.",
)


class Bubblewrap:
    """Shows a run the host's files read-only, less the masked paths, in namespaces of its own.

    Its findings are `program`, the path of the program, and `user` if the run sees itself as another user.
    """

    name = "bubblewrap"
    has_own_pids = True
    dies_with_wrapper = True
    hands_out_listeners = True

    def __init__(self) -> None:
        # The last probe of each program, and its time on the monotonic clock.
        self._probes: dict[str, tuple[Probe, float]] = {}

    def probe(self) -> Probe:
        """Tries bubblewrap, and caches the answer. A failure is tried again after PROBE_RETRY_SECONDS."""
        program = shutil.which(PROGRAM)
        if program is None:
            return NOT_INSTALLED
        found, at = self._probes.get(program, (None, 0.0))
        if found is None or (not found.works and time.monotonic() - at > PROBE_RETRY_SECONDS):
            found = self._try(str(Path(program).absolute()))
            self._probes[program] = found, time.monotonic()
        return found

    def _try(self, program: str) -> Probe:
        plain = {"program": program}
        for findings in [plain | {"user": USER}, plain] if os.getuid() == 0 else [plain]:
            trial = [*_command(findings), *Mounts().arguments(), "--tmpfs", str(TMP), "/bin/sh", "-c", ":"]
            try:
                done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=False)
            except (OSError, subprocess.TimeoutExpired) as error:
                return _cannot_start(getattr(error, "strerror", "it did not answer"))
            if done.returncode == 0:
                return Probe(BackendChoice(self.name, findings))
        said = " ".join(done.stderr.decode(errors="replace").split())[:300].rstrip(".")
        return _cannot_start(said or f"exit code {done.returncode}")

    def view(self, spec: SandboxSpec) -> View:
        return View(PRIVATE, TMP, {"USER": USER, "LOGNAME": USER} if "user" in spec.backend.findings else {})

    def wrapper(self, spec: SandboxSpec, needs: Needs) -> list[str]:
        private, named, mounts = Path(spec.private), needs.named, Mounts()
        for folder in map(Path, EMPTY_FOLDERS):
            if folder.is_dir():
                mounts.set(folder.resolve(), Kind.EMPTY)
        mounts.set(TMP.resolve(), Kind.EMPTY, private / "tmp")
        for name in caches.FOLDERS:
            mounts.set(PRIVATE / name, Kind.REPLACED, private / name)
        _mask(mounts, spec, {needs.home, *masked_paths.homes()})
        if "user" in spec.backend.findings:
            _add_user(mounts, private, needs.home)

        for path in map(Path, spec.readable):
            mounts.grant(path, Kind.READ)
        mounts.grant(needs.checkout, Kind.READ if spec.read_only else Kind.WRITE)
        _mount_login(mounts, spec, needs.login)
        # On many systems this is a link into /run.
        mounts.reveal(Path("/etc/resolv.conf"), is_program=False)
        for path in sorted(named.paths | named.programs):
            mounts.reveal(path, is_program=path in named.programs)
        # Paths that a script names never count as programs, so a script cannot reveal a masked path.
        for path in sorted(
            named.in_scripts(lambda script: mounts.is_unwritable_by_runs(script, [needs.checkout, private]))
        ):
            mounts.reveal(path, is_program=False)
        private_home.add_to_mounts(mounts, needs.home, private, named.programs)
        network = [] if spec.network.mode == "open" else ["--unshare-net"]
        return [*_command(spec.backend.findings), *network, *mounts.arguments(), "--chdir", "/", "--"]


def _command(findings: Mapping[str, str]) -> list[str]:
    """Returns the program and its options, without the mounts."""
    return [findings["program"], *(AS_USER if "user" in findings else ()), *OPTIONS]


def _cannot_start(reason: str) -> Probe:
    return Probe(
        problem=f"bubblewrap is installed but cannot start ({reason})",
        remedy="It needs user namespaces, which many containers and some AppArmor policies forbid.",
    )


def _mask(mounts: Mounts, spec: SandboxSpec, home_folders: set[Path]) -> None:
    private = Path(spec.private)
    mounts.mask([private, *map(Path, spec.masked), *masked_paths.sockets()])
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


def _mount_login(mounts: Mounts, spec: SandboxSpec, login: Login) -> None:
    for folder in map(Path, spec.writable):
        if not os.path.lexists(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in sorted([*map(Path, spec.writable), *login.writable]):
        mounts.grant(path, Kind.WRITE)
    for path in login.read_only:
        mounts.set(path, Kind.READ)
    for path in login.per_goal:
        own = Path(spec.private, "login", path.name)
        own.mkdir(parents=True, exist_ok=True)
        mounts.set(path.resolve(), Kind.REPLACED, own)
    mounts.mask(login.masked)
