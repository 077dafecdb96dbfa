"""Tells the system's folders from those that hold people's files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

# What every run sees. /opt is not among them, since people deploy their own projects there.
SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/sys"),
    *("/nix/store", "/gnu/store", "/snap"),
    # What the system's packages keep under /var.
    *("/var/lib/dpkg", "/var/lib/rpm", "/var/lib/gems", "/var/lib/ghc", "/var/lib/texmf", "/var/lib/ca-certificates"),
    "/var/cache/fontconfig",
    # macOS.
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot", "/Library/Apple", "/Library/Developer"),
    *("/Library/Frameworks", "/Library/Java", "/Library/Fonts", "/Library/Preferences", "/Applications/Xcode.app"),
    *("/private/var/db/timezone", "/private/var/db/dyld", "/private/var/select"),
)
# The places in the system where people keep projects, data and private keys.
NOT_SYSTEM = ("/usr/src", "/usr/local/src", "/usr/local/var", "/etc/ssh", "/etc/ssl/private", "/etc/letsencrypt")
# A sandbox replaces these folders with private ones.
TEMPORARY = ("/tmp", "/var/tmp", "/run")
DEVICES = ("/dev", "/proc")
# The folders of a home in which many tools each keep their own.
SHARED_IN_HOME = (".config", ".cache", ".local", ".local/bin", ".local/lib", ".local/share", ".local/state")
_CROWDED_IN_HOME = ("Desktop", "Documents", "Downloads", "Library", "Library/Application Support", "Library/Caches")
_CROWDED = ("/var", "/var/lib", "/var/log", "/var/www", "/var/run", "/home", "/Users", "/Volumes", "/mnt", "/media")
_SYSTEM_PREFIXES = tuple(f"{folder}/" for folder in SYSTEM)
_NOT_SYSTEM_PREFIXES = tuple(f"{folder}/" for folder in NOT_SYSTEM)


def is_system(path: Path | str) -> bool:
    return f"{path}/".startswith(_SYSTEM_PREFIXES) and not f"{path}/".startswith(_NOT_SYSTEM_PREFIXES)


def is_temporary(path: Path) -> bool:
    return ".." not in path.parts and str(path).startswith(tuple(f"{folder}/" for folder in TEMPORARY))


def crowded(homes: Iterable[Path]) -> set[str]:
    """Returns the folders that hold many unrelated things. Only `readable` can show one of them whole."""
    found = {"/", "/opt", "/srv", *_CROWDED, *TEMPORARY, *map(os.path.realpath, TEMPORARY)}
    for home in homes:
        found |= {str(home), *map(str, home.parents)}
        found |= {f"{home}/{name}" for name in (*SHARED_IN_HOME, *_CROWDED_IN_HOME)}
    return found


def private_in_etc() -> Iterator[str]:
    """Yields the entries of /etc that this user may read and others may not, such as /etc/shadow for root."""
    for entry in entries("/etc"):
        with suppress(OSError):
            status = entry.stat(follow_symlinks=False)
            if not (status.st_mode & 0o004 or entry.is_symlink()) and status.st_size and os.access(entry, os.R_OK):
                yield entry.path


def entries(folder: Path | str, most: int = 10_000) -> list[os.DirEntry[str]]:
    """Returns up to `most` of the folder's entries, or none if it cannot be read."""
    try:
        with os.scandir(folder) as listing:
            return list(islice(listing, most))
    except OSError:
        return []
