"""Reads committed files without a checkout."""

import io
import os
from collections.abc import Sequence

from loops.git.commands import join_records
from loops.git.stores import Store


def read_files(store: Store, commit: str, paths: Sequence[str]) -> list[bytes | None]:
    """Each one's content, following links within the commit. None where that leads to no file."""
    # An answer repeats a missing name, and must stay on one line.
    request = join_records(f"{commit}:{'.git' if chr(10) in path else path}" for path in paths)
    answer = io.BytesIO(
        store.run("cat-file", "--batch=%(objecttype) %(objectsize)", "--follow-symlinks", "-z", stdin=request)
    )
    found: list[bytes | None] = []
    for _ in paths:
        kind, _, size = os.fsdecode(answer.readline()).strip().rpartition(" ")
        content = answer.read(int(size) + 1)[:-1] if size.isdigit() else None
        found.append(content if kind == "blob" else None)
    return found
