"""Reads and writes in folders that a run can write, without following any link that a run has left there."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

MAX_BYTES = 1024 * 1024
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(frozen=True)
class OwnFile:
    """The entry at the relative path `name` in `folder`. No run can replace the folder itself."""

    folder: Path
    name: Path

    def read(self) -> str | None:
        """Returns the text of a regular file, or None for anything else."""
        with suppress(OSError), self.parent() as parent:
            descriptor = os.open(self.name.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
            try:
                if stat.S_ISREG(os.fstat(descriptor).st_mode):
                    return os.fsdecode(os.read(descriptor, MAX_BYTES))
            finally:
                os.close(descriptor)
        return None

    def status(self) -> os.stat_result | None:
        with suppress(OSError), self.parent() as parent:
            return os.stat(self.name.name, dir_fd=parent, follow_symlinks=False)
        return None

    def write(self, text: str | None) -> None:
        """Replaces the entry in one step with a file that only the user can read. With None, removes the entry."""
        status = self.status()
        if text is None and status is None:
            return
        with self.parent(create=True) as parent:
            if status and stat.S_ISDIR(status.st_mode):
                shutil.rmtree(self.name.name, dir_fd=parent)
            elif text is None:
                os.unlink(self.name.name, dir_fd=parent)
            if text is not None:
                draft = f".{os.urandom(8).hex()}.draft"
                with os.fdopen(
                    os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb"
                ) as file:
                    file.write(os.fsencode(text))
                os.replace(draft, self.name.name, src_dir_fd=parent, dst_dir_fd=parent)

    @contextmanager
    def parent(self, *, create: bool = False) -> Iterator[int]:
        """Yields a descriptor of the entry's folder. With `create`, whatever stands in its way is removed."""
        if create:
            self.folder.chmod(0o700)
        descriptor = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for part in self.name.parts[:-1]:
                if create:
                    _make_folder(descriptor, part)
                outer, descriptor = descriptor, os.open(part, _FOLDER, dir_fd=descriptor)
                os.close(outer)
            yield descriptor
        finally:
            os.close(descriptor)


def _make_folder(parent: int, name: str) -> None:
    with suppress(FileNotFoundError):
        mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
        if stat.S_ISDIR(mode):
            if mode & 0o700 != 0o700:
                os.chmod(name, 0o700, dir_fd=parent)
            return
        os.unlink(name, dir_fd=parent)
    os.mkdir(name, 0o700, dir_fd=parent)
