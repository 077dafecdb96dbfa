"""Signs git in with a stored token, which is never in an address, an argument, the environment or a file."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from harnesses.url_safety import is_loopback
from loops.git.errors import GitError

# Git LFS asks once for each of its requests. Together the copies fit into any pipe.
COPIES, MAX_LENGTH = 8, 2000


@dataclass(frozen=True)
class Login:
    """Only the repository's own server is given the token. `token` is called when git is about to go there."""

    repository: str
    token: Callable[[], str]
    # The name of the secret that holds it.
    secret: str

    @property
    def origin(self) -> str:
        """Empty for SSH, a local path, and plain HTTP to another host."""
        if self.repository.startswith("https://") or (
            self.repository.startswith("http://") and is_loopback(self.repository)
        ):
            parts = urlsplit(self.repository)
            return f"{parts.scheme}://{parts.netloc}"
        return ""


def advised(cause: str, login: Login | None) -> str:
    """Git's reason for failing, with the secret's name if the server turned the token down."""
    if (
        login
        and login.origin
        and re.search(r"(?i)authentication|could not read username|error: 40[13]|not found", cause)
    ):
        return f"{cause.rstrip('.')}. Git signed in with the token in the secret {login.secret!r}."
    return cause


@contextmanager
def offered(login: Login | None) -> Iterator[tuple[list[str], list[int]]]:
    """Git's settings for one command, and the pipe from which their helper reads the token."""
    if login is None or not login.origin:
        yield [], []
        return
    token = login.token().strip()
    if len(token) > MAX_LENGTH or not re.fullmatch("[!-~]+", token):
        raise GitError(f"The secret {login.secret!r} does not hold a token: it is one line with no spaces.")
    reader, writer = os.pipe()
    try:
        with os.fdopen(writer, "w") as pipe:
            pipe.write(f"{token}\n" * COPIES)
        answer = "printf 'username=x-access-token\\npassword=%s\\n' \"$token\""
        helper = f'!f() {{ test "$1" = get && read -r token </dev/fd/{reader} && {answer}; }}; f'
        # The empty value sets the operator's own helpers aside, which would answer first and then store the token.
        yield [f"credential.{login.origin}.helper={value}" for value in ("", helper)], [reader]
    finally:
        os.close(reader)
