"""A record of the histories that a checkout borrows.

It is kept beside the checkout, where no sandboxed run can write. The checkout's own list of alternates is no guide to
what a sandbox may show, since an agent can edit it.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harnesses.atomic_write import write_atomically


class BorrowedHistory(NamedTuple):
    """Identifies one borrowed history by its repository and its base commit."""

    repository: str
    base: str


def read_borrowed(checkout: Path) -> list[BorrowedHistory]:
    """Returns the histories that the checkout borrows: its own base's, then its submodules'. Empty with no record."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return [BorrowedHistory(*entry) for entry in json.loads(_record_of(checkout).read_bytes())]
    return []


def write_borrowed(checkout: Path, borrowed: list[BorrowedHistory]) -> None:
    borrowed = list(dict.fromkeys(borrowed))
    if borrowed != read_borrowed(checkout):
        write_atomically(_record_of(checkout), json.dumps(borrowed))


def _record_of(checkout: Path) -> Path:
    return checkout.with_name(f"{checkout.name}.loans.json")
