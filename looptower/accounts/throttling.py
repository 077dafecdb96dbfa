"""Names that django-axes has locked after too many wrong passwords."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone

from loops.installation import audit_log
from loops.models import Installation


@dataclass(frozen=True)
class Lock:
    """A locked name, with the failed logins that locked it. `is_user` is false if no user has the name."""

    name: str
    is_user: bool
    failures: int
    addresses: list[str]
    last_failure_at: datetime
    ends_at: datetime


def name_tried(request: HttpRequest, credentials: Mapping[str, str] | None) -> str:
    """The name that failed logins are counted under, cut to fit its column."""
    return ((credentials or {}).get("username") or request.POST.get("username") or "").replace("\0", "").strip()[:150]


def locks() -> list[Lock]:
    """The names that cannot log in with a password now. Users come first, then the latest failures."""
    recent = AccessAttempt.objects.filter(attempt_time__gte=timezone.now() - settings.AXES_COOLOFF_TIME)
    attempts_by_name = defaultdict(list)
    for attempt in recent.defer("get_data", "post_data").order_by("-attempt_time"):
        attempts_by_name[attempt.username or ""].append(attempt)
    users = set(User.objects.filter(username__in=recent.values("username")).values_list("username", flat=True))
    found = [
        Lock(
            name=name,
            is_user=name in users,
            failures=sum(attempt.failures_since_start for attempt in attempts),
            addresses=sorted({attempt.ip_address for attempt in attempts if attempt.ip_address}),
            last_failure_at=attempts[0].attempt_time,
            ends_at=ends_at,
        )
        for name, attempts in attempts_by_name.items()
        if (ends_at := _end_of_lock(attempts))
    ]
    return sorted(found, key=lambda lock: not lock.is_user)


def _end_of_lock(newest_first: list[AccessAttempt]) -> datetime | None:
    """When enough failures will have expired for the name to be free. None if it is free already.

    Axes keeps one row for each address and browser, and each row expires by itself.
    """
    failures = 0
    for attempt in newest_first:
        failures += attempt.failures_since_start
        if failures >= settings.AXES_FAILURE_LIMIT:
            expiry: datetime = attempt.attempt_time + settings.AXES_COOLOFF_TIME
            return expiry
    return None


@transaction.atomic
def unlock(name: str, *, by: str) -> bool:
    """Forgets the failures of a locked name. Returns whether it was locked."""
    Installation.lock()
    if all(lock.name != name for lock in locks()):
        return False
    # Axes' own `reset` would take an empty name to mean every name.
    AccessAttempt.objects.filter(username=name).delete()
    audit_log.record(by, audit_log.Area.USER, name, "Unlocked the login.")
    return True
