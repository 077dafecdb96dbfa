"""Looptower's own bare copy of a repository, in which every base is pinned for ever."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from loops.git.commands import TRANSFER_TIMEOUT, CommandFailed, git
from loops.git.errors import GitError, UnknownBase, Unreachable
from loops.git.folders import explained, remove_tree
from loops.git.logins import Login
from loops.git.remotes import Listing, list_refs, shown
from loops.git.stores import Store, hash_name

_FULL_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_INCOMING = "refs/incoming"


class Mirror:
    """Safe to use from several threads and processes: writers take a lock, and readers need none."""

    def __init__(self, root: Path, repository: str, login: Login | None = None) -> None:
        self.root = root.absolute()
        self.repository, self.login = repository, login
        # New credentials in a URL still find the same mirror, with its pins.
        identity = (shown(repository) if repository.startswith("http") else repository).rstrip("/")
        name = re.sub(r"[^A-Za-z0-9_-]", "-", identity.rsplit("/", 1)[-1].removesuffix(".git"))[:40]
        self.path = self.root / f"{name}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]}.git"
        self.store = Store(self.path)

    def list_refs(self) -> Listing:
        """The repository's, as they are now."""
        return list_refs(self.repository, self.login)

    def pin(self, ref: str, listing: Listing | None = None) -> str:
        """The commit that a branch, tag or commit id names now. It stays here whatever the repository does later."""
        listing = listing or self.list_refs()
        name = listing.full_name(ref)
        wanted = listing.ids[name] if name else ref.lower()
        if self.has(wanted):
            return wanted
        with self._writing(listing):
            if self.has(wanted):
                return wanted
            commit = self._fetch_ref(name) if name else self._fetch_commit(wanted)
            if commit is None:
                raise UnknownBase(f"{ref!r} does not name one commit in {shown(self.repository)}.")
            self.store.run("update-ref", f"refs/pins/{commit}", commit)
            return commit

    def has(self, commit: str) -> bool:
        """Whether the commit is pinned here."""
        if not _FULL_ID.fullmatch(commit) or not self.path.exists():
            return False
        # Git is needed only once it has packed the pin.
        with contextlib.suppress(OSError):
            if (self.path / "refs/pins" / commit).read_bytes() == f"{commit}\n".encode():
                return True
        return self.store.resolve(f"refs/pins/{commit}") == commit

    def ensure(self, commit: str) -> None:
        """Has the commit pinned, and asks the repository only if it is not here yet."""
        if not _FULL_ID.fullmatch(commit):
            raise GitError(f"{commit[:200]!r} is not a full commit id.")
        if self.has(commit):
            return
        if self.path.exists() and self._complete(commit):
            with self.lock():
                self.store.run("update-ref", f"refs/pins/{commit}", commit)
        elif self.pin(commit) != commit:
            raise UnknownBase(f"{commit} is not a commit in {shown(self.repository)}.")

    def tree(self, commit: str) -> str:
        self.ensure(commit)
        return self.store.tree_of(commit)

    def read_file(self, commit: str, path: str) -> bytes | None:
        """The file as committed (for a symlink, its target's name), or None if the commit has no file there."""
        self.ensure(commit)
        path = os.path.normpath(path)
        if "\0" in path or path.split("/")[0] in ("", ".", ".."):
            return None
        found = self.store.run("ls-tree", "-z", commit, "--", path, env={"GIT_LITERAL_PATHSPECS": "1"}).split()
        return next(self.store.blobs([found[2].decode()])) if found and found[1] == b"blob" else None

    def lend(self, path: Path, commit: str, work_tree: Path | None = None) -> Store:
        """A new git directory that can read the commit from here."""
        self.ensure(commit)
        store = Store.create(path, hash_name(commit), work_tree)
        store.borrow(self.store)
        return store

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        with explained(f"update the mirror of {shown(self.repository)}"):
            self.root.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_suffix(".lock")):
                # Every writer holds this lock, so any of git's own was left by one that was killed.
                for stale in (*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")):
                    stale.unlink(missing_ok=True)
                yield

    @contextlib.contextmanager
    def _writing(self, listing: Listing) -> Iterator[None]:
        with self.lock():
            if not self.path.exists():
                draft = self.path.with_suffix(".new")
                remove_tree(draft)
                store = Store.create(draft, hash_name(next(iter(listing.ids.values()))))
                # Checkouts borrow objects from here, so none may ever be pruned.
                store.run("config", "gc.pruneExpire", "never")
                store.run("config", "gc.autoDetach", "false")
                store.run("config", "maintenance.autoDetach", "false")
                draft.rename(self.path)
            yield

    def _fetch_ref(self, name: str) -> str | None:
        # Only the base is fetched: other branches hold published artifacts, which every agent could then read.
        self._fetch(f"+{name}:{_INCOMING}/base")
        return self.store.resolve(f"{_INCOMING}/base^{{commit}}")

    def _fetch_commit(self, commit: str) -> str | None:
        if found := self._complete(commit):
            return found
        if _FULL_ID.fullmatch(commit):
            # Some servers give out a commit only as part of a branch or tag.
            with contextlib.suppress(Unreachable):
                return self._fetch_ref(commit)
        self._fetch(f"+refs/heads/*:{_INCOMING}/heads/*", f"+refs/tags/*:{_INCOMING}/tags/*")
        return self._complete(commit)

    def _complete(self, commit: str) -> str | None:
        """The commit's full id, if it is here with all that it refers to. A killed fetch can leave less."""
        try:
            if found := self.store.resolve(f"{commit}^{{commit}}"):
                self.store.run("rev-list", "--quiet", "--objects", found, "--not", "--all")
        except CommandFailed:
            return None
        return found

    def _fetch(self, *refspecs: str) -> None:
        options = ("--quiet", "--prune", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
        try:
            git(
                "fetch",
                *(*options, "--update-shallow", "--", self.repository, *refspecs),
                git_dir=self.path,
                as_operator=True,
                login=self.login,
                timeout=TRANSFER_TIMEOUT,
            )
        except CommandFailed as error:
            raise Unreachable(f"Cannot fetch from {shown(self.repository)}: {error.cause}") from None
