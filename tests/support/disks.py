"""Small disks for tests to fill."""

import shutil
import subprocess
from contextlib import contextmanager

from tests.support import needs

MB = 1024 * 1024


@contextmanager
def tmpfs(folder, options):
    """Mounts an empty file system over the folder."""
    if subprocess.run(
        ["sh", "-c", 'mount -t tmpfs -o "$0" tmpfs "$1"', options, folder], capture_output=True
    ).returncode:
        needs.missing("needs the right to mount a small tmpfs")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "-l", folder], check=True)


def remount(folder, options):
    subprocess.run(["mount", "-o", f"remount,{options}", folder], check=True)


def fill(folder, *, leaving):
    """Writes a file that leaves only so many bytes free, and returns it."""
    filler = folder / "filler"
    with filler.open("wb") as file:
        subprocess.run(["head", "-c", str(shutil.disk_usage(folder).free - leaving), "/dev/zero"], stdout=file)
    return filler
