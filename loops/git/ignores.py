"""Which new files are not work: those that the base ignores, and the litter of test runs."""

import contextlib
import os
import re
from pathlib import Path

from loops.git.commands import join_records, split_records
from loops.git.stores import Store

LITTER_FOLDERS = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"}
    | {"node_modules", ".nyc_output", ".gradle"}
)
_LITTER_FILES = re.compile(r"\.coverage(\..+\.\w*\d\w*\..+)?|\.eslintcache|\.DS_Store")


def is_litter(path: str, is_folder: bool) -> bool:
    name = path.rpartition("/")[2]
    return name in LITTER_FOLDERS if is_folder else bool(_LITTER_FILES.fullmatch(name))


class Ignores:
    """Lets git apply the rules, in an empty folder that is given only the `.gitignore` files."""

    def __init__(self, store: Store, folder: Path, rules: dict[str, str]) -> None:
        self._folder = folder
        self._store = Store(store.path, folder) if rules else None
        for path, text in rules.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(os.fsencode(text))

    def drop_ignored(self, paths: dict[str, bool]) -> dict[str, bool]:
        """Takes and returns paths, each with whether it is a folder."""
        if self._store is None:
            return paths
        for path, is_folder in paths.items():
            if is_folder:
                # A rule such as `build/` matches only what git finds to be a folder.
                with contextlib.suppress(FileExistsError, NotADirectoryError):
                    (self._folder / path).mkdir(parents=True)
        # The `./` keeps a name that starts with a colon from being read as pathspec magic.
        request = join_records(f"./{path}" for path in paths)
        ignored = set(
            split_records(self._store.run("check-ignore", "--no-index", "-z", "--stdin", stdin=request, ok=(0, 1)))
        )
        return {path: is_folder for path, is_folder in paths.items() if f"./{path}" not in ignored}
