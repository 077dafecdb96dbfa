"""Makes a new repository, for the demo."""

from collections.abc import Mapping
from pathlib import Path

from loops.git.commands import git
from loops.git.remove_tree import remove_tree


def create_repository(folder: Path, files: Mapping[str, str], message: str) -> None:
    """Creates a repository with the files in one commit on `main`. The folder appears whole or not at all."""
    draft = folder.with_name(f"{folder.name}.draft")
    remove_tree(draft)
    for name, text in files.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).write_text(text)
    git("init", "--initial-branch=main", draft)
    identity = ("user.name=Looptower", "user.email=looptower@localhost")
    for command in (("add", "--all"), ("commit", "--message", message)):
        git(*command, git_dir=draft / ".git", work_tree=draft, settings=identity)
    draft.rename(folder)
