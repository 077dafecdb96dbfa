"""Gets a preflight from a host that would run the goal, since only it knows its programs, logins and disk."""

import time

from django.conf import settings
from pydantic import TypeAdapter

from loops import heartbeats
from loops.errors import Refused
from loops.models import Heartbeat, Loop, PreflightRequest
from loops.nudge import EXECUTE, nudge
from loops.preflight.gates import examine
from loops.preflight.report import Report

REPORT = TypeAdapter(Report)
# Seconds that a worker gets, besides the timeouts of the loop's own gates.
PATIENCE = 30.0


def preflight(loop: Loop, base: str = "") -> Report:
    hosts = {beat.host for beat in heartbeats.alive() if beat.role == Heartbeat.Role.EXECUTE}
    if not hosts or settings.HOST in hosts:
        return examine(loop.revision, base)
    request = PreflightRequest.objects.create(revision=loop.revision, base=base)
    try:
        nudge("preflight", queue=EXECUTE)
        deadline = time.monotonic() + PATIENCE + sum(gate.timeout for gate in loop.revision.definition.preflight)
        while request.report is None:
            if time.monotonic() > deadline:
                raise Refused("No execute worker answered the preflight. Look at the workers, and try again.")
            time.sleep(0.05)
            request.refresh_from_db(fields=["report"])
        return REPORT.validate_python(request.report)
    finally:
        request.delete()


def answer_all() -> None:
    """Execute workers also call it by themselves, so that a preflight needs no broker."""
    waiting = PreflightRequest.objects.filter(taken=False)
    while request := waiting.select_related("revision").order_by("id").first():
        if waiting.filter(pk=request.pk).update(taken=True):
            report = REPORT.dump_python(examine(request.revision, request.base), mode="json")
            PreflightRequest.objects.filter(pk=request.pk).update(report=report)
