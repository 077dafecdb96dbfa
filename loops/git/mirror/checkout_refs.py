"""Gives a checkout branches and tags, so that commands such as `git diff origin/main` work there."""

import os
import re
import threading
from collections.abc import Collection, Iterable
from typing import NamedTuple

from cachetools import LRUCache, cached

from loops.git.commits import CommitBundle
from loops.git.mirror.history import History
from loops.git.mirror.mirror import Mirror
from loops.git.objects import Store, Tag
from loops.git.remotes import COMMIT_ID, HEADS, TAGS, are_in_conflict

# A check often compares with one of these, whichever branch the goal starts from.
USUAL_BRANCHES = ("main", "master", "trunk", "develop")
WORK_BRANCH = "work"


class ReachedTags(NamedTuple):
    """The tags that point at the base or one of its ancestors."""

    tags: dict[str, Tag]
    # A pack of the annotated tags' own objects. It is empty if there are none.
    pack: bytes


def write_refs(store: Store, mirror: Mirror, history: History, head: CommitBundle) -> None:
    """Writes a new git directory's refs: a work branch at the head, branches at the base, and the base's tags.

    The base's tags are those that point at it or at one of its ancestors.
    """
    tags = mirror.store.tags()
    branches = _names_of_base(mirror, tags)
    work_branch = WORK_BRANCH
    while any(work_branch == branch or are_in_conflict(work_branch, branch) for branch in branches):
        work_branch = f"looptower-{work_branch}"

    refs = {f"{prefix}{branch}": head.base for branch in branches for prefix in (HEADS, "refs/remotes/origin/")}
    # A command may name a branch under another remote, such as `upstream/main`.
    under_remotes = (word.partition("/") for word in sorted(mirror.words))
    refs |= {f"refs/remotes/{remote}/{name}": head.base for remote, _, name in under_remotes if name in branches}
    if tags:
        reached = _reached_tags(mirror, history, tags)
        if reached.pack:
            store.run("index-pack", "--stdin", stdin=reached.pack)
        # Git prefers a tag to a branch of the same name.
        taken = {"origin/HEAD", *branches, *(f"origin/{branch}" for branch in branches)}
        refs |= {TAGS + name: tag.id for name, tag in reached.tags.items() if name not in taken}

    (store.path / "refs/remotes/origin").mkdir(parents=True)
    files = {
        "packed-refs": "".join(f"{object_id} {name}\n" for name, object_id in refs.items()),
        "refs/remotes/origin/HEAD": f"ref: refs/remotes/origin/{branches[0]}\n" if branches else f"{head.base}\n",
        HEADS + work_branch: f"{head.commit}\n",
        "HEAD": f"ref: {HEADS}{work_branch}\n",
    }
    for name, text in files.items():
        (store.path / name).write_bytes(os.fsencode(text))
    if branches:
        _set_upstream(store, work_branch, branches[0])


def _set_upstream(store: Store, work_branch: str, base_branch: str) -> None:
    """Makes `@{upstream}` name the base, and `git fetch origin BRANCH` fetch from the checkout itself."""
    merge = (HEADS + base_branch).replace('"', '\\"')
    settings = f'[branch "{work_branch}"]\n\tremote = .\n\tmerge = "{merge}"\n[url "."]\n\tinsteadOf = origin\n'
    with (store.path / "config").open("ab") as config:
        config.write(os.fsencode(settings))


def words_in(scripts: Iterable[str]) -> frozenset[str]:
    """The words of shell commands that could be names of branches, such as `origin/main` in `origin/main...HEAD`."""
    text = re.sub(r"\.\.+|:-|refs/heads/|refs/remotes/", " ", "\n".join(scripts))
    return frozenset(re.findall(r"\w+(?:[./+-]+\w+)*", text, re.ASCII))


def _names_of_base(mirror: Mirror, tags: Collection[str]) -> list[str]:
    """Returns the names of the branches that point at the base in a checkout. The base's own branch comes first."""
    known, ref = mirror.known_refs(), mirror.base_ref.removeprefix(HEADS)
    is_branch = ref in known.branches or not (ref in tags or ref.startswith(TAGS) or COMMIT_ID.fullmatch(ref))
    wanted = [ref] if is_branch else []
    mentioned = sorted({word.removeprefix("origin/").removeprefix("upstream/") for word in mirror.words})
    wanted += [known.default, *(name for name in (*USUAL_BRANCHES, *mentioned) if name in known.branches)]
    # A local repository may have `origin/main` and no `main` of its own.
    wanted += [name for name in USUAL_BRANCHES if f"origin/{name}" in mirror.words]
    names: list[str] = []
    for name in wanted:
        if name not in ("", "HEAD", *names) and not any(are_in_conflict(name, other) for other in names):
            names.append(name)
    return names


@cached(
    LRUCache(16),
    key=lambda mirror, history, tags: (history, history.built_at, frozenset(tags.items())),
    lock=threading.Lock(),
)
def _reached_tags(mirror: Mirror, history: History, tags: dict[str, Tag]) -> ReachedTags:
    commits = set(history.store.run("rev-list", history.base).decode().split())
    reached = {name: tag for name, tag in tags.items() if tag.target in commits}
    annotated = [tag.id for tag in reached.values() if tag.id != tag.target]
    if not annotated:
        return ReachedTags(reached, b"")
    revisions = "".join(f"{revision}\n" for revision in (*annotated, f"^{history.base}"))
    return ReachedTags(
        reached, mirror.store.run("pack-objects", "--quiet", "--revs", "--stdout", stdin=revisions.encode())
    )
