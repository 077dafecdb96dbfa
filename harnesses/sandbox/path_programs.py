"""Finds the programs that a run would get from its `PATH`, which a sandbox must show."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from harnesses.sandbox.referenced_paths import ReferencedPaths


def add_programs(named: ReferencedPaths, names: list[str], env: Mapping[str, str]) -> None:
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
