"""Asks GitHub who may write to a repository.

An author's association does not tell: GitHub calls a member whose membership is private a contributor, or nothing.
"""

import time

from loops.trackers.errors import RateLimited, TrackerError
from loops.trackers.github.client import Api, Declined, segment
from loops.trackers.http import Shape
from loops.trackers.interface import CredentialCache

# One listing of a queue asks about at most this many authors, and reuses answers that are up to this many seconds old.
MAX_ASKED_PER_LIST, REMEMBERED_SECONDS = 20, 3600


class _Permission(Shape):
    permission: str


def may_write(api: Api, login: str) -> bool | None:
    """Returns whether the user may write to the repository, or None if GitHub does not say.

    Being a member proves nothing, since a member may only be able to read.
    """
    try:
        found = api.get(f"/collaborators/{segment(login)}/permission", _Permission)
    except Declined as error:
        if error.http_status not in (403, 404):
            raise
        return None
    return found.permission in ("admin", "maintain", "write")


class Writers:
    """Tells which authors of issues may write. A failure to find out counts as no, and is never remembered."""

    def __init__(self, api: Api, credential_cache: CredentialCache) -> None:
        self._api, self._cache = api, credential_cache
        self._asked: dict[str, bool] = {}

    def ask(self, login: str) -> bool:
        """Returns whether the user may write. This object asks GitHub only once about each user.

        Of the tracker's errors only RateLimited is raised, since nothing should be decided while the quota is spent.
        """
        if login not in self._asked:
            try:
                answer = may_write(self._api, login)
            except RateLimited:
                raise
            except TrackerError:
                answer = None
            if answer is not None:
                self._cache.remember(self._key(login), "permission", [answer, int(time.time())])
            self._asked[login] = bool(answer)
        return self._asked[login]

    def among(self, logins: list[str]) -> set[str]:
        """Returns those of the users who may write, going by cached answers and a limited number of new requests.

        Earlier logins are asked about first. A user about whom there is no answer counts as unable to write.
        """
        answers = {login: self._recall(login) for login in dict.fromkeys(logins)}
        for login in [login for login, answer in answers.items() if answer is None][:MAX_ASKED_PER_LIST]:
            answers[login] = self.ask(login)
        return {login for login, answer in answers.items() if answer}

    def _recall(self, login: str) -> bool | None:
        match self._cache.recall(self._key(login)):
            case (_, [bool(answer), int(answered_at)]) if 0 <= time.time() - answered_at < REMEMBERED_SECONDS:
                return answer
        return None

    def _key(self, login: str) -> str:
        return f"{self._api.project}#permission of {login}".lower()
