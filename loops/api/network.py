"""Routes for the hosts that a loop's runs may reach, and for those that a goal was refused."""

from datetime import datetime
from typing import Any, Literal

from ninja import Query, Router, Schema

from loops.administration import loop_hosts, revisions
from loops.api.access import ADMIN, Body, Items, Page, Request
from loops.goals import goal_actions
from loops.reporting import containment

router = Router(tags=["hosts"])


class HostIn(Body):
    host: str


class HostOut(Schema):
    host: str
    status: Literal["learned", "allowed", "pruned"]
    changed_by: str | None
    changed_at: datetime


class RefusedHostOut(Schema):
    host: str
    asked_by: list[str]
    status: containment.HostStatus


@router.get("/loops/{name}/hosts", response=Items[HostOut])
def list_hosts(request: Request, name: str, page: Query[Page]) -> Any:
    """Lists the loop's learned, allowed and pruned hosts. Those that its `network` key names are not among them."""
    return page.slice(revisions.find(name).hosts.all(), HostOut.from_orm)


@router.post("/loops/{name}/hosts", response=HostOut, auth=ADMIN)
def allow_host(request: Request, name: str, body: HostIn) -> Any:
    """Allows a public host, or restores a pruned one. A local port or a private address gets 409."""
    return loop_hosts.allow(revisions.find(name), body.host, by=request.auth.name)


@router.delete("/loops/{name}/hosts/{host}", response=HostOut, auth=ADMIN)
def prune_host(request: Request, name: str, host: str) -> Any:
    """Prunes a learned or allowed host. No later run reaches it, and it is not learned again."""
    return loop_hosts.prune(revisions.find(name), host, by=request.auth.name)


@router.get("/goals/{id}/refused-hosts", response=Items[RefusedHostOut])
def list_refused_hosts(request: Request, id: str, page: Query[Page]) -> Any:
    """Lists the hosts that the goal's runs were refused.

    An admin can allow one whose `status` is `refused` or `pruned`. With `needs_network`, only the loop's `network` key
    can, and `allowed` means that it has been allowed since.
    """
    return {"items": containment.refusals(goal_actions.find(id))[page.offset : page.offset + page.limit]}
