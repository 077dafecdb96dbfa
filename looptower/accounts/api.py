"""API routes for users, invitations and tokens."""

from datetime import datetime
from typing import Any, Literal

from django.contrib.auth.models import User
from ninja import Path, Query, Router, Schema, Status

from loops.api.access import ADMIN, MAX_INTEGER, Body, Items, Page, Request
from loops.installation import roles
from loops.installation.roles import Role
from looptower.accounts import people, tokens
from looptower.accounts.models import Token
from looptower.accounts.views import link_to

router = Router(tags=["people"])

RoleName = Literal["viewer", "operator", "admin"]


class UserIn(Body):
    role: RoleName | None = None
    active: bool | None = None


class UserOut(Schema):
    name: str
    role: str
    active: bool


class InvitationIn(Body):
    name: str
    role: RoleName = "viewer"


class InvitationOut(Schema):
    url: str


class TokenOut(Schema):
    id: int
    user: str
    role: str
    label: str
    created_at: datetime
    used_at: datetime | None


def present(user: User) -> UserOut:
    return UserOut(name=user.username, role=str(roles.role_of(user)), active=user.is_active)


def present_token(token: Token) -> dict[str, Any]:
    return {name: getattr(token, name) for name in TokenOut.model_fields} | {"user": token.user.username}


@router.get("/users", response=Items[UserOut], auth=ADMIN)
def list_users(request: Request, page: Query[Page]) -> Any:
    """Lists the users, including those whose access was taken away."""
    return page.slice(people.everyone(), present)


@router.put("/users/{name}", response=UserOut, auth=ADMIN)
def put_user(request: Request, name: str, body: UserIn) -> UserOut:
    """Changes a user's role, or whether they have access. A field that is left out stays as it is."""
    role = Role.named(body.role) if body.role else None
    with people.acting_as(request.auth, Role.ADMIN):
        return present(people.change(name, by=request.auth.name, role=role, active=body.active))


@router.post("/users/{name}/password-reset", response={201: InvitationOut}, auth=ADMIN)
def reset_password(request: Request, name: str) -> Any:
    """Returns a link that sets the user's password and logs in as them. It works once, within seven days."""
    with people.acting_as(request.auth, Role.ADMIN):
        path = people.reset_password(name, by=request.auth.name)
    return Status(201, InvitationOut(url=link_to(request, path)))


@router.post("/invitations", response={201: InvitationOut}, auth=ADMIN)
def invite(request: Request, body: InvitationIn) -> Any:
    """Returns a link that makes a new account. It works once, within seven days.

    The reply is 409 if a user already has the name, in any spelling.
    """
    with people.acting_as(request.auth, Role.ADMIN):
        path = people.invite(body.name, Role.named(body.role), by=request.auth.name)
    return Status(201, InvitationOut(url=link_to(request, path)))


@router.get("/tokens", response=Items[TokenOut])
def list_tokens(request: Request, page: Query[Page]) -> Any:
    """Lists the caller's own tokens, or everyone's for an admin, newest first."""
    return page.slice(tokens.visible_to(request.auth), present_token)


@router.delete("/tokens/{id}", response={204: None})
def revoke_token(request: Request, id: int = Path(ge=0, le=MAX_INTEGER)) -> Any:  # type: ignore[type-arg]
    """Revokes one of the caller's own tokens or, for an admin, anyone's.

    The reply is 403 if that token has a higher role than the caller's.
    """
    tokens.revoke(id, request.auth)
    return Status(204, None)
