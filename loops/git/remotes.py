"""Questions about the operator's repository, answered without cloning it or writing to it."""

import difflib
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from loops.git.commands import LISTING_TIMEOUT, CommandFailed, git, printable, split_records, without_credentials
from loops.git.credentials import Login, with_login_hint
from loops.git.errors import EmptyRepository, GitError, UnknownBase, Unreachable
from loops.git.objects import Tag

COMMIT_ID = re.compile(r"[0-9a-fA-F]{7,64}")
HEADS, TAGS = "refs/heads/", "refs/tags/"


@dataclass(frozen=True)
class Listing:
    """A repository's HEAD, branches and tags at one moment."""

    repository: str
    # The object that each ref points at, by the ref's full name. An annotated tag gives its target.
    ids: dict[str, str]
    # The ref that each symbolic ref, such as HEAD, points at.
    symbolic: dict[str, str]
    # The tags, by their short names.
    tags: dict[str, Tag]

    @property
    def branches(self) -> list[str]:
        return [name.removeprefix(HEADS) for name in self.ids if name.startswith(HEADS)]

    @property
    def default_branches(self) -> list[str]:
        """The default branch or, where HEAD does not name one, every branch that could be it."""
        return [self.symbolic["HEAD"].removeprefix(HEADS)] if "HEAD" in self.symbolic else self.branches

    def default(self) -> str:
        """Returns the default branch's name, or the commit's id if HEAD is detached.

        If HEAD points at nothing, a repository's only branch counts. Otherwise it raises UnknownBase.
        """
        if "HEAD" in self.ids:
            return self.symbolic.get("HEAD", self.ids["HEAD"]).removeprefix(HEADS)
        if len(self.branches) == 1:
            return self.branches[0]
        raise UnknownBase(f"{shown(self.repository)} has no default branch, so name a base. {self._choices()}")

    def full_name(self, ref: str) -> str | None:
        """Returns the full name of the branch, or else the tag, of that name.

        Returns None if there is neither and `ref` looks like a commit id. Otherwise it raises UnknownBase.
        """
        for name in (HEADS + ref, TAGS + ref, ref):
            if name in self.ids:
                return name
        if COMMIT_ID.fullmatch(ref):
            return None
        names = {name.split("/", 2)[-1].casefold(): name.split("/", 2)[-1] for name in self.ids if name != "HEAD"}
        nearest = difflib.get_close_matches(ref.casefold().removeprefix("origin/"), names, n=1)
        advice = f"Did you mean {names[nearest[0]]!r}?" if nearest else self._choices()
        raise UnknownBase(f"{shown(self.repository)} has no branch or tag {ref[:200]!r}. {advice}")

    def _choices(self) -> str:
        more = f" and {len(self.branches) - 10} more" if len(self.branches) > 10 else ""
        return f"Its branches: {printable(', '.join(self.branches[:10])) or 'none'}{more}."


def are_in_conflict(branch: str, other: str) -> bool:
    """Whether one name lies below the other, as `a/b` does below `a`. Git cannot have both branches."""
    return other.startswith(f"{branch}/") or branch.startswith(f"{other}/")


def shown(repository: str) -> str:
    """Returns the repository's address without credentials, for use in a message."""
    return printable(without_credentials(repository))


def local_path(repository: str) -> Path | None:
    """Returns the folder that an absolute path or a `file://` URL names, or None for any other address."""
    if repository.startswith("file://"):
        return Path(unquote(urlsplit(repository).path))
    return Path(repository) if repository.startswith("/") else None


def is_local(repository: str) -> bool:
    return local_path(repository) is not None


def list_refs(repository: str, login: Login | None = None) -> Listing:
    """Asks the repository for its HEAD, branches and tags. Raises Unreachable or EmptyRepository."""
    _check_repository(repository)
    patterns = ("HEAD", "refs/heads/*", "refs/tags/*")
    try:
        output = git(
            "ls-remote", "--symref", "--", repository, *patterns, as_operator=True, login=login, timeout=LISTING_TIMEOUT
        )
    except CommandFailed as error:
        raise Unreachable(_why_unreachable(repository, with_login_hint(error.cause, login))) from None
    ids, symbolic, tags = {}, {}, dict[str, Tag]()
    for line in output.splitlines():
        value, name = os.fsdecode(line).split("\t")
        if value.startswith("ref: "):
            symbolic[name] = value.removeprefix("ref: ")
        elif name == "HEAD" or name.startswith((HEADS, TAGS)):
            # An annotated tag is listed twice, the second time with the commit that it names.
            ids[name.removesuffix("^{}")] = value
            if name.startswith(TAGS):
                tag = name.removeprefix(TAGS).removesuffix("^{}")
                tags[tag] = Tag(tags[tag].id if tag in tags else value, value)
    if not ids:
        raise EmptyRepository(f"{shown(repository)} has no commits yet. Make a first commit there.")
    return Listing(repository, ids, symbolic, tags)


def _check_repository(repository: str) -> None:
    if re.search(r"[\x00-\x1f]", repository) or not re.match(r"/|(?!-|ext::|fd::)[^/]+:", repository):
        raise Unreachable(f"{shown(repository)!r} is not a repository's URL or absolute path.")


def _why_unreachable(repository: str, cause: str) -> str:
    path = local_path(repository)
    if path and "does not appear to be a git repository" in cause:
        try:
            next(path.iterdir(), None)
        except FileNotFoundError:
            return f"The repository {shown(repository)} does not exist."
        except OSError as error:
            return f"Cannot read the repository {shown(repository)}: {error.strerror}."
        if top := _top_above(path.resolve()):
            inner = path.resolve().relative_to(top)
            return (
                f"{shown(repository)} is a folder inside the repository {printable(str(top))}. Name that top folder: "
                f"in a LOOP.md in {printable(str(inner))}, write `repository: {'/'.join('..' for _ in inner.parts)}`. "
                f"Commands run at the top, so start them with `cd {printable(shlex.quote(str(inner)))} &&`."
            )
        return f"{shown(repository)} is not a git repository. Give the top folder of one, or run `git init` there."
    return f"Cannot read the repository {shown(repository)}: {cause}"


def _top_above(folder: Path) -> Path | None:
    """The top of the working tree that the folder is in, if that is another folder."""
    return next((above for above in folder.parents if os.path.lexists(above / ".git")), None)


def promisor_of(repository: str) -> tuple[str, str] | None:
    """For a local partial clone, the name and address of the remote that has the objects which the clone lacks."""
    path = local_path(repository)
    if path is None:
        return None
    git_dir = path / ".git" if os.path.lexists(path / ".git") else path
    try:
        records = split_records(git("config", "--local", "--list", "-z", git_dir=git_dir, as_operator=True))
    except CommandFailed:
        return None
    config = {key: value for key, _, value in (record.partition("\n") for record in records)}
    for key, url in config.items():
        name = key.removeprefix("remote.").removesuffix(".url")
        is_promisor = config.get(f"remote.{name}.promisor") == "true" or config.get("extensions.partialclone") == name
        if key == f"remote.{name}.url" and is_promisor:
            return name, url
    return None


def resolve_base(repository: str, ref: str | None, login: Login | None = None) -> str:
    """Returns `ref` if it is a branch or tag or looks like a commit id, and otherwise raises UnknownBase.

    For None it returns the default branch's name or, where HEAD is detached, the id of that commit.
    """
    listing = list_refs(repository, login)
    if ref is None:
        return listing.default()
    listing.full_name(ref)
    return ref


def has_uncommitted_changes(repository: str) -> bool:
    """Whether a local working tree has edited, staged or new files that a goal would miss, apart from `LOOP.md`."""
    path = local_path(repository)
    if path is None or not os.path.exists(path / ".git"):  # noqa: PTH110 (Path.exists raises without access)
        return False
    args = ("--porcelain", "--untracked-files=normal", "--", ":!LOOP.md")
    return bool(git("status", *args, git_dir=path / ".git", work_tree=path, as_operator=True))


def check_branch_name(name: str) -> None:
    """Raises GitError unless the name is valid for a branch. Simple names are accepted without starting git."""
    if re.fullmatch(r"(?!refs/)[a-z0-9][a-z0-9_-]*(/[a-z0-9_-]+)*", name):
        return
    plain = name not in ("HEAD", "@") and not name.startswith(("-", "refs/")) and name.isprintable()
    # With `--normalize`, git prints a valid name with any extra slashes removed. A name that git changes is refused
    # too.
    if not plain or git("check-ref-format", "--normalize", HEADS + name, ok=(0, 1)) != f"{HEADS}{name}\n".encode():
        raise GitError(
            f"{name[:200]!r} is not a valid branch name. It may not hold spaces, `..` or any of ~ ^ : ? * [ \\, "
            "begin with `-`, `.` or `refs/`, or end in `/`, `.` or `.lock`."
        )
