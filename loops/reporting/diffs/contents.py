"""Rebuilds the whole text of changed files from a stored patch and from the base's files in this host's mirror."""

from collections.abc import Sequence
from typing import NamedTuple

from loops.git import mirror_lookups
from loops.installation import connections
from loops.models import Artifact
from loops.reporting.diffs.patches import File, decode, split_files, split_lines

# In bytes.
MAX_FILE_BYTES = 4 * 1024 * 1024


class Versions(NamedTuple):
    """A file's lines before and after a change, each with its ending."""

    old: list[str]
    new: list[str]


def has_base(artifact: Artifact) -> bool:
    """Whether this host has the artifact's base. A dashboard that runs apart from the workers does not."""
    return mirror_lookups.has_commits(connections.mirror_of(artifact.goal), artifact.base)


def read_versions(artifact: Artifact, files: Sequence[File]) -> dict[int, Versions]:
    """Both versions of the files of any patch that ends at the artifact, by each file's index.

    A file is left out if this host lacks the base, or if the file is too large.
    """
    found = {file.index: rebuild(file, b"", file) for file in files if file.is_whole}
    partial = [file for file in files if file.hunks and not file.is_whole]
    if not partial:
        return found
    # A file at the artifact is either as the base has it, or is made by the artifact's own patch.
    # An iteration's patch ends before a procedure's conclusion, at the artifact that was concluded.
    patched = [file for each in (artifact.concluded_from, artifact) if each for file in split_files(each.patch)]
    own = {file.new_id: file for file in patched if file.body and not file.too_large}
    ids = {own[file.new_id].old_id if file.new_id in own else file.new_id for file in partial}
    blobs = {"": b""} | mirror_lookups.read_blobs(connections.mirror_of(artifact.goal), ids - {""}, MAX_FILE_BYTES)
    for file in partial:
        maker = own.get(file.new_id)
        content = blobs.get(maker.old_id if maker else file.new_id)
        if content is not None:
            found[file.index] = rebuild(file, content, maker)
    return found


def rebuild(file: File, content: bytes, maker: File | None = None) -> Versions:
    """Returns both versions of a file. `content` is its new content or, with `maker`, what that patch applies to."""
    lines = split_lines(decode(content))
    new = _apply(maker, lines) if maker else lines
    return Versions(_apply(file, new, backwards=True), new)


def _apply(file: File, lines: list[str], backwards: bool = False) -> list[str]:
    """The file's new lines, given its old ones; or, backwards, its old lines given its new ones."""
    result: list[str] = []
    done = 0
    for hunk in file.hunks:
        replaced = hunk.new if backwards else hunk.old
        result += lines[done : replaced.start - 1]
        result += [line.text + line.ending for line in hunk.lines if (line.old if backwards else line.new)]
        done = replaced.stop - 1
    return result + lines[done:]
