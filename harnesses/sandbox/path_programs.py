"""Finds the programs that a run would get from its `PATH`, which a sandbox must show."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harnesses.sandbox.referenced_paths import ReferencedPaths

_INTERPRETER_LINE = re.compile(rb"#!\s*(/[^\s\0]+)")


def add_programs(named: ReferencedPaths, names: list[str], env: Mapping[str, str]) -> None:
    """Adds to `named` the folders on `PATH`, and the programs there that it or `names` name, with python3 and node."""
    search = [entry for entry in env.get("PATH", os.defpath).split(":") if entry.startswith("/")]
    named.programs.update(Path(entry) for entry in search if os.access(entry, os.F_OK))
    wanted = {*names, *named.names, "python3", "node"}
    found = (shutil.which(name, path=":".join(search)) for name in wanted if "/" not in name)
    named.programs.update(Path(path) for path in found if path)


def interpreter_of(program: Path) -> Path | None:
    """Returns the program on a script's `#!` line."""
    with suppress(OSError):
        if program.is_file():
            with program.open("rb") as file:
                line = file.readline(512)
            if found := _INTERPRETER_LINE.match(line):
                return Path(os.fsdecode(found[1]))
    return None
