"""How the pages word and draw states, times, sizes and long text."""

import json
import re
from datetime import datetime
from typing import Any

from django import template
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from loops import budgets, endings, inbox, lessons, pauses
from loops.definitions.durations import format_duration
from loops.models import Artifact, Delta, Escalation, Goal, Iteration
from loops.roles import Caller, Role
from loops.text import clip, plural
from loops.views import live

register = template.Library()

# Each state has a word, a shape and a colour, so that none depends on colour alone.
LOOKS = {
    # Goals.
    "queued": ("Queued", "dashed", "quiet"),
    "running": ("Running", "turning", "busy"),
    "waiting": ("Waiting", "clock", "quiet"),
    "stopping": ("Stopping", "turning", "warn"),
    "awaiting_approval": ("Awaiting approval", "eye", "ask"),
    "escalated": ("Escalated", "alert", "warn"),
    "completed": ("Completed", "check", "good"),
    "stopped": ("Stopped", "stop", "quiet"),
    # Inbox items, and answers to them.
    "item approval": ("Approval", "eye", "ask"),
    "item budget": ("Budget", "clock", "warn"),
    "item blocked": ("Blocked", "alert", "warn"),
    "item uncertain": ("Uncertain", "alert", "bad"),
    "item error": ("Error", "cross", "bad"),
    "item machine_fault": ("Machine fault", "bolt", "bad"),
    "item unsteady_checks": ("Unsteady checks", "again", "warn"),
    "item stop": ("Stop decision", "stop", "bad"),
    "answer approve": ("Approved", "check", "good"),
    "answer send_back": ("Sent back", "again", "warn"),
    "answer continue": ("Continued", "again", "busy"),
    "answer stop": ("Stopped", "stop", "quiet"),
    "answer rejected": ("Rejected", "cross", "bad"),
    "unaided": ("Unaided", "bolt", "ask"),
    # Why a goal waits.
    "wait paused": ("Paused", "pause", "warn"),
    "wait readiness": ("At readiness", "level", "warn"),
    "wait budget": ("Held by a budget", "clock", "warn"),
    "wait harness_held": ("Harness held", "clock", "warn"),
    "wait disk_full": ("Disk full", "alert", "bad"),
    "wait machine_fault": ("Machine fault", "bolt", "warn"),
    "wait reconcile": ("Host is silent", "alert", "warn"),
    # Triggers, preflight and autonomy.
    "firing pending": ("Pending", "clock", "busy"),
    "firing started": ("Started", "check", "good"),
    "firing duplicate": ("Duplicate", "level", "quiet"),
    "firing skipped": ("Skipped", "skip", "quiet"),
    "queue ready": ("Ready", "dashed", "busy"),
    "queue taken": ("Has a goal", "target", "ask"),
    "queue worked": ("Worked on", "check", "good"),
    "queue blocked": ("Blocked", "stop", "warn"),
    "queue outside_edit": ("Needs a person", "person", "warn"),
    "queue label": ("Lacks a label", "skip", "quiet"),
    "queue state": ("In another state", "skip", "quiet"),
    "queue project": ("Elsewhere", "skip", "quiet"),
    "poll failed": ("Poll failed", "alert", "warn"),
    "pull open": ("Open", "branch", "busy"),
    "pull merged": ("Merged", "check", "good"),
    "pull closed": ("Closed", "cross", "quiet"),
    "secret stored": ("The secret is stored", "check", "good"),
    "secret unset": ("The secret is not stored", "alert", "warn"),
    "preflight ready": ("Ready", "check", "good"),
    "preflight not_ready": ("Not ready", "cross", "bad"),
    "warning": ("Warning", "alert", "warn"),
    "level readiness": ("Readiness", "shield", "quiet"),
    "level manual": ("Manual", "person", "quiet"),
    "level scheduled": ("Scheduled", "clock", "busy"),
    "level autonomous": ("Autonomous", "bolt", "ask"),
    "record supports": ("Earned", "check", "good"),
    "record short": ("Not yet", "dashed", "quiet"),
    "change up": ("Promoted", "up", "good"),
    "change down": ("Demoted", "down", "warn"),
    # Budgets and harnesses.
    "budget used_up": ("Used up", "stop", "bad"),
    "budget reserved": ("The rest is reserved", "clock", "warn"),
    "budget near": ("Near a limit", "alert", "warn"),
    "budget within": ("Within limits", "check", "good"),
    "budget unlimited": ("No limit set", "dashed", "quiet"),
    "harness held": ("Held", "clock", "warn"),
    "harness refused": ("Credentials refused", "cross", "bad"),
    "harness ready": ("Has room", "level", "quiet"),
    "harness full": ("Full", "clock", "busy"),
    "worker alive": ("Alive", "check", "good"),
    "worker silent": ("Silent", "alert", "warn"),
    "worker missing": ("Not running", "cross", "bad"),
    "ability yes": ("Yes", "check", "good"),
    "ability no": ("No", "dashed", "quiet"),
    # Rails and rules.
    "rail allowed": ("Allowed", "check", "good"),
    "rail annotated": ("Annotated", "eye", "ask"),
    "rail blocked": ("Blocked", "stop", "bad"),
    "rail allowed_once": ("Allowed once", "person", "ask"),
    "block repair": ("Refused", "stop", "warn"),
    "block escalate": ("Asked a person", "person", "ask"),
    "rule enforced": ("Enforced", "shield", "good"),
    "rule wish": ("A wish", "dashed", "warn"),
    "rule stray": ("Not stated", "alert", "warn"),
    # A procedure's stages, and helper goals.
    "stage done": ("Done", "check", "good"),
    "stage current": ("Current", "target", "busy"),
    "stage waiting": ("To do", "dashed", "quiet"),
    "proposal proposed": ("Proposed", "dashed", "ask"),
    "proposal accepted": ("Starting", "turning", "busy"),
    "proposal refused": ("Refused", "cross", "warn"),
    "proposal dropped": ("Dropped", "person", "quiet"),
    "proposal duplicate": ("Duplicate", "level", "quiet"),
    "proposal skipped": ("Not started", "alert", "warn"),
    # Decisions.
    "complete": ("Complete", "check", "good"),
    "continue": ("Continue", "again", "warn"),
    "retry": ("Retry", "clock", "quiet"),
    "escalate": ("Escalate", "alert", "warn"),
    "stop": ("Stop", "stop", "bad"),
    "answer": ("Answer", "person", "quiet"),
    "autonomy": ("Autonomy", "bolt", "quiet"),
    # Checks.
    "passed": ("Passed", "check", "good"),
    "failed": ("Failed", "cross", "bad"),
    "flaky": ("Flaky", "again", "warn"),
    "unsteady": ("Unsteady", "again", "warn"),
    "error": ("Could not run", "alert", "warn"),
    "not_run": ("Not run", "dashed", "quiet"),
    # What a verdict rests on.
    "evidence fixed": ("Fixed", "check", "good"),
    "evidence reviewed": ("Reviewed", "eye", "ask"),
    "evidence no_regression": ("No regression", "level", "warn"),
    "evidence unverified": ("Not verified", "dashed", "quiet"),
    "sandbox bubblewrap": ("Bubblewrap", "shield", "good"),
    "sandbox none": ("None", "alert", "warn"),
    "sandbox refused": ("Required, but unavailable", "cross", "bad"),
    "integrity intact": ("Intact", "check", "good"),
    "integrity gone": ("Gone", "dashed", "quiet"),
    "integrity broken": ("Broken", "cross", "bad"),
}


@register.simple_tag
def icon(name: str) -> str:
    return format_html('<svg class="icon icon-{0}" aria-hidden="true"><use href="#i-{0}"/></svg>', name)


@register.simple_tag
def state(value: str, of: str = "", label: str = "", brief: bool = False) -> str:
    """A state's icon and word. Where it is `brief` or has another `label`, screen readers still get the word."""
    word, shape, tone = LOOKS.get(f"{of} {value}".strip(), (value, "dashed", "quiet"))
    text = format_html('{}<span class="unseen"> {}</span>', label, word) if brief or label else word
    return format_html('<span class="state {}" title="{}">{}{}</span>', tone, word, icon(shape), text)


@register.simple_tag
def goal_state(goal: Goal) -> str:
    """Its state, or the reason for it where that says more."""
    if goal.state in (Goal.State.WAITING, Goal.State.RUNNING) and f"wait {goal.reason}" in LOOKS:
        return state(goal.reason, of="wait")
    return state("stopping" if goal.reason == "stopping" else goal.state)


@register.simple_tag
def item_state(item: Escalation) -> str:
    """Its kind, or its reason where that tells an ending apart from a failure of the work."""
    is_apart = item.reason in (endings.MACHINE_FAULT, endings.UNSTEADY_CHECKS)
    return state(item.reason if is_apart else item.kind, of="item")


@register.simple_tag
def status_region(caller: Caller) -> live.Region:
    return live.status(reverse("status"), caller)


@register.simple_tag
def inbox_count() -> int:
    return inbox.open_items().count()


@register.simple_tag(takes_context=True)
def section(context: template.RequestContext) -> str:
    """The sidebar's entry for this page."""
    first = context.request.path_info.split("/")[1] or "inbox"
    return {"firings": "loops", "stop": "loops", "new-loop": "loops", "week": "away"}.get(first, first)


@register.simple_tag(takes_context=True)
def entry(context: template.RequestContext, route: str, label: str, shape: str) -> str:
    current = format_html(' aria-current="{}"', "page") if section(context) == route else ""
    return format_html('<a href="{}"{}>{}{}</a>', reverse(route), current, icon(shape), label)


@register.filter
def may(caller: Caller, role: str) -> bool:
    return caller.role >= Role[role.upper()]


@register.filter
def ago(moment: datetime) -> str:
    minutes = int((timezone.now() - moment).total_seconds() // 60)
    units = [(minutes // 1440, "d"), (minutes // 60, "h"), (minutes, "m")]
    words = next((f"{amount}{unit} ago" for amount, unit in units if amount > 0), "just now")
    return format_html('<time datetime="{}" title="{} UTC">{}</time>', moment.isoformat(), f"{moment:%F %T}", words)


@register.filter
def duration(seconds: float) -> str:
    """Rounded to what matters at its size."""
    return format_duration(
        round(seconds, 1) if seconds < 10 else round(seconds) if seconds < 3600 else seconds // 60 * 60
    )


@register.filter
def money(dollars: str | None) -> str:
    if dollars is None:
        return "unknown"
    return "< $0.01" if 0 < float(dollars) < 0.01 else f"${float(dollars):,.2f}"


@register.filter
def change_size(artifact: Artifact | Delta) -> str:
    if not artifact.files:
        return "a report" if isinstance(artifact, Artifact) and artifact.report_digest else "no change"
    added, removed = (f"{sum(file[key] for file in artifact.files):,}" for key in ("added", "removed"))
    markup = '<span class="size">{} <ins>+{}</ins> <del>&minus;{}</del></span>'
    return format_html(markup, plural(len(artifact.files), "file"), added, removed)


@register.filter
def failing_tests(check: dict[str, Any]) -> list[dict[str, str]]:
    return lessons.failing_tests(check)


@register.filter
def step_label(step: str) -> str:
    return str(Iteration.Step(step).label)


@register.filter
def flag_label(flag: str) -> str:
    return flag.replace("_", " ")


@register.filter
def head(text: str, length: int) -> str:
    left_out = len(text) - length
    return f"{text[:length]}… [{left_out:,} more characters are not shown]" if left_out > 0 else text


@register.filter
def tail(text: str, length: int) -> str:
    """The end of a command's output, where its summary is."""
    left_out = len(text) - length
    return f"[{left_out:,} earlier characters are not shown] …{text[-length:]}" if left_out > 0 else text


@register.filter
def with_code(sentence: str) -> str:
    """Shows spans in backticks as code, and escapes everything."""
    parts = [*re.split(r"`([^`\n]+)`", str(sentence)), ""]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return format_html_join("", "{}{}", ((text, code and format_html("<code>{}</code>", code)) for text, code in pairs))


@register.filter
def last_line(text: str | None) -> str:
    return (text or "").rstrip().rpartition("\n")[2]


@register.filter
def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


register.simple_tag(pauses.stopped_by)
register.filter("dollars", budgets.dollars)
register.filter("clip", clip)
