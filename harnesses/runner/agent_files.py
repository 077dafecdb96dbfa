"""The files and folders outside the checkout that an agent is given."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from harnesses.process.process_tree import CouldNotStart
from harnesses.protocol.job import Context, Job, SandboxSpec
from harnesses.protocol.tool_calls import Call

MAX_PATH_LENGTH = 4096


def write(folder: Path, files: Mapping[str, str | Path]) -> list[Path]:
    """Writes a launch's files into the folder. Returns a list with the folder, or an empty list if there are none."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if isinstance(content, Path):
                (folder / name).symlink_to(content)
            else:
                (folder / name).touch(mode=0o600)
                (folder / name).write_text(content)
    except OSError as error:
        raise CouldNotStart(f"Could not write the agent's settings: {error.strerror}.") from error
    return [folder] if files else []


def sandbox_with(job: Job, *own: Path) -> SandboxSpec:
    """Returns the job's sandbox with the skills and `own` paths readable, and the exchange folder writable.

    In a sandbox the exchange folder is a mount point, which the agent can neither move nor replace.
    """
    spec, context = job.sandbox, job.context
    readable = [*spec.readable, *map(str, own), *filter(None, [context.skills])]
    return replace(spec, readable=readable, writable=[*spec.writable, *filter(None, [context.exchange])])


def separate_context_paths(described: Call, context: Context) -> Call:
    """Moves the paths that the agent was asked to use from the call's `paths` to its `context_paths`.

    These are paths in the exchange folder and, for a read, in the skills folder. A rail that limits `paths` then allows
    them.
    """
    folders = context.folders if described["kind"] == "read" else [*filter(None, [context.exchange])]
    paths = described["paths"]
    own = {path for path in paths if any(_leads_into(path, folder) for folder in folders)}
    return described | {"paths": [path for path in paths if path not in own], "context_paths": sorted(own)}


def _leads_into(path: str, folder: str) -> bool:
    if not path.startswith("/") or len(path) > MAX_PATH_LENGTH:
        return False
    try:
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))
    except (OSError, ValueError, RecursionError):
        return False
