"""Finds the files that a loop's hidden checks use, so that a sandbox can mask them."""

import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from django.conf import settings

from harnesses.process.process_tree import inherited_environment
from harnesses.sandbox import masked_paths
from harnesses.sandbox.referenced_paths import INTERPRETER, ReferencedPaths
from loops.definitions.schema import Check, Definition

SYSTEM_FOLDERS = ("/bin", "/sbin", "/lib", "/lib64", "/usr", "/etc", "/dev", "/proc", "/sys", "/nix", "/snap")
# Parts of the system where operators keep their own files.
OPERATOR_FOLDERS = ("/usr/local/share", "/usr/local/src", "/usr/src")
# Folders that many programs use. A path inside one can be masked, but never the whole folder.
SHARED_FOLDERS = (
    "/tmp",
    "/var/tmp",
    "/var/lib",
    "/var/run",
    "/run",
    "/opt",
    "/srv",
    "/mnt",
    "/home",
    *OPERATOR_FOLDERS,
)


def checks_of(definition: Definition) -> list[Check]:
    return [check for check in definition.checks if check.hidden]


def named_by(definition: Definition, scripts: Iterable[str]) -> set[Path]:
    """Returns the resolved paths that the scripts name, without those of the system and its toolchains."""
    named = ReferencedPaths()
    for script in scripts:
        named.add_script(script, inherited_environment() | definition.env)
    return {path.resolve() for path in named.paths if not _is_common(path, definition)}


def open_scripts(definition: Definition) -> list[str]:
    """Returns the loop's scripts that are not hidden. The paths that they name cannot be kept from an agent's code."""
    checks = (check.script for check in definition.checks if not check.hidden)
    return [definition.setup, definition.services, *checks, *(rail.run for rail in definition.rails)]


def paths_of(definition: Definition) -> set[Path]:
    """Returns the paths that the loop's hidden checks name."""
    return named_by(definition, [check.script for check in checks_of(definition)])


def _is_common(path: Path, definition: Definition) -> bool:
    """Whether the path is a part of the system or of a toolchain, or is a folder that contains one."""
    real = path.resolve()
    if any(map(real.is_relative_to, SYSTEM_FOLDERS)) and not any(map(real.is_relative_to, OPERATOR_FOLDERS)):
        return True
    search = f"{os.environ.get('PATH', '')}:{definition.env.get('PATH', '')}"
    needed = [*SHARED_FOLDERS, *masked_paths.homes(), settings.HOME, sys.prefix, sys.base_prefix, *search.split(":")]
    if any(Path(str(each)).resolve().is_relative_to(real) for each in needed if str(each).startswith("/")):
        return True
    if real.is_dir():
        return any(os.access(folder / "pyvenv.cfg", os.F_OK) for folder in (real, real.parent))
    is_installed = shutil.which(path.name, path=search) == str(path) or os.access(
        path.parent / "../pyvenv.cfg", os.F_OK
    )
    is_tool = is_installed or "node_modules" in path.parts or bool(INTERPRETER.fullmatch(path.name))
    return not real.is_file() or (is_tool and os.access(real, os.X_OK))
