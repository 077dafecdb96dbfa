"""Replaces a file's content in one step."""

import os
from pathlib import Path


def write_atomically(path: Path, text: str, *, durable: bool = False) -> None:
    """Writes the text to a draft beside the file, and renames the draft over the file.

    Several processes may write at once, and a reader sees one whole version. A durable write also survives a power cut.
    The file gets the mode of any new file, whatever mode it had before.
    """
    draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}.draft")
    try:
        with draft.open("wb") as file:
            # The text may hold names from git or the file system that are not valid UTF-8.
            file.write(os.fsencode(text))
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
