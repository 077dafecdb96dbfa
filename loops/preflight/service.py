"""Gets a preflight from a host that would run the goal, since only it knows its programs, logins and disk."""

import time
from dataclasses import replace
from datetime import timedelta

from django.conf import settings
from django.db.models.functions import Now
from pydantic import TypeAdapter

from harnesses.models import Harness
from loops.errors import Refused
from loops.installation import heartbeats, secrets
from loops.installation.nudge import EXECUTE, nudge
from loops.models import Heartbeat, Loop, PreflightRequest
from loops.preflight import harness_gates, tracker_gates
from loops.preflight.gates import examine
from loops.preflight.report import PreflightReport

REPORT = TypeAdapter(PreflightReport)
# Seconds that a worker gets, besides the timeouts of the loop's own gates.
WORKER_TIMEOUT_SECONDS = 30.0
# How long a worker's lease on a request lasts unless `keep_holding` renews it.
HOLD = timedelta(seconds=3 * heartbeats.INTERVAL_SECONDS)

# The requests that this process's threads are answering.
_answering: list[int] = []


def preflight(loop: Loop) -> PreflightReport:
    """Returns the whole report, with the trackers' gates. Those take too long to run before every goal."""
    report = before_start(loop, "")
    asked = PreflightReport(list(tracker_gates.check_trackers(loop))).redacted(secrets.redactor())
    return replace(report, gates=report.gates + asked.gates)


def before_start(loop: Loop, base: str) -> PreflightReport:
    """Returns the report that decides whether a goal may start from `base`. It asks no tracker."""
    timeout_seconds = WORKER_TIMEOUT_SECONDS + sum(gate.timeout for gate in loop.revision.definition.preflight)
    return _ask(PreflightRequest(revision=loop.revision, base=base), timeout_seconds)


def test_harness(harness: Harness) -> PreflightReport:
    return _ask(PreflightRequest(harness=harness), 2 * WORKER_TIMEOUT_SECONDS)


def _answer(request: PreflightRequest) -> PreflightReport:
    if request.revision:
        return examine(request.revision, request.base)
    assert request.harness is not None
    return harness_gates.test(request.harness)


def _ask(request: PreflightRequest, timeout_seconds: float) -> PreflightReport:
    """Answers the request in this process, unless only other hosts have execute workers. Then it waits for one."""
    hosts = {beat.host for beat in heartbeats.alive() if beat.role == Heartbeat.Role.EXECUTE}
    if not hosts or settings.HOST in hosts:
        return _answer(request)
    request.expires_at = Now() + timedelta(seconds=2 * timeout_seconds)
    request.save()
    try:
        nudge("preflight", queue=EXECUTE)
        deadline = time.monotonic() + timeout_seconds
        while request.report is None:
            if time.monotonic() > deadline:
                raise Refused("No execute worker answered the preflight. Look at the workers, and try again.")
            time.sleep(0.05)
            request.refresh_from_db(fields=["report"])
        return REPORT.validate_python(request.report)
    finally:
        request.delete()


def answer_all() -> None:
    """Answers every waiting request. Execute workers also call it without a nudge, so a preflight needs no broker."""
    PreflightRequest.objects.filter(expires_at__lt=Now()).delete()
    waiting = PreflightRequest.objects.filter(held_until__lt=Now(), report__isnull=True)
    while request := waiting.select_related("revision").order_by("id").first():
        if waiting.filter(pk=request.pk).update(held_until=Now() + HOLD):
            _answering.append(request.pk)
            try:
                report = REPORT.dump_python(_answer(request), mode="json")
                PreflightRequest.objects.filter(pk=request.pk).update(report=report)
            finally:
                _answering.remove(request.pk)


def keep_holding() -> None:
    """Renews the leases on the requests that this process is answering. Call it with each heartbeat.

    If a worker dies, another runs the preflight again, which is safe because a preflight changes nothing.
    """
    if held := _answering.copy():
        PreflightRequest.objects.filter(pk__in=held).update(held_until=Now() + HOLD)
