"""Searches a vendored package for hooks: anything that takes effect without being imported.

Nothing is unpacked to disk.
"""

import gzip
import json
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO

from loops.checks.protected import defaults, manifests

ENDINGS = (".whl", ".zip", ".tgz", ".tar.gz", ".tar")
# In bytes.
MAX_UNPACKED_BYTES = 64 * 1024 * 1024

# The paths of members that are hooks whatever they contain.
HOOK_PATHS = re.compile(r"\.pth$|(^|/)((site|user)customize[./]|binding\.gyp$|node_modules/)|\.data/(scripts|data)/")
ENTRY_POINTS = re.compile(rb"pytest11|^\s*(py\.?test|python3?|coverage)\s*=", re.MULTILINE)
INSTALL_SCRIPTS = {"preinstall", "install", "postinstall"}


def has_hooks(path: str, data: bytes) -> bool:
    """Whether the archive contains a hook. An archive that is too large or cannot be read counts as having one."""
    try:
        members = _zipped(data) if path.endswith((".whl", ".zip")) else _tarred(data)
        return any(_is_hook(posixpath.normpath(name).lower(), read) for name, read in members)
    except Exception:  # Each format and compression has errors of its own, and all mean the same here.
        return True


def _is_hook(member: str, read: Callable[[], bytes]) -> bool:
    name = posixpath.basename(member)
    if name == "package.json":
        package = json.loads(read())
        programs = package.get("bin") or package.get("directories", {}).get("bin")
        return bool(programs or INSTALL_SCRIPTS & package.get("scripts", {}).keys())
    if name == "entry_points.txt":
        return bool(ENTRY_POINTS.search(read()))
    if name in ("setup.py", "setup.cfg", "pyproject.toml"):
        # Compared with an empty file, any test setting in it counts as changed.
        text = read()
        return manifests.restored(name, b"", text, set()) != text
    module = re.fullmatch(r"(\w+)(?:/__init__)?\.pyc?", member)
    return bool(HOOK_PATHS.search(member) or (module and module[1] in defaults.PYTHON_MODULES))


def _zipped(data: bytes) -> Iterator[tuple[str, Callable[[], bytes]]]:
    with zipfile.ZipFile(BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError("too large")

        def read(member: zipfile.ZipInfo) -> bytes:
            # Only these two methods are unpacked piece by piece, which keeps a member to the size that it declares.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("an unusual compression")
            return archive.open(member).read(member.file_size)

        yield from ((member.filename, partial(read, member)) for member in archive.infolist())


def _tarred(data: bytes) -> Iterator[tuple[str, Callable[[], bytes]]]:
    if data.startswith(b"\x1f\x8b"):
        data = gzip.GzipFile(fileobj=BytesIO(data)).read(MAX_UNPACKED_BYTES + 1)
    if len(data) > MAX_UNPACKED_BYTES:
        raise ValueError("too large")

    def read(member: tarfile.TarInfo) -> bytes:
        if not member.isreg() or member.issparse():
            raise ValueError("not a plain file")
        return data[member.offset_data : member.offset_data + member.size]

    with tarfile.open(fileobj=BytesIO(data), mode="r:") as archive:
        yield from ((member.name, partial(read, member)) for member in archive)
