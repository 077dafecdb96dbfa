"""The pages for people: the admin's list, one's own account, and taking an invitation."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, logout, update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from loops.errors import Forbidden, Invalid, UserError
from loops.installation import roles
from loops.installation.roles import Role
from loops.text import clip
from loops.views.access import Request, admin_page, number, own_page
from looptower.accounts import names, people, throttling, tokens
from looptower.accounts.dependents import find_dependents
from receipts.canonical import digest

BACKEND = "django.contrib.auth.backends.ModelBackend"
PAGE_SIZE = 50


class Login(LoginView):
    template_name = "accounts/login.html"

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        return super().get_context_data(**given) | {"provider": settings.OIDC_NAME}


def link_to(request: HttpRequest, path: str) -> str:
    """Returns the absolute URL of a path, under LOOPTOWER_URL if that is set."""
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


@admin_page
def index(request: Request) -> HttpResponse:
    """The People page: lists users, links and tokens, and takes the admin's changes to them."""
    if request.method != "POST":
        return _show_people(request)
    try:
        return _manage(request)
    except UserError as problem:
        if problem.status == Forbidden.status:
            raise
        return _show_people(request, problem=problem)


def _show_people(request: Request, *, problem: UserError | None = None, **shown_once: object) -> HttpResponse:
    context = {
        "people": [(user, str(roles.role_of(user))) for user in people.everyone()],
        "links": people.open_links(),
        "tokens": tokens.visible_to(request.caller),
        "roles": [str(role) for role in Role],
        "problem": problem,
        "typed": request.POST if problem and request.POST.get("do") == "invite" else {},
    }
    return render(request, "accounts/people.html", context | shown_once, status=problem.status if problem else 200)


def _manage(request: Request) -> HttpResponse:
    """Carries out the action that the form's `do` field names."""
    name, by = request.POST.get("username", "").replace("\0", ""), request.caller.name
    with people.acting_as(request.caller, Role.ADMIN):
        match request.POST.get("do"):
            case "invite":
                path = people.invite(name, Role.named(request.POST.get("role", "")), by=by)
                # The link is stored nowhere, so this reply is the only one that can show it.
                return _show_people(request, link=link_to(request, path), invited=names.clean(name))
            case "withdraw":
                people.withdraw(name, by=by)
                done = "That link no longer works."
            case "role":
                user = people.change(name, role=Role.named(request.POST.get("role", "")), by=by)
                done = f"{name} has the {roles.role_of(user)} role."
            case "activate":
                people.change(name, active=True, by=by)
                done = f"{name} has access again."
            case "revoke":
                tokens.revoke(number(request.POST, "token"), request.caller)
                done = "Revoked the token."
            case _:
                raise Invalid("The form did not say what to do.")
    messages.success(request, done)
    return redirect("people" if people.admins().filter(username=by).exists() else "inbox")


@admin_page
def remove(request: Request, user_id: int) -> HttpResponse:
    """Shows what depends on a person and asks for confirmation. The POST takes their access away."""
    person = get_object_or_404(User, pk=user_id)
    if request.method == "POST":
        with people.acting_as(request.caller, Role.ADMIN):
            people.change(person.username, active=False, by=request.caller.name)
        if person == request.user:
            logout(request)
            return redirect("login")
    if request.method == "POST" or not person.is_active:
        messages.success(request, f"{person.username} no longer has access.")
        return redirect("people")
    context = {"person": person, "dependents": find_dependents(person), "refusal": people.why_must_stay_admin(person)}
    return render(request, "accounts/remove.html", context)


@admin_page
def reset_password(request: Request, user_id: int) -> HttpResponse:
    """Says what a reset link allows and asks for confirmation. The POST makes the link and shows it once."""
    person = get_object_or_404(User, pk=user_id)
    people.refuse_if_removed(person)
    context: dict[str, Any] = {"person": person, "role": str(roles.role_of(person))}
    if people.uses_provider(person):
        context["provider"] = settings.OIDC_NAME
    if request.method == "POST":
        with people.acting_as(request.caller, Role.ADMIN):
            context["link"] = link_to(request, people.reset_password(person.username, by=request.caller.name))
    return render(request, "accounts/reset_password.html", context)


@admin_page
def locked_logins(request: Request) -> HttpResponse:
    """Lists the names that are locked after wrong passwords. The POST unlocks one."""
    if request.method == "POST":
        name = request.POST.get("username", "").replace("\0", "")
        was_locked = throttling.unlock(name, by=request.caller.name)
        messages.success(request, f"Unlocked {clip(name, 60)}." if was_locked else "That name is no longer locked.")
        return redirect("locked-logins")
    shown = Paginator(throttling.locks(), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "accounts/locked_logins.html", {"page": shown})


@own_page
def account(request: Request) -> HttpResponse:
    """The caller's own page, where they change their password and make or revoke their tokens."""
    assert isinstance(request.user, User)
    caller, verb = request.caller, request.POST.get("do")
    form = PasswordChangeForm(request.user, request.POST if verb == "password" else None)
    form.fields["old_password"].widget.attrs.pop("autofocus")
    context: dict[str, Any] = {"form": form, "roles": [str(role) for role in Role if role <= caller.role]}
    if verb == "token":
        role = Role.named(request.POST.get("role", ""))
        context["token"] = tokens.create_own(caller, role, label=request.POST.get("label", ""))
    elif verb == "revoke":
        tokens.revoke(number(request.POST, "token"), caller)
        messages.success(request, "Revoked the token.")
        return redirect("account")
    elif form.is_valid():
        people.save_password(form.save(commit=False))
        update_session_auth_hash(request, request.user)
        messages.success(request, "Changed your password, and logged you out everywhere else.")
        return redirect("account")
    context["tokens"] = tokens.visible_to(caller).filter(user=request.user)
    return render(request, "accounts/account.html", context, status=422 if form.errors else 200)


@never_cache
@require_http_methods(["GET", "POST"])
def join(request: HttpRequest, token: str) -> HttpResponse:
    """Takes the password of whoever holds an invitation or a reset link, and logs them in."""
    link = people.find_link(digest(token))
    if link is None:
        return render(request, "accounts/join.html", status=404)
    form = SetPasswordForm(User(username=link.username), request.POST or None)
    if not form.is_valid():
        context = {"form": form, "link": link, "token": token, "provider": settings.OIDC_NAME}
        return render(request, "accounts/join.html", context)
    try:
        user = people.use_link(digest(token), password_hash=form.save(commit=False).password)
    except UserError:
        return render(request, "accounts/join.html", status=404)
    login(request, user, backend=BACKEND)
    return redirect("inbox")
