"""The ways in which a disk or a crash damages git's object files."""

import os


def empty(file):
    file.chmod(0o644)
    file.write_bytes(b"")


def scramble(file):
    """Changes a few bytes in the middle, and keeps the size."""
    content = bytearray(file.read_bytes())
    for place in range(len(content) // 2, min(len(content) // 2 + 4, len(content))):
        content[place] ^= 0xFF
    file.chmod(0o644)
    file.write_bytes(content)


def rot(file):
    """Scrambles the file, and keeps its modification time too."""
    before = file.stat()
    scramble(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def delete(file):
    file.unlink()


def to_objects(mirrors, harm, pattern="*"):
    """Harms every object file below the folders in `mirrors` that match the pattern."""
    files = [file for file in mirrors.glob(f"{pattern}/**/objects/*/*") if file.is_file()]
    assert files
    for file in files:
        harm(file)
