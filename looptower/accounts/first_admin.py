"""There is no default password: the first admin is created through a link that only the terminal shows."""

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

from loops import changes, roles
from looptower.accounts.models import FirstAdminLink
from receipts.canonical import digest


@transaction.atomic
def link_path() -> str | None:
    """A new link, which replaces any earlier one. None once an admin can log in."""
    FirstAdminLink.objects.all().delete()
    if _admin_exists():
        return None
    token = secrets.token_urlsafe(24)
    FirstAdminLink.objects.create(digest=digest(token))
    return reverse("welcome", args=[token])


@never_cache
@require_http_methods(["GET", "POST"])
def welcome(request: HttpRequest, token: str) -> HttpResponse:
    link = FirstAdminLink.objects.filter(digest=digest(token))
    with transaction.atomic():
        if not link.select_for_update() or _admin_exists():
            return render(request, "accounts/welcome.html", {"form": None}, status=404)
        # `token create` may have made this user already, with no password.
        unclaimed = User.objects.filter(password__startswith=UNUSABLE_PASSWORD_PREFIX)
        user = unclaimed.filter(username=request.POST.get("username", "").replace("\0", "")).first()
        form = BaseUserCreationForm[User](request.POST or None, instance=user)
        if not form.is_valid():
            return render(request, "accounts/welcome.html", {"form": form})
        admin = form.save()
        roles.give(admin, roles.Role.ADMIN)
        link.delete()
        changes.record(admin.username, changes.Area.USER, admin.username, "Became the first admin.")
    login(request, admin, backend="django.contrib.auth.backends.ModelBackend")
    return redirect("inbox")


def _admin_exists() -> bool:
    admins = User.objects.filter(is_superuser=True, is_active=True)
    return admins.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX, identities=None).exists()
