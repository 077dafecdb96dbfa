"""Lists the lines that a commit adds to its base, as the artifact's own patch shows them."""

import codecs
import io
import re

from loops.git.commits import FileChange

HUNK = re.compile(rb"@@ -\S+ \+(\d+)")


def added_lines(patch: bytes, files: list[FileChange]) -> dict[str, list[int] | None]:
    """Returns the numbers of each file's added lines, by its printable path. A file without any is left out.

    A file that git takes for binary has None, since its changed lines are unknown.
    """
    found: dict[str, list[int] | None] = {file.path: None for file in files if file.binary and file.status != "deleted"}
    # `number` is that of the next line in the new version, or 0 while a file's header is being read.
    path, number = "", 0
    added: list[int] = []
    for line in io.BytesIO(patch):
        if line.startswith(b"diff --git "):
            number = 0
        elif hunk := HUNK.match(line):
            number = max(int(hunk[1]), 1)
        elif not number:
            if line.startswith(b"+++ "):
                path, added = _path(line[4:].rstrip(b"\t\n")), []
        elif line.startswith(b"+"):
            added.append(number)
            found[path] = added
            number += 1
        elif line.startswith(b" "):
            number += 1
    return found


def _path(written: bytes) -> str:
    """Decodes a name such as `b/src/app.py`. Git quotes an unusual one as a C string."""
    name = codecs.escape_decode(written[1:-1])[0] if written.startswith(b'"') else written
    return name[2:].decode(errors="backslashreplace")
