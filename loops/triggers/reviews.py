"""Watches an open pull request, for its end and for requested changes."""

from contextlib import suppress

from django.conf import settings
from django.db import transaction

from loops import changes, connections, goals, secrets, states, steps, tickets
from loops.errors import Problem, Refused
from loops.models import Goal, Installation, PullRequest
from loops.steps import Hold
from loops.text import clip, fence
from loops.trackers.errors import RateLimited
from loops.trackers.interface import Review

MAX_REVIEW = 20_000


def watch(hold: Hold[PullRequest]) -> None:
    pull, definition = hold.row, hold.row.goal.loop.revision.definition
    try:
        forge = connections.forge(pull.forge)
        state = forge.pull(pull.number).state
        follows = state == PullRequest.State.OPEN and definition.follow_reviews
        reviews = forge.requested_changes(pull.number, pull.reviews) if follows else []
    except RateLimited as limit:
        hold.repeat(max(_interval(pull), steps.seconds_until(limit)), failure=str(limit))
        return
    except Problem as problem:
        give_up(hold, secrets.redact(str(problem)))
        return
    # While a commit is being pushed, the goal cannot be changed. The next look finds the same news.
    with suppress(Refused):
        if state != PullRequest.State.OPEN:
            tickets.note_end(pull, state)
        elif reviews:
            _revise(hold, reviews)
    hold.repeat(_interval(pull), failure="")


def give_up(hold: Hold[PullRequest], detail: str) -> None:
    """Only of this look."""
    hold.repeat(_interval(hold.row), failure=detail)


def _interval(pull: PullRequest) -> float:
    """As often as the loop's queue is polled, but on average no more than one pull request a second."""
    asked = min((spec.poll for spec in pull.goal.loop.revision.definition.queues), default=settings.REVIEW_POLL)
    return max(asked, PullRequest.objects.filter(step=PullRequest.WATCH).count())


@transaction.atomic
def _revise(hold: Hold[PullRequest], reviews: list[Review]) -> None:
    Installation.lock()
    pull, goal = hold.row, states.lock(hold.row.goal_id)
    added = "\n\n".join(_as_text(pull, review) for review in reviews)
    with hold.writing():
        taken = [*pull.reviews, *(review.id for review in reviews)]
        hold.mine.update(reviews=taken, requests=f"{pull.requests}\n\n{added}".strip())
    is_ending = goal.iterations.filter(settled_at=None, halt__in=goals.FINAL_HALTS).exists()
    # What a person has stopped stays stopped.
    if not (is_ending or (goal.state == Goal.State.STOPPED and goal.reason in goals.FINAL_HALTS)):
        goals.revise(goal.id, f"{goal.text}\n\n{added}", by=changes.TRACKER)


def _as_text(pull: PullRequest, review: Review) -> str:
    notes = [f"{each.path}{f', line {each.line}' if each.line else ''}: {each.body}" for each in review.comments]
    said = "\n\n".join(filter(None, [review.body.strip(), *notes])) or "(The review has no text.)"
    return f"## Changes that {review.author} requested on the pull request {pull}\n\n{fence(clip(said, MAX_REVIEW))}"
