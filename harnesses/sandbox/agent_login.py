"""Where a sandbox keeps the folders that take the place of an agent's own, such as ~/.claude."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from harnesses.protocol.job import Login, SandboxSpec

# A back end has this among its findings if it can lay a goal's own folders over one that several runs share.
MOUNTS = "mounts"


@dataclass(frozen=True)
class AgentLogin(Login):
    """What an agent gets of the operator's files. `read_only` and `per_goal` name entries of `folders` too."""

    # Looptower's own folders take the place of these, and have only what the other fields name.
    folders: list[Path] = field(default_factory=list)
    # Read-only files with these texts. None stands for an empty folder.
    settings: dict[Path, str | None] = field(default_factory=dict)
    # Writable files with these texts, which last for one run. None stands for a file that must not be there.
    copies: dict[Path, str | None] = field(default_factory=dict)
    # The files whose tokens the agent may renew, and the folders that it makes as locks while it does.
    renewed: list[Path] = field(default_factory=list)
    locks: list[Path] = field(default_factory=list)
    # The logins to a cloud that serves the agent's model. They are shown read-only.
    cloud: list[Path] = field(default_factory=list)
    # The commands that the settings make the agent run, such as hooks. Only their programs are shown, since the
    # arguments of the operator's MCP server may well name all their projects.
    commands: list[str] = field(default_factory=list)
    # Other paths that the agent needs, such as folders of skills.
    named: list[Path] = field(default_factory=list)


def of(login: Login) -> AgentLogin:
    return login if isinstance(login, AgentLogin) else AgentLogin()


def is_shared(spec: SandboxSpec, login: AgentLogin) -> bool:
    """Whether all runs that use the login get the same folders, so that the agents' own locks hold among them."""
    return bool(login.renewed and login.locks) and MOUNTS in spec.backend.findings


def store(spec: SandboxSpec, login: AgentLogin) -> Path:
    """Returns the folder, which no run sees, that holds the stand-ins and the records of what was copied to them."""
    if is_shared(spec, login):
        return Path("/tmp", f"looptower-login-{os.getuid()}-{short_hash(login.renewed[0])}")
    return Path(spec.private, "login")


def stand_ins(spec: SandboxSpec, login: AgentLogin) -> dict[Path, Path]:
    """Returns the stand-in for each of the agent's folders, by the folder's resolved path."""
    own = {folder.resolve(): store(spec, login) / short_hash(folder) for folder in login.folders}
    # Conversations have the same place whether or not the folder around them is shared.
    return own | {path: Path(spec.private, "login", path.name) for path in login.per_goal}


def short_hash(value: object) -> str:
    return hashlib.sha256(os.fsencode(str(value))).hexdigest()[:16]
