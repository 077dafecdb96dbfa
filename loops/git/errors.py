from loops.errors import Refused


class GitError(Refused):
    """Git could not do what was asked. The message names the cause and holds no credentials."""


class Unreachable(GitError):
    """The repository is missing, is not a repository, or refuses access."""


class EmptyRepository(GitError):
    """The repository has no commit."""


class UnknownBase(GitError):
    """The repository has no such branch, tag or commit."""


class NotFastForward(GitError):
    """The branch has commits that a push would discard."""
