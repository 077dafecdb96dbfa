"""POST /hooks/LOOP/TRIGGER. A signature stands in for a token here."""

import time

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from loops.errors import Problem, TooLarge, TooMany
from loops.installation import heartbeats
from loops.models import Firing, Heartbeat
from loops.triggers.webhooks import deliveries, payloads

# The reply waits this long to tell the sender the outcome. Senders give up after 5 s or more.
OUTCOME_WAIT_SECONDS = 2.5


@csrf_exempt
@require_POST
def deliver(request: HttpRequest, loop: str, trigger: str) -> HttpResponse:
    try:
        row, spec = deliveries.find(loop, trigger)
        headers = {name.lower(): value for name, value in request.headers.items()}
        firing = _decided(deliveries.receive(row, spec, headers, _body(request)))
    except Problem as problem:
        wait = {"Retry-After": "60"} if isinstance(problem, TooMany) else {}
        return JsonResponse({"detail": str(problem)}, status=problem.status, headers=wait)
    # Whoever can see the sender's log can read this, so the reason's sentence stays here.
    reply = {"outcome": firing.outcome, "code": firing.code, "goal_id": firing.goal_id}
    return JsonResponse(reply, status=200 if spec.webhook == "linear" else 202)


def _body(request: HttpRequest) -> bytes:
    declared = request.headers.get("Content-Length", "")
    is_too_large = declared.isdecimal() and (len(declared) > 12 or int(declared) > payloads.MAX_BYTES)
    if is_too_large:
        raise TooLarge(f"The delivery is larger than the limit of {payloads.MAX_BYTES:,} bytes.")
    return request.read(payloads.MAX_BYTES)


def _decided(firing: Firing) -> Firing:
    if firing.outcome != Firing.Outcome.PENDING or Heartbeat.Role.EXECUTE in heartbeats.missing():
        return firing
    deadline, row = (
        time.monotonic() + OUTCOME_WAIT_SECONDS,
        Firing.objects.filter(pk=firing.pk).only("outcome", "code", "goal"),
    )
    while firing.outcome == Firing.Outcome.PENDING and time.monotonic() < deadline:
        time.sleep(0.03)
        # It is gone if it was counted into an earlier skip.
        firing = row.first() or Firing(outcome=Firing.Outcome.SKIPPED)
    return firing
