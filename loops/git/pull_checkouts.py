"""Recognises the branches of a local clone that were checked out from somebody's pull request."""

import re

from loops.git.commands import git
from loops.git.remotes import local_path

# `gh pr checkout` and `glab mr checkout` make a branch track the request's own ref, or the URL of its fork.
FOREIGN = {"merge": re.compile(r"refs/(pull|merge-requests)/"), "remote": re.compile(r".*[:/]")}


def tracks_a_pull_request(repository: str, branch: str) -> bool:
    """Whether the repository is a local clone in which this branch follows a pull request or a fork."""
    top = local_path(repository)
    if top is None or not (top / ".git").exists():
        return False
    for key, pattern in FOREIGN.items():
        setting = f"branch.{branch}.{key}"
        value = git("config", "--get", setting, git_dir=top / ".git", work_tree=top, as_operator=True, ok=(0, 1))
        if pattern.match(value.decode(errors="replace")):
            return True
    return False
