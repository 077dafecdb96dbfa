"""What every view shares: its login, role and methods, and reading a request's values."""

import re
from collections.abc import Callable
from functools import wraps
from pathlib import PurePosixPath
from typing import Any

from django.contrib.auth.models import User
from django.contrib.auth.views import LogoutView, redirect_to_login
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import is_valid_path
from django.utils.encoding import escape_uri_path
from django.views.decorators.cache import never_cache
from django.views.decorators.vary import vary_on_headers
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from loops.errors import Invalid, UserError
from loops.installation.roles import Caller, Role, role_of

View = Callable[..., HttpResponse]


class Request(HttpRequest):
    caller: Caller
    htmx: HtmxDetails
    # Set only at an address that takes nothing but a POST: the page that a reload of it leads to.
    form_page: str


class WrongMethod(UserError):
    status = 405


def page(view: View) -> View:
    """Shows something to anyone who is logged in."""
    return _guard(view, Role.VIEWER, ["GET", "HEAD"])


def action(view: View) -> View:
    """Takes an operator's POST. A GET, as after a reload or a new login, leads to the nearest page above it."""
    return _guard(view, Role.OPERATOR, ["POST"])


def admin_action(view: View) -> View:
    """Takes an admin's POST. A GET leads to the nearest page above it."""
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


@never_cache
def log_out(request: HttpRequest) -> HttpResponse:
    """Ends the session on a POST. A GET ends nothing, and leads to the inbox."""
    if request.method != "POST":
        return redirect("inbox")
    return LogoutView.as_view()(request)


def number(values: QueryDict, name: str, default: int | None = None) -> int:
    """Reads a whole number from a query or a form. Raises Invalid if it is malformed, or is absent with no default."""
    if name not in values and default is not None:
        return default
    typed = values.get(name, "")
    if not re.fullmatch("[0-9]{1,9}", typed):
        raise Invalid(f"The {name} must be a whole number.")
    return int(typed)


def text(values: QueryDict, name: str) -> str:
    """Returns a field's text with LF line breaks, since browsers send each line break as CRLF."""
    return values.get(name, "").replace("\r\n", "\n")


def _guard(view: View, role: Role, methods: list[str]) -> View:
    @wraps(view)
    def guarded(request: Request, **arguments: Any) -> HttpResponse:
        if "GET" not in methods:
            request.form_page = _page_above(request)
            if request.method in ("GET", "HEAD"):
                return redirect(request.form_page)
        if request.method not in methods:
            response = _show_problem(request, WrongMethod(f"This address takes no {request.method} request."))
            response["Allow"] = ", ".join(methods)
            return response
        if not isinstance(request.user, User):
            return _to_login(request)
        request.caller = Caller(request.user.get_username(), role_of(request.user))
        try:
            request.caller.require(role)
            return view(request, **arguments)
        except UserError as problem:
            return _show_problem(request, problem)

    return never_cache(vary_on_headers("HX-Request")(guarded))


def _show_problem(request: Request, problem: UserError) -> HttpResponse:
    return render(request, "problem.html", {"problem": problem}, status=problem.status)


def _page_above(request: Request) -> str:
    """The nearest address above the request's that has a view, such as /budgets/ for /budgets/set/."""
    for parent in PurePosixPath(request.path_info).parents[:-1]:
        if is_valid_path(f"{parent}/"):
            return escape_uri_path(f"{parent}/")
    return "/"


def _to_login(request: Request) -> HttpResponse:
    if not request.htmx:
        site, referrer = request.build_absolute_uri("/"), request.headers.get("Referer", "")
        # The login page comes back with a GET, so a POST returns to the page that had its form.
        if request.method == "POST" and referrer.startswith(site):
            return redirect_to_login(f"/{referrer.removeprefix(site)}")
        return redirect_to_login(request.get_full_path())
    # htmx would follow a redirect, and swap the login page into the fragment.
    response = HttpResponseClientRedirect(redirect_to_login(request.htmx.current_url_abs_path or "/").url)
    response.status_code = 401
    return response
