"""Harnesses, and the secrets that they and loops refer to."""

from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from ninja import Query, Router, Schema

from harnesses.models import Harness
from loops import changes, secrets
from loops.api.access import ADMIN, Body, Items, Page, Request
from loops.errors import Invalid, NotFound
from loops.models import Installation, Secret
from loops.text import listed

router = Router(tags=["harnesses and secrets"])


class HarnessIn(Body):
    kind: str
    command: list[str] = []
    model: str | None = None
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
    env: dict[str, str]
    secrets: dict[str, str]
    writable: list[str]
    capacity: int
    billing: str
    held_until: datetime | None


class SecretIn(Body):
    value: str


class SecretOut(Schema):
    name: str


@router.get("/harnesses", response=Items[HarnessOut], auth=ADMIN)
def list_harnesses(request: Request, page: Query[Page]) -> Any:
    return page.of(Harness.objects.all(), HarnessOut.from_orm)


@router.get("/harnesses/{name}", response=HarnessOut, auth=ADMIN)
def get_harness(request: Request, name: str) -> Harness:
    harness = Harness.objects.filter(name=name).first()
    if harness is None:
        raise NotFound(f"There is no harness {name!r}.")
    return harness


@router.put("/harnesses/{name}", response=HarnessOut, auth=ADMIN)
@transaction.atomic
def put_harness(request: Request, name: str, body: HarnessIn) -> Harness:
    """Creates or replaces the harness."""
    Installation.lock()
    harness = Harness.objects.filter(name=name).first() or Harness(name=name)
    given = body.model_dump() | {"model": body.model or ""}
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
    secrets.store(name, body.value, by=request.auth.name)
    return SecretOut(name=name)
