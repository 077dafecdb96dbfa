"""Harnesses, and the secrets that they and loops refer to."""

from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from ninja import Query, Router, Schema

from harnesses.jobs import Capabilities
from harnesses.models import Harness
from loops import changes, fleet, holds, secrets
from loops.api.access import ADMIN, OPERATOR, Body, Items, Page, Request
from loops.api.triggers import ReportOut
from loops.errors import Invalid
from loops.models import Installation, Secret
from loops.preflight import asking
from loops.preflight.report import Report
from loops.text import listed

router = Router(tags=["harnesses and secrets"])


class HarnessIn(Body):
    kind: str
    command: list[str] = []
    model: str | None = None
    url: str | None = None
    secret: str | None = None
    harness_id: str | None = None
    env: dict[str, str] = {}
    secrets: dict[str, str] = {}
    writable: list[str] = []
    capacity: int = Harness._meta.get_field("capacity").default
    billing: str = "metered"


class HarnessOut(Schema):
    name: str
    kind: str
    command: list[str]
    model: str
    url: str
    secret: str
    harness_id: str
    env: dict[str, str]
    secrets: dict[str, str]
    writable: list[str]
    capacity: int
    billing: str
    held_until: datetime | None
    capabilities: Capabilities


class ReleaseOut(Schema):
    name: str
    was_held: bool


class SecretIn(Body):
    value: str


class SecretOut(Schema):
    name: str


@router.get("/harnesses", response=Items[HarnessOut], auth=ADMIN)
def list_harnesses(request: Request, page: Query[Page]) -> Any:
    """For admins, since `env` may hold what others should not read."""
    return page.of(Harness.objects.all(), HarnessOut.from_orm)


@router.get("/harnesses/{name}", response=HarnessOut, auth=ADMIN)
def get_harness(request: Request, name: str) -> Harness:
    """Its settings, what it can do, and when a rate limit's hold ends."""
    return fleet.find(name)


@router.post("/harnesses/{name}/test", response=ReportOut, auth=ADMIN)
def test_harness(request: Request, name: str) -> Report:
    """Whether its program or server answers and is signed in. No model is asked anything."""
    return asking.test_harness(fleet.find(name))


@router.post("/harnesses/{name}/release", response=ReleaseOut, auth=OPERATOR)
def release_harness(request: Request, name: str) -> ReleaseOut:
    """Ends a rate limit's hold, and wakes the goals that wait for it."""
    return ReleaseOut(name=name, was_held=holds.release(fleet.find(name), by=request.auth.name))


@router.put("/harnesses/{name}", response=HarnessOut, auth=ADMIN)
@transaction.atomic
def put_harness(request: Request, name: str, body: HarnessIn) -> Harness:
    """Creates or replaces the harness."""
    Installation.lock()
    harness = Harness.objects.filter(name=name).first() or Harness(name=name)
    given = body.model_dump() | {name: getattr(body, name) or "" for name in ("model", "url", "secret", "harness_id")}
    changed = [field for field, value in given.items() if getattr(harness, field) != value]
    for field, value in given.items():
        setattr(harness, field, value)
    try:
        harness.full_clean()
    except ValidationError as error:
        raise Invalid("\n".join(f"{field}: {' '.join(found)}" for field, found in error.message_dict.items())) from None
    if changed:
        text = f"Changed {listed(changed, 12)}." if harness.pk else "Added it."
        changes.record(request.auth.name, changes.Area.HARNESS, name, text)
    harness.save()
    return harness


@router.get("/secrets", response=Items[SecretOut], auth=ADMIN)
def list_secrets(request: Request, page: Query[Page]) -> Any:
    """Names only. A value is never readable again."""
    return page.of(Secret.objects.all(), SecretOut.from_orm)


@router.put("/secrets/{name}", response=SecretOut, auth=ADMIN)
def put_secret(request: Request, name: str, body: SecretIn) -> SecretOut:
    """Stores the value encrypted. It is never readable again."""
    secrets.store(name, body.value, by=request.auth.name)
    return SecretOut(name=name)
