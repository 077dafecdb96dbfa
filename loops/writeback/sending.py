"""Sends a recorded write. One that may have arrived already is looked for first."""

from django.conf import settings
from django.db import transaction

from loops import connections, secrets, states
from loops.errors import Problem, Refused
from loops.models import Firing, Goal, Ticket, Write
from loops.queues import scope
from loops.steps import Hold
from loops.trackers.errors import RateLimited
from loops.trackers.interface import Queue
from loops.writeback import wording
from receipts.canonical import digest

Kind = Write.Kind

CONTEXT = "looptower"
MOST_FAILURES, LONGEST_WAIT = 30, 3600


def send(hold: Hold[Write]) -> None:
    write = hold.row
    try:
        SENDERS[Kind(write.kind)](hold)
    except RateLimited as limit:
        hold.mine.update(failure=str(limit))
        raise
    except Problem as problem:
        fail(hold, str(problem))
        return
    with hold.writing():
        hold.mine.filter(version=write.version).update(step="", holder="", attempts=0, failures=0, failure="")
        hold.repeat(0)


def fail(hold: Hold[Write], detail: str) -> None:
    """Even a refusal is tried again for about a day, since a person may mend the token."""
    failures = hold.row.failures + 1
    wait = min(settings.RETRY_WAIT * 2 ** (failures - 1), LONGEST_WAIT)
    step = Write.WRITE if failures < MOST_FAILURES else ""
    hold.repeat(wait, step=step, failures=failures, failure=secrets.redact(detail))


def comment_target(goal: Goal) -> tuple[Queue, str]:
    """Its queue item, or else the GitHub issue or pull request that its webhook was about."""
    if goal.issue:
        return connections.queue(goal.ticket.spec), goal.ticket.item.id
    firing, forge = Firing.objects.filter(goal=goal).first(), goal.loop.revision.definition.github
    payload = firing.payload if firing and isinstance(firing.payload, dict) else {}
    project, about = payload.get("repository"), payload.get("issue") or payload.get("pull_request")
    is_ours = forge and isinstance(project, dict) and scope.same(str(project.get("full_name")), forge.project)
    if forge and is_ours and isinstance(about, dict) and type(about.get("number")) is int:
        return connections.issues_of(forge), str(about["number"])
    raise Refused("The goal has no item to comment on: no queue gave it, nor an issue or pull request of `forge`.")


def _comment(hold: Hold[Write]) -> None:
    write = hold.row
    body, token = wording.comment(write.goal), str(write.token)
    if digest(body) == write.digest:
        return
    queue, item_id = comment_target(write.goal)
    known = write.remote_id or (queue.find_comment(item_id, token) if write.sent else None)
    with hold.writing():
        # Until the answer is in, the tracker may have either text.
        hold.mine.update(sent=True, digest="")
    if known:
        queue.edit_comment(known, token, body)
    hold.mine.update(remote_id=known or queue.comment(item_id, token, body), digest=digest(body))


def _mark(hold: Hold[Write]) -> None:
    goal, mark = hold.row.goal, hold.row.subject
    ticket, spec = goal.ticket, goal.ticket.spec
    queue = connections.queue(spec)
    item = queue.read([ticket.item.id]).get(ticket.item.id)
    # Where a person has put it meanwhile, it stays.
    if item is None or goal.state == Goal.State.STOPPED or scope.outside(spec, item, [*ticket.own_states, mark]):
        return
    has = item.labels if spec.queue == "github" else (item.state,)
    others = (each for each in (spec.on_start, spec.on_publish) if not scope.among(each, [mark, *spec.labels]))
    outdated = next((each for each in others if spec.queue == "github" and scope.among(each, has)), "")
    if outdated or not scope.among(mark, has):
        queue.mark(item, "" if scope.among(mark, has) else mark, outdated)
    if spec.queue == "linear" and not scope.among(mark, spec.wanted_states):
        with transaction.atomic():
            # A person who moves it back before the next poll is asking again, too.
            if states.lock(goal.id).state in Goal.ENDED:
                Ticket.objects.filter(goal=goal).update(left="state")


def _link(hold: Hold[Write]) -> None:
    ticket = hold.row.goal.ticket
    connections.queue(ticket.spec).link(ticket.item.id, hold.row.subject, wording.pull_title(hold.row.goal))


def _status(hold: Hold[Write]) -> None:
    write, goal = hold.row, hold.row.goal
    forge = connections.forge(goal.pull_requests.latest("id").forge)
    if not (write.sent and forge.has_status(write.subject, CONTEXT)):
        with hold.writing():
            hold.mine.update(sent=True)
        is_verified = goal.iterations.filter(artifact__commit=write.subject, reason="verified").exists()
        said = "Its checks passed on this commit." if is_verified else "A person accepted its protected changes."
        forge.set_status(write.subject, CONTEXT, said, wording.address(goal))


SENDERS = {Kind.COMMENT: _comment, Kind.MARK: _mark, Kind.LINK: _link, Kind.STATUS: _status}
