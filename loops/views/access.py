"""What every view shares: its login, role and methods, and reading a request's values."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from django.views.decorators.vary import vary_on_headers
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from loops.errors import Invalid, Problem
from loops.roles import Caller, Role, role_of

View = Callable[..., HttpResponse]


class Request(HttpRequest):
    caller: Caller
    htmx: HtmxDetails


def page(view: View) -> View:
    """Shows something to anyone who is logged in."""
    return _guard(view, Role.VIEWER, ["GET", "HEAD"])


def action(view: View) -> View:
    """Takes an operator's POST."""
    return _guard(view, Role.OPERATOR, ["POST"])


def admin_action(view: View) -> View:
    """Takes an admin's POST."""
    return _guard(view, Role.ADMIN, ["POST"])


def form_page(view: View) -> View:
    """Shows an operator a form, and takes its POST."""
    return _guard(view, Role.OPERATOR, ["GET", "HEAD", "POST"])


def admin_page(view: View) -> View:
    """Shows an admin a page, and takes its POST."""
    return _guard(view, Role.ADMIN, ["GET", "HEAD", "POST"])


def own_page(view: View) -> View:
    """Shows anyone a page about themselves, and takes its POST."""
    return _guard(view, Role.VIEWER, ["GET", "HEAD", "POST"])


def number(values: QueryDict, name: str, default: int | None = None) -> int:
    if name not in values and default is not None:
        return default
    if not re.fullmatch("[0-9]{1,9}", typed := values.get(name, "")):
        raise Invalid(f"The {name} must be a whole number.")
    return int(typed)


def text(values: QueryDict, name: str) -> str:
    """A field as it was typed: browsers send each line break as CRLF."""
    return values.get(name, "").replace("\r\n", "\n")


def _guard(view: View, role: Role, methods: list[str]) -> View:
    @wraps(view)
    def guarded(request: Request, **arguments: Any) -> HttpResponse:
        if not isinstance(request.user, User):
            return _to_login(request)
        request.caller = Caller(request.user.get_username(), role_of(request.user))
        try:
            request.caller.require(role)
            return view(request, **arguments)
        except Problem as problem:
            return render(request, "problem.html", {"problem": problem}, status=problem.status)

    return never_cache(vary_on_headers("HX-Request")(require_http_methods(methods)(guarded)))


def _to_login(request: Request) -> HttpResponse:
    if not request.htmx:
        # The login page comes back with a GET, which an action's address would refuse.
        site, referrer = request.build_absolute_uri("/"), request.headers.get("Referer", "")
        form = f"/{referrer.removeprefix(site)}" if referrer.startswith(site) else "/"
        return redirect_to_login(form if request.method == "POST" else request.get_full_path())
    # htmx would follow a redirect, and swap the login page into the fragment.
    response = HttpResponseClientRedirect(redirect_to_login(request.htmx.current_url_abs_path or "/").url)
    response.status_code = 401
    return response
