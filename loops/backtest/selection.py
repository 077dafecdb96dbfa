"""Chooses the commits of a backtest, and turns each into the work that an agent would have handed in."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

from loops.checks.protected import runner_tampering
from loops.cycle.verify import variants
from loops.cycle.verify.unsaved_loop import UnsavedLoop
from loops.errors import Invalid
from loops.git import commits
from loops.git.commits import CommitBundle
from loops.git.compare import scratch_store
from loops.git.errors import explaining_os_errors
from loops.git.mirror.mirror import Mirror
from loops.installation import secrets
from loops.text import first_line, readable

# The search for commits that qualify ends after this many for each one that is wanted.
SEARCHED_PER_COMMIT = 50
# Splits a revision such as `main~3` into its name and its steps back through the history.
REVISION = re.compile(r"([^~^]+)([~^][~^\d]*)?")


class LeftOut(StrEnum):
    """Why a commit is not judged."""

    # It is the root, or the oldest commit of a shallow clone.
    NO_PARENT = "no_parent"
    EMPTY = "empty"
    NO_SOURCE = "no_source"
    NO_TESTS = "no_tests"


@dataclass(frozen=True)
class Options:
    commits: int
    # The newest commit to judge. Empty for the loop's base.
    until: str = ""
    tests_first: bool = False
    source_only: bool = False


@dataclass(frozen=True)
class Commit:
    id: str
    # The first parent, or "" if the repository has none for it.
    parent: str
    tree: str
    when: datetime
    message: str

    @property
    def subject(self) -> str:
        return first_line(secrets.redact(self.message))


@dataclass(frozen=True)
class Candidate:
    """A commit, and the base from which it is judged: its parent or, for `tests_first`, its parent with its tests."""

    commit: Commit
    base: str

    def as_work(self, mirror: Mirror) -> CommitBundle:
        """Returns the commit's tree as one commit on the base, which is the form of an agent's work."""
        base = CommitBundle(self.base, self.base)
        with scratch_store(mirror, base) as store:
            return commits.commit_tree(store, base, self.commit.tree, self.commit.message, self.commit.when)


@dataclass
class Selection:
    # Oldest first.
    candidates: list[Candidate] = field(default_factory=list)
    left_out: Counter[LeftOut] = field(default_factory=Counter)


def select(loop: UnsavedLoop, options: Options) -> Selection:
    """Returns the newest commits on the first-parent line that qualify, and counts those that it passed over."""
    selection = Selection()
    with explaining_os_errors("read the repository's history"):
        newest = _resolve(loop, options.until) if options.until else loop.base
        for commit in _first_parent_line(loop.mirror, newest, options.commits * SEARCHED_PER_COMMIT):
            found = _consider(loop, commit, options)
            if isinstance(found, LeftOut):
                selection.left_out[found] += 1
                continue
            selection.candidates.append(found)
            if len(selection.candidates) == options.commits:
                break
    selection.candidates.reverse()
    return selection


def _resolve(loop: UnsavedLoop, revision: str) -> str:
    if match := REVISION.fullmatch(revision):
        name, steps = match.groups("")
        start = loop.mirror.pin(name)
        if commit := loop.mirror.store.resolve(f"{start}{steps}^{{commit}}"):
            return commit
    raise Invalid(
        f"{revision!r} names no commit. Give a branch, a tag or a commit's id, with `~N` after it if you like."
    )


def _first_parent_line(mirror: Mirror, newest: str, limit: int) -> Iterator[Commit]:
    options = ("--first-parent", f"--max-count={limit}", "-z", "--encoding=UTF-8", "--format=%H%n%P%n%T%n%ct%n%B")
    for record in mirror.store.run("log", *options, newest, "--").split(b"\0")[:-1]:
        commit, parents, tree, seconds, message = readable(record).split("\n", 4)
        yield Commit(commit, parents.partition(" ")[0], tree, _as_time(seconds), message.strip() or "(no message)")


def _as_time(seconds: str) -> datetime:
    """Returns a commit's time. Git accepts dates that Python does not, and such a date becomes the present."""
    try:
        return datetime.fromtimestamp(int(seconds), UTC)
    except (ValueError, OverflowError, OSError):
        return datetime.now(UTC)


def _consider(loop: UnsavedLoop, commit: Commit, options: Options) -> Candidate | LeftOut:
    mirror = loop.mirror
    if not commit.parent:
        return LeftOut.NO_PARENT
    if commit.tree == mirror.store.tree_of(commit.parent):
        return LeftOut.EMPTY
    if options.source_only and not any(map(runner_tampering.is_source, mirror.store.changes(commit.parent, commit.id))):
        return LeftOut.NO_SOURCE
    candidate = Candidate(commit, commit.parent)
    if not options.tests_first:
        return candidate
    tests = variants.of_commit(mirror, candidate.as_work(mirror), commit.tree, loop.revision.definition, ()).old_code
    if tests is None:
        return LeftOut.NO_TESTS
    # Checkouts take their base from the mirror, which belongs to this backtest alone.
    mirror.store.unbundle(tests.work.bundle)
    return Candidate(commit, tests.work.commit)
