"""The three patches that end at an artifact: from its base, from an iteration's start, and from an earlier artifact."""

import threading
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from cachetools import LRUCache, cached

from loops.checks.results import ChangeCoverage
from loops.git import mirror_lookups
from loops.installation import connections
from loops.models import Artifact, Delta
from loops.reporting.diffs.coverage import find_coverage

CACHE_BYTES = 32 * 1024 * 1024


@dataclass(frozen=True)
class Source:
    """A patch that ends at the artifact."""

    artifact: Artifact
    patch: bytes
    # `loops.git.commits.FileChange` records.
    files: list[dict[str, Any]]
    # What an address needs, beside the artifact, to name this patch: `delta=ID`, `since=ID` or nothing.
    query: str = ""
    # The paths in which the earlier artifact conflicts with this one's base.
    conflicts: Sequence[str] = ()

    @cached_property
    def coverage(self) -> ChangeCoverage | None:
        """What the checks measured of the lines that this patch changes. Only the patch from the base has any."""
        return find_coverage(self.artifact) if self.patch and not self.query else None


def from_base(artifact: Artifact) -> Source:
    return Source(artifact, artifact.patch, artifact.files)


def from_delta(artifact: Artifact, delta: Delta) -> Source:
    return Source(artifact, delta.patch, delta.files, f"delta={delta.pk}")


def from_earlier(artifact: Artifact, earlier: Artifact) -> Source:
    """What changed since an earlier artifact of the goal, without what a newer base brought.

    Raises `mirror_lookups.Unavailable` if this host cannot work that out.
    """
    found = _compare(earlier, artifact)
    files = [asdict(change) for change in found.files]
    return Source(artifact, found.patch, files, f"since={earlier.pk}", found.conflicts)


@cached(
    LRUCache(CACHE_BYTES, getsizeof=lambda found: len(found.patch) + 1000),
    key=lambda earlier, artifact: (earlier.commit, earlier.base, artifact.commit, artifact.base),
    lock=threading.Lock(),
)
def _compare(earlier: Artifact, artifact: Artifact) -> mirror_lookups.Difference:
    return mirror_lookups.compare_works(
        connections.mirror_of(artifact.goal), earlier.work, earlier.parent, artifact.work
    )
