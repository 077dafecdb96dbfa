"""Tells a full disk from other failures, because it is waited out and blamed on nobody."""

import re
import shutil

from django.conf import settings

MIB = 1024 * 1024
# As the system, git and SQLite put it.
FULL = re.compile("No space left on device|database or disk is full|Out of diskspace")


def is_full(*, within: int = MIB) -> bool:
    return shutil.disk_usage(settings.HOME).free < within


def is_the_cause(error: Exception) -> bool:
    """The message alone may be about a repository's disk. And a step that fails removes what it had written."""
    return is_full(within=4096 * MIB if FULL.search(str(error)) else MIB)
