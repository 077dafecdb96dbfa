"""Runs the rules of protected paths on files that are given as text."""

from loops.checks.junit import Case
from loops.checks.protected.classify import protected_changes
from loops.definitions.schema import Definition
from loops.git.objects import FILE, SYMLINK, TreeEntry


class Trees:
    """Files as text. One that starts with -> is a symlink, and None deletes."""

    def __init__(self, base, edits):
        self.before, self.after = (
            {
                path: TreeEntry(SYMLINK if text.startswith("->") else FILE, text, len(text))
                for path, text in files.items()
                if text is not None
            }
            for files in (base, base | edits)
        )
        self.changed = sorted(path for path in edits if self.before.get(path) != self.after.get(path))

    def read(self, entry):
        return entry.id.removeprefix("->").encode()

    def read_each(self, entries):
        return map(self.read, entries)


def changes(base, edits, run="pytest", report=(), **keys):
    loop = Definition(name="a", repository="/a", harness="a", checks=[{"name": "a", "run": run}], **keys)
    return protected_changes(Trees(base, edits), loop, {test: Case(status) for test, status in report})


def handling(base, edits, run="pytest", **keys):
    found = changes(base, edits, run, **keys)
    return (
        {(True, True): "undone", (True, False): "flagged", (False, True): "new test", (False, False): "free"}[
            found[0].is_flagged, found[0].put_back
        ]
        if found
        else "free"
    )
