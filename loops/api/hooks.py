"""Receives webhooks at POST /hooks/LOOP/TRIGGER. The sender proves itself with a signature, not a token."""

import time

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from loops.errors import TooLarge, TooMany, UserError
from loops.installation import heartbeats
from loops.models import Firing, Heartbeat
from loops.triggers.webhooks import deliveries, payloads

# The reply waits this long to tell the sender the outcome. Senders give up after 5 s or more.
OUTCOME_WAIT_SECONDS = 2.5


@csrf_exempt
@require_POST
def deliver(request: HttpRequest, loop: str, trigger: str) -> HttpResponse:
    """Stores the delivery as a firing of the trigger, and replies with the firing's outcome."""
    try:
        row, spec = deliveries.find(loop, trigger)
        headers = {name.lower(): value for name, value in request.headers.items()}
        firing = _wait_for_outcome(deliveries.receive(row, spec, headers, _read_body(request)))
    except UserError as problem:
        wait = {"Retry-After": "60"} if isinstance(problem, TooMany) else {}
        return JsonResponse({"detail": str(problem)}, status=problem.status, headers=wait)
    # Anyone who can see the sender's log can read the reply, so it has the reason's code and not its text.
    reply = {"outcome": firing.outcome, "code": firing.code, "goal_id": firing.goal_id}
    # Linear expects the status 200.
    return JsonResponse(reply, status=200 if spec.webhook == "linear" else 202)


def _read_body(request: HttpRequest) -> bytes:
    declared = request.headers.get("Content-Length", "")
    is_too_large = declared.isdecimal() and (len(declared) > 12 or int(declared) > payloads.MAX_BYTES)
    if is_too_large:
        raise TooLarge(f"The delivery is larger than the limit of {payloads.MAX_BYTES:,} bytes.")
    return request.read(payloads.MAX_BYTES)


def _wait_for_outcome(firing: Firing) -> Firing:
    """Returns the firing once a worker has decided it.

    The firing is returned still pending if no execute worker is alive, or after OUTCOME_WAIT_SECONDS.
    """
    if firing.outcome != Firing.Outcome.PENDING or Heartbeat.Role.EXECUTE in heartbeats.missing():
        return firing
    deadline = time.monotonic() + OUTCOME_WAIT_SECONDS
    row = Firing.objects.filter(pk=firing.pk).only("outcome", "code", "goal")
    while firing.outcome == Firing.Outcome.PENDING and time.monotonic() < deadline:
        time.sleep(0.03)
        # The row is gone if the worker skipped the firing and added it to the count of an earlier skipped one.
        firing = row.first() or Firing(outcome=Firing.Outcome.SKIPPED)
    return firing
