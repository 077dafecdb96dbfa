"""Routes for the state of the workers and for the audit log."""

from datetime import datetime
from typing import Any

from ninja import Query, Router, Schema

from loops.api.access import ADMIN, Items, Page, Request
from loops.models import Change
from loops.reporting import health

router = Router(tags=["installation"])


class WorkerOut(Schema):
    role: str
    state: str
    host: str | None
    seen_at: datetime | None


class ChangeOut(Schema):
    at: datetime
    by: str
    area: str
    subject: str
    text: str


@router.get("/workers", response=Items[WorkerOut])
def list_workers(request: Request, page: Query[Page]) -> Any:
    """Lists the workers. A `state` is `alive`, `silent` or `missing`."""
    shown = health.workers()[page.offset : page.offset + page.limit]
    return {
        "items": [
            {"role": role, "state": state, "host": beat and beat.host, "seen_at": beat and beat.seen_at}
            for role, state, beat, _ in shown
        ]
    }


@router.get("/changes", response=Items[ChangeOut], auth=ADMIN)
def list_changes(request: Request, page: Query[Page]) -> Any:
    """Lists who changed what, newest first."""
    return page.slice(Change.objects.order_by("-id"), ChangeOut.from_orm)
