"""The pages for people: the admin's list, one's own account, and taking an invitation."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from loops import changes, roles
from loops.errors import Invalid, Problem
from loops.roles import Role
from loops.text import clip
from loops.views.access import Request, admin_page, number, own_page
from looptower.accounts import people, throttling, tokens
from receipts.canonical import digest

BACKEND = "django.contrib.auth.backends.ModelBackend"
PAGE_SIZE = 50


class Login(LoginView):
    template_name = "accounts/login.html"

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        return super().get_context_data(**given) | {"provider": settings.OIDC_NAME}


def link_to(request: HttpRequest, path: str) -> str:
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


@admin_page
def index(request: Request) -> HttpResponse:
    context: dict[str, Any] = {}
    if request.method == "POST":
        try:
            if not (context := _manage(request)):
                is_still_admin = people.everyone().filter(username=request.caller.name, is_superuser=True).exists()
                return redirect("people" if is_still_admin else "inbox")
        except Problem as problem:
            context = {"problem": problem}
    context |= {
        "people": [(user, str(roles.role_of(user))) for user in people.everyone()],
        "invitations": people.invitations(),
        "tokens": tokens.within_reach(request.caller),
        "roles": [*map(str, Role)],
    }
    return render(request, "accounts/people.html", context, status=getattr(context.get("problem"), "status", 200))


def _manage(request: Request) -> dict[str, Any]:
    """Returns what must be shown once, if anything."""
    name, by = request.POST.get("username", "").replace("\0", ""), request.caller.name
    match request.POST.get("do"):
        case "invite":
            path = people.invite(name, Role.named(request.POST.get("role", "")), by=by)
            return {"link": link_to(request, path), "invited": name}
        case "withdraw":
            people.withdraw(name, by=by)
        case "role":
            people.change(name, role=Role.named(request.POST.get("role", "")), by=by)
        case "deactivate" | "activate" as verb:
            people.change(name, active=verb == "activate", by=by)
        case "revoke":
            tokens.revoke(number(request.POST, "token"), request.caller)
        case _:
            raise Invalid("The form did not say what to do.")
    messages.success(request, "Saved.")
    return {}


@admin_page
def locked_logins(request: Request) -> HttpResponse:
    if request.method == "POST":
        name = request.POST.get("username", "").replace("\0", "")
        was_locked = throttling.unlock(name, by=request.caller.name)
        messages.success(request, f"Unlocked {clip(name, 60)}." if was_locked else "That name is no longer locked.")
        return redirect("locked-logins")
    shown = Paginator(throttling.locks(), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "accounts/locked_logins.html", {"page": shown})


@own_page
def account(request: Request) -> HttpResponse:
    assert isinstance(request.user, User)
    caller, verb = request.caller, request.POST.get("do")
    form = PasswordChangeForm(request.user, request.POST if verb == "password" else None)
    form.fields["old_password"].widget.attrs.pop("autofocus")
    context: dict[str, Any] = {"form": form, "roles": [str(role) for role in Role if role <= caller.role]}
    if verb == "token":
        caller.require(role := Role.named(request.POST.get("role", "")))
        context["token"] = tokens.create(caller.name, role, by=caller.name, label=request.POST.get("label", ""))
    elif verb == "revoke":
        tokens.revoke(number(request.POST, "token"), caller)
        messages.success(request, "Revoked the token.")
        return redirect("account")
    elif form.is_valid():
        update_session_auth_hash(request, form.save())
        changes.record(caller.name, changes.Area.USER, caller.name, "Changed the password.")
        messages.success(request, "Changed your password, and logged you out everywhere else.")
        return redirect("account")
    context["tokens"] = tokens.within_reach(caller).filter(user=request.user)
    return render(request, "accounts/account.html", context, status=422 if form.errors else 200)


@never_cache
@require_http_methods(["GET", "POST"])
def join(request: HttpRequest, token: str) -> HttpResponse:
    with transaction.atomic():
        invitation = people.invitations().select_for_update().filter(digest=digest(token)).first()
        if invitation is None:
            return render(request, "accounts/join.html", status=404)
        form = SetPasswordForm(User(username=invitation.username), request.POST or None)
        if not form.is_valid():
            context = {"form": form, "invitation": invitation, "token": token, "provider": settings.OIDC_NAME}
            return render(request, "accounts/join.html", context)
        form.user = people.accept(invitation)
        user = form.save()
    login(request, user, backend=BACKEND)
    return redirect("inbox")
