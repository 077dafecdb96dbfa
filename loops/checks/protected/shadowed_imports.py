"""Finds the modules that the base's Python tests import from outside the repository, which a new file could shadow."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

MODULE_SUFFIXES = (".py", ".pyx", ".pyc", ".pyd", ".so")


def loaded_files(paths: Collection[str], tests: Iterable[str]) -> set[str]:
    """Returns the files that these test ids come from, and each `conftest.py` in or above their folders."""
    modules = {test[: found.start()] for test in tests for found in re.finditer(r"::|\.", test)}
    files: defaultdict[str, list[str]] = defaultdict(list)
    for path in (each for each in paths if each.endswith(".py")):
        parts = path.removesuffix(".py").split("/")
        # An id starts at the runner's own root, which may be any folder.
        for module in modules.intersection(".".join(parts[start:]) for start in range(len(parts))):
            files[module].append(path)
    loaded = {
        path
        for module, found in files.items()
        for path in found
        if len(found) == 1 or path.replace("/", ".") == f"{module}.py"
        if re.search(r"(^|[._])tests?(_[^.]*)?$", module)
    }
    folders = {path[: found.end()] for path in loaded for found in re.finditer("^|/", path)}
    return loaded | {path for folder in folders if (path := f"{folder}conftest.py") in paths}


def required_by(text: bytes) -> Iterator[str]:
    """The top-level modules without which this file cannot load. An import in a function or a `try` is not one."""
    try:
        body = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for node in body:
        if isinstance(node, ast.Import):
            yield from (each.name.partition(".")[0] for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def provided_by(paths: Iterable[str]) -> set[str]:
    """Every name under which these files could be imported at the top level, whatever the search path."""
    code = (path for path in paths if path.endswith(MODULE_SUFFIXES))
    return {part.partition(".")[0] for path in code for part in path.split("/")}
