"""Where a sandbox keeps the folders that take the place of an agent's own, such as ~/.claude."""

import hashlib
import os
from pathlib import Path

from harnesses.protocol.job import Login, SandboxSpec

# A back end has this among its findings if it can lay a goal's own folders over one that several runs share.
MOUNTS = "mounts"


def is_shared(spec: SandboxSpec, login: Login) -> bool:
    """Whether all runs that use the login get the same folders, so that the agents' own locks hold among them."""
    return bool(login.renewed and login.locks) and MOUNTS in spec.backend.findings


def store(spec: SandboxSpec, login: Login) -> Path:
    """Returns the folder, which no run sees, that holds the stand-ins and the records of what was copied to them."""
    if is_shared(spec, login):
        return Path("/tmp", f"looptower-login-{os.getuid()}-{short_hash(login.renewed[0])}")
    return Path(spec.private, "login")


def stand_ins(spec: SandboxSpec, login: Login) -> dict[Path, Path]:
    """Returns the stand-in for each of the agent's folders, by the folder's resolved path."""
    own = {folder.resolve(): store(spec, login) / short_hash(folder) for folder in login.folders}
    # Conversations have the same place whether or not the folder around them is shared.
    return own | {path: Path(spec.private, "login", path.name) for path in login.per_goal}


def short_hash(value: object) -> str:
    return hashlib.sha256(os.fsencode(str(value))).hexdigest()[:16]
