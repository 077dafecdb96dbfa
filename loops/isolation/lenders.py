"""The mirrors whose objects a checkout borrows. The checkout's own list is no guide, since an agent can write it."""

import threading
from contextlib import suppress

from cachetools import TTLCache, cached

from loops.git.errors import GitError
from loops.git.mirrors import Mirror
from loops.git.submodules import sources_of, urls_of


def with_submodules(mirrors: list[Mirror]) -> list[Mirror]:
    """Those that exist, and the mirrors of the submodules that their pinned commits name, at any depth."""
    found, left = {}, list(mirrors)
    while left:
        mirror = left.pop()
        if mirror.path not in found and mirror.path.exists():
            found[mirror.path] = mirror
            left += [Mirror(mirror.root, source) for source in _submodule_sources(mirror)]
    return list(found.values())


def _pins_now(mirror: Mirror) -> object:
    """Another value once a commit has been pinned."""
    places = [mirror.path / "packed-refs", *mirror.path.glob("refs/pins/*"), *mirror.path.glob("reftable/*")]
    return mirror.path, frozenset(places), places[0].exists() and places[0].stat().st_mtime_ns


@cached(TTLCache(100, 60), key=_pins_now, lock=threading.Lock())
def _submodule_sources(mirror: Mirror) -> set[str]:
    pins = mirror.store.run("for-each-ref", "--format=%(objectname)", "refs/pins").decode().split()
    request = "".join(f"{pin}:.gitmodules {pin}\n" for pin in pins).encode()
    answer = mirror.store.run("cat-file", "--batch-check=%(objectname) %(rest)", stdin=request).decode()
    one_pin_for_each_version = dict(line.split() for line in answer.splitlines() if not line.endswith(" missing"))
    sources = set()
    for pin in one_pin_for_each_version.values():
        # A file or an address that is refused here was refused for the checkout too.
        with suppress(GitError):
            for path, url in urls_of(mirror, pin).items():
                with suppress(GitError):
                    sources.update(sources_of(mirror, path, url))
    return sources
