"""The inbox, and answering one of its items."""

import math
import re
from typing import Any, NamedTuple

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django_htmx.http import HttpResponseClientRefresh

from loops import budgets, inbox, proposals, publish, stages, states
from loops.definitions.durations import format_duration
from loops.errors import Invalid, Problem
from loops.models import Escalation, Goal, Loop
from loops.rails.tools import blocked_call
from loops.roles import Role
from loops.views import away, evidence, firings, plots, situations, spend, timeline
from loops.views.access import Request, action, number, page, text
from receipts.models import Receipt

Action = Escalation.Action

MOST_ITEMS = 200
REDO = {
    "publish": ("Publish again", "Tries the same approved commit again, rails included. No agent runs."),
    "collect": ("Store the work again", "Takes up what the agent left in its checkout. No agent runs."),
    "review": ("Review again", "Asks the reviewer about the same commit. No other agent runs."),
    "merged": ("Run the checks", "Checks the work on its new base. No agent runs."),
    "conclude": ("Conclude the work", "Runs the procedure's last stage, and then the checks. No agent runs."),
    "verify": ("Run the checks again", "Checks the same commit again. No agent runs."),
}
# By the item's kind.
GO_ON = {
    "error": ("Try again", "Mend the cause first, or it will fail again."),
    "blocked": ("Continue with a note", "The agent goes on, and reads your note."),
    "uncertain": ("Run another iteration", "A new run goes on from the last stored work, on any host."),
    "budget": ("Run another iteration", "The agent goes on from its last work."),
    "stop": ("Run another iteration", "The agent goes on from its last work."),
}
APPROVE = {
    "branch": ("Approve and push", "Pushes exactly this commit to"),
    "push": ("Approve and push", "Puts exactly this commit directly on"),
    "pull_request": ("Approve and open a pull request", "Pushes exactly this commit to"),
    "comment": ("Approve and comment", "Posts the evidence and the work on the item. Nothing is pushed."),
    "notice": ("Approve and send", "Sends exactly this report to whomever the loop's `notify` names."),
    "none": ("Approve", "Completes the goal. Nothing is published."),
}
DONE = {"approve": "Approved", "send_back": "Sent back", "continue": "Continued", "stop": "Stopped"}
LIMIT_FIELDS = ("iterations", "time", "tokens", "cost")


class Button(NamedTuple):
    action: str
    label: str
    effect: str
    branch: str = ""


class LimitField(NamedTuple):
    name: str
    used: str
    value: str


@page
def index(request: Request) -> HttpResponse:
    items = inbox.open_items()
    context = {
        "items": items[:MOST_ITEMS],
        "left_out": max(0, items.count() - MOST_ITEMS),
        "newest": items.order_by("-id").values_list("id", flat=True).first() or 0,
        "away": away.summary(request.caller.name),
        "has_loops": Loop.objects.exists(),
        "under_way": Goal.objects.filter(state__in=[*Goal.CLAIMABLE, Goal.State.RUNNING]).count(),
    }
    return render(request, "inbox/index.html", context)


@page
def news(request: Request) -> HttpResponse:
    """Announces new items, so that no row moves under the pointer. An empty inbox has none to move."""
    newest = number(request.GET, "after")
    if not (count := inbox.open_items().filter(id__gt=newest).count()):
        return HttpResponse(status=204)
    return render(request, "inbox/news.html", {"count": count}) if newest else HttpResponseClientRefresh()


@page
def show(request: Request, pk: int) -> HttpResponse:
    return _present(request, _find(pk))


@action
def answer(request: Request, pk: int) -> HttpResponse:
    item, chosen = _find(pk), request.POST.get("action", "")
    following = _neighbours(item)[1]
    allows_call = chosen == Action.APPROVE and blocked_call(item)
    runs_again = allows_call or chosen in (Action.CONTINUE, Action.SEND_BACK)
    try:
        if chosen == Action.SEND_BACK and not item.closed_at and not _note(request).strip():
            raise Invalid("Write a note first, so that the agent knows what to change.")
        inbox.answer(
            pk,
            chosen,
            version=number(request.POST, "version"),
            by=request.caller.name,
            note=_note(request),
            limits={name: request.POST.get(name) for name in LIMIT_FIELDS} if runs_again else None,
            drop=_unticked(request) if chosen in (Action.APPROVE, Action.SEND_BACK) else (),
        )
    except Problem as problem:
        return _present(request, _find(pk), problem)
    messages.success(request, f"{'Allowed once' if allows_call else DONE[chosen]}: {item.goal.title}")
    following = following or inbox.open_items().values_list("id", flat=True).first()
    return redirect("item", following) if following else redirect("inbox")


def _note(request: Request) -> str:
    """With the notes on lines in it, so that a refused answer comes back with all that was typed."""
    fields = (request.POST.getlist(name) for name in ("line_path", "line_number", "line_text"))
    line_notes = (
        inbox.LineNote(path, int(found[2]), typed.replace("\r\n", "\n"), removed=bool(found[1]))
        for path, line, typed in zip(*fields, strict=False)
        if (found := re.fullmatch("(-?)([0-9]{1,9})", line))
    )
    return inbox.with_line_notes(text(request.POST, "note"), line_notes)


def _proposals(request: Request, item: Escalation) -> list[Any]:
    """Each with its `precedent` and whether it `is_ticked`. One that was dropped before starts out unticked."""
    found: list[Any] = list(item.iteration.origin.proposals.select_related("goal")) if item.iteration else []
    for each in found:
        each.precedent = proposals.precedent(each) if each.outcome == each.Outcome.PROPOSED else None
        was_dropped = each.precedent and not each.precedent.goal_id
        each.is_ticked = each.pk not in _unticked(request) if "proposal" in request.POST else not was_dropped
    return found


def _unticked(request: Request) -> set[int]:
    """A browser does not send a box that is not ticked, so the form also names every proposal."""
    ids = set(request.POST.getlist("proposal")) - set(request.POST.getlist("start"))
    return {int(each) for each in ids if re.fullmatch("[0-9]{1,9}", each)}


def _find(pk: int) -> Escalation:
    return get_object_or_404(Escalation.objects.select_related("goal__loop__latest", "iteration__artifact"), pk=pk)


def _present(request: Request, item: Escalation, problem: Problem | None = None) -> HttpResponse:
    budget = budgets.of(item.goal)
    previous, following = _neighbours(item)
    history = [entry for entry in timeline.of(item.goal).entries if entry.at <= item.opened_at]
    context = {
        "item": item,
        "goal": item.goal,
        "budget": budget,
        "spend": spend.of(iteration__goal=item.goal),
        "origin": firings.origin(goal=item.goal),
        "blocked_call": blocked_call(item),
        "lost": situations.lost_run(item),
        "waiting_behind": situations.waiting_behind(item) if item.holds_id and not item.closed_at else None,
        "evidence": item.iteration and evidence.of(item.iteration),
        "standing": stages.standing_of(item.iteration),
        "proposals": _proposals(request, item),
        "earlier": [entry for entry in history if entry.kind != "revision" and entry.subject != item.iteration],
        "previous": previous,
        "following": following,
        "problem": problem,
        "note": _note(request),
    }
    if item.closed_at:
        receipt = Receipt.objects.filter(kind="answer", subject=str(item.pk)).first()
        context |= {"closed": inbox.how_it_closed(item), "answer": receipt}
    else:
        context |= {
            "buttons": _buttons(item),
            "may_drop": request.caller.role >= Role.OPERATOR and inbox.accepts_the_work(item),
            "limits": _limit_fields(request, item, budget),
            "edit": situations.edit_offered(item),
            "still_failing": situations.still_failing(item.iteration),
            "takes_notes": request.caller.role >= Role.OPERATOR,
            "plots": plots.of(item.goal) if item.kind in (Escalation.Kind.BUDGET, Escalation.Kind.STOP) else None,
            "only_review": inbox.step_to_redo(item) == "review",
        }
    return render(request, "inbox/item.html", context, status=problem.status if problem else 200)


def _neighbours(item: Escalation) -> tuple[int | None, int | None]:
    queue = [None, *inbox.open_items().values_list("id", flat=True), None]
    if item.pk not in queue:
        return None, queue[1]
    place = queue.index(item.pk)
    return queue[place - 1], queue[place + 1]


def _buttons(item: Escalation) -> list[Button]:
    """The first is the primary one, which overruling a protected path or a rail should not be."""
    offered = inbox.actions(item)
    if item.kind == Escalation.Kind.BLOCKED:
        offered = sorted(offered, key=lambda each: each != Action.CONTINUE)
    return [_button(item, each) for each in offered]


def _button(item: Escalation, offered: Escalation.Action) -> Button:
    match offered:
        case Action.APPROVE if item.reason == "protected_paths":
            button = _approve_button(item)
            accepts = "Accepts the protected changes as right, though the checks fail without them."
            return button._replace(effect=f"{accepts} {button.effect}")
        case Action.APPROVE if item.reason == "unlisted_tests":
            button = _approve_button(item)
            return button._replace(effect=f"Accepts the work without the base's list of tests. {button.effect}")
        case Action.APPROVE if blocked_call(item):
            return Button(offered, "Allow this call once", "The agent runs again, and may make exactly this call.")
        case Action.APPROVE:
            return _approve_button(item)
        case Action.SEND_BACK:
            return Button(offered, "Send back with a note", "The agent goes on from this work.")
        case Action.CONTINUE if item.reason == states.OUTSIDE_EDIT:
            return Button(offered, "Take the edit", "Revises the goal to the new text. Its work is kept.")
        case Action.CONTINUE if step := inbox.step_to_redo(item):
            return Button(offered, *REDO[step])
        case Action.CONTINUE:
            return Button(offered, *GO_ON[item.kind])
        case _:
            label = "Leave it stopped" if item.kind == Escalation.Kind.STOP else "Stop goal"
            return Button(offered, label, "Nothing is published. The work is kept.")


def _approve_button(item: Escalation) -> Button:
    assert item.iteration is not None
    mode = publish.mode_for(item.iteration)
    try:
        branch = publish.destination(item.iteration)
    except Problem as problem:
        return Button(Action.APPROVE, "Approve and push", f"Mend the loop's branch first: {problem}")
    if mode == "pull_request" and (pull := item.goal.open_pull_request):
        return Button(Action.APPROVE, f"Approve and update {pull}", "Pushes exactly this commit to", branch)
    return Button(Action.APPROVE, *APPROVE[mode], branch)


def _limit_fields(request: Request, item: Escalation, budget: budgets.Budget) -> list[LimitField]:
    """One for each limit that is used up. It suggests the loop's allowance once more, on top of what was used."""
    allowance = item.goal.loop.revision.definition.limits
    suggested = {
        "iterations": str(budget.iterations_used + allowance.iterations),
        "time": format_duration(60 * math.ceil((budget.seconds_used + allowance.time) / 60)),
        "tokens": f"{1000 * math.ceil((budget.tokens.known + allowance.tokens) / 1000):,}",
        "cost": f"{math.ceil((budget.cost.known + budgets.micro(allowance.cost)) / 10_000) / 100:.2f}",
    }
    return [LimitField(name, used, request.POST.get(name, suggested[name])) for name, used in inbox.gaps(item).items()]
