"""Creates the first admin through a one-time link that only the terminal shows. There is no default password."""

import secrets

from django.contrib.auth import login
from django.contrib.auth.forms import BaseUserCreationForm
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from loops.errors import NotFound, UserError
from loops.installation import audit_log
from loops.installation.roles import Role
from loops.models import Installation
from looptower.accounts import people
from looptower.accounts.models import FirstAdminLink
from looptower.accounts.views import BACKEND
from receipts.canonical import digest


@transaction.atomic
def link_path() -> str | None:
    """Makes a new link, which replaces any earlier one, and returns its path. Returns None once an admin can log in."""
    FirstAdminLink.objects.all().delete()
    if _admin_exists():
        return None
    token = secrets.token_urlsafe(24)
    FirstAdminLink.objects.create(digest=digest(token))
    return reverse("welcome", args=[token])


@never_cache
@require_http_methods(["GET", "POST"])
def welcome(request: HttpRequest, token: str) -> HttpResponse:
    """The page behind the link, which asks for the first admin's name and password."""
    if not _is_open(token):
        return render(request, "accounts/welcome.html", {"form": None}, status=404)
    # `token create` may have made this user already, with no password.
    unclaimed = User.objects.filter(password__startswith=UNUSABLE_PASSWORD_PREFIX)
    existing = unclaimed.filter(username=request.POST.get("username", "").replace("\0", "")).first()
    form = BaseUserCreationForm[User](request.POST or None, instance=existing)
    if form.is_valid():
        try:
            admin = _make_admin(token, form.save(commit=False))
        except UserError as problem:
            form.add_error(None, str(problem))
        else:
            login(request, admin, backend=BACKEND)
            return redirect("inbox")
    return render(request, "accounts/welcome.html", {"form": form})


@transaction.atomic
def _make_admin(token: str, wanted: User) -> User:
    """Creates or promotes the admin, and deletes the link. `wanted` is the form's user, which is not saved yet."""
    Installation.lock()
    if not _is_open(token):
        raise NotFound("This link was used a moment ago.")
    FirstAdminLink.objects.all().delete()
    name = wanted.username
    if wanted.pk:
        admin = people.change(name, role=Role.ADMIN, active=True, by=name)
    else:
        admin = people.add(name, Role.ADMIN, by=name)
    admin.password = wanted.password
    people.save_password(admin)
    audit_log.record(name, audit_log.Area.USER, name, "Became the first admin.")
    return admin


def _is_open(token: str) -> bool:
    return FirstAdminLink.objects.filter(digest=digest(token)).exists() and not _admin_exists()


def _admin_exists() -> bool:
    return any(people.can_log_in(admin) for admin in people.admins())
