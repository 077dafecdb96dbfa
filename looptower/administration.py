"""The page at /admin/, which leads to everything that an admin configures."""

from django.contrib.auth.models import User
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from harnesses.models import Harness
from loops.administration import dependencies
from loops.errors import NotFound
from loops.installation import secrets
from loops.models import Change, Loop, Secret
from loops.notices import resend
from loops.views.access import Request, admin_page
from looptower.accounts import throttling

# Bookmarks and scripts may still have the addresses of Django's admin. The first prefix that fits says where one leads.
FORMER_PAGES = {
    "loops/loop/add": "new-loop",
    "loops/loop": "loops",
    "loops/secret/add": "secret-new",
    "loops/secret": "secrets",
    "loops/notice": "notices",
    "harnesses/harness/add": "harness-new",
    "harnesses": "harnesses",
    "auth": "people",
    "axes": "locked-logins",
    "password_change": "account",
    "login": "admin:index",
}


@admin_page
def index(request: Request) -> HttpResponse:
    context = {
        "loops": Loop.objects.filter(archived_at=None).count(),
        "archived_loops": Loop.objects.exclude(archived_at=None).count(),
        "harnesses": Harness.objects.count(),
        "secrets": Secret.objects.count(),
        "missing_secrets": len(secrets.missing_names(dependencies.uses_by_secret())),
        "people": User.objects.filter(is_active=True).count(),
        "last_change": Change.objects.order_by("id").last(),
        "failed_notices": resend.failed().count(),
        "locked_logins": len(throttling.locks()),
    }
    return render(request, "admin/index.html", context)


@admin_page
def former_page(request: Request, rest: str) -> HttpResponse:
    """Redirects an address of Django's admin to the page that does the same job."""
    route = next((route for prefix, route in FORMER_PAGES.items() if rest.startswith(prefix)), None)
    if route is None or request.method == "POST":
        raise NotFound("There is no such page. An admin's pages are listed at /admin/.")
    return redirect(route)


app_name = "admin"
urlpatterns = [path("", index, name="index"), path("<path:rest>/", former_page)]
