"""What depends on a person, for the admin who is about to remove them."""

from dataclasses import dataclass

from django.contrib.auth.models import User

from loops.models import Goal, Loop
from looptower.accounts import people
from looptower.accounts.models import Invitation, Token


@dataclass(frozen=True)
class Dependents:
    """What a user's removal would end, and what it would leave for someone else."""

    # These end with the removal.
    logins: int
    tokens: list[Token]
    links: list[Invitation]
    # These stay as they are, and somebody else has to look after them.
    open_goals: list[Goal]
    paused_loops: list[Loop]


def find_dependents(user: User) -> Dependents:
    name = user.username
    their_goals = Goal.objects.filter(revisions__author=name).distinct()
    return Dependents(
        logins=len(people.logins(user)),
        tokens=list(user.tokens.order_by("-id")),
        links=[link for link in people.open_links() if name in (link.by, link.username)],
        open_goals=list(their_goals.exclude(state__in=Goal.ENDED).order_by("created_at")),
        paused_loops=list(Loop.objects.filter(paused=True, paused_by=name, archived_at=None)),
    )
