"""Finds the new JavaScript test files that get their own copy of each module that they import."""

import posixpath
import re
from collections.abc import Collection

from loops.checks.protected.defaults import SCRIPT
from loops.checks.protected.scan import Trees, texts_at
from loops.checks.syntax.javascript import SHARED_PROCESS

# These runners load each test file afresh. `--test` starts Node's own.
ISOLATING = frozenset({"jest", "vitest", "ava", "--test"})
SETTINGS = re.compile(r"(^|/)((vite|vitest|node)\.[^/]*|package\.json)$")
SWITCHED_OFF = re.compile(rb"isolate\W{1,9}false|no-isolate|test-isolation")
COLLECTED = re.compile(r"[.-](test|spec)\.\w+$")


def isolated_files(trees: Trees, words: Collection[str]) -> set[str]:
    """Returns the new test files that the runner loads apart from all others. `words` are those of the commands."""
    scripts = [path for path in trees.changed if posixpath.splitext(path)[1][1:] in SCRIPT.split()]
    new = [path for path in scripts if path not in trees.before and COLLECTED.search(path)]
    if not (new and _runner_isolates(trees, words)):
        return set()
    # What a file does while it loads also reaches any file that imports it.
    imported = {
        name.decode(errors="replace")
        for text in texts_at(trees, trees.after, scripts)
        for name in re.findall(rb"""/([^/"'`\s]{1,200}?[.-](?:test|spec))(?:\.\w+)?["'`?#]""", text)
    }
    return {path for path in new if posixpath.splitext(posixpath.basename(path))[0] not in imported}


def _runner_isolates(trees: Trees, words: Collection[str]) -> bool:
    if ISOLATING.isdisjoint(words) or not SHARED_PROCESS.isdisjoint(words) or any("isolat" in each for each in words):
        return False
    settings = list(filter(SETTINGS.search, trees.after))
    return not any(map(SWITCHED_OFF.search, texts_at(trees, trees.after, settings)))
