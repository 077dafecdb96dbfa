"""Listing, adding, replacing and deleting secrets. No page is ever given a secret's value."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from loops.administration import deletions, dependencies
from loops.errors import UserError
from loops.installation import secrets
from loops.models import Secret
from loops.views.access import Request, admin_page, text
from loops.views.deletion_page import confirm_deletion
from loops.views.return_address import next_path
from loops.views.secret_form import pasted_value


@admin_page
def index(request: Request) -> HttpResponse:
    uses = dependencies.uses_by_secret()
    context = {
        "missing": [("" if secrets.may_be_a_key(name) else name, uses[name]) for name in secrets.missing_names(uses)],
        "stored": [(secret, uses.get(secret.name, [])) for secret in Secret.objects.defer("ciphertext")],
        "unreadable": secrets.unreadable(),
    }
    return render(request, "secrets/index.html", context)


@admin_page
def new(request: Request) -> HttpResponse:
    if request.method != "POST":
        name = request.GET.get("name", "")
        if name and not secrets.missing_names([name]):
            # The message that led here is older than the secret.
            return _present(request, name, secret=secrets.find(name))
        return _present(request, name)
    name, value = text(request.POST, "name").strip(), pasted_value(request.POST, "value")
    try:
        secrets.add(name, value, by=request.caller.name)
    except UserError as problem:
        return _present(request, "" if name == value.strip() else name, problem=problem)
    messages.success(request, f"Stored the secret {name}.")
    return redirect(next_path(request) or "secrets")


@admin_page
def replace(request: Request, name: str) -> HttpResponse:
    secret = secrets.find(name)
    if request.method != "POST":
        return _present(request, name, secret=secret)
    try:
        secrets.store(name, pasted_value(request.POST, "value"), by=request.caller.name)
    except UserError as problem:
        return _present(request, name, secret=secret, problem=problem)
    messages.success(request, f"Replaced the value of {name}.")
    return redirect(next_path(request) or "secrets")


@admin_page
def delete(request: Request, name: str) -> HttpResponse:
    uses = dependencies.uses_of_secret(secrets.find(name).name)
    return confirm_deletion(request, "secret", name, deletions.delete_secret, list_route="secrets", uses=uses)


def _present(
    request: Request, name: str, secret: Secret | None = None, problem: UserError | None = None
) -> HttpResponse:
    context: dict[str, Any] = {
        "name": "" if secret is None and secrets.may_be_a_key(name) else name,
        "secret": secret,
        "uses": dependencies.uses_of_secret(name),
        "next": next_path(request),
        "problem": problem,
    }
    return render(request, "secrets/form.html", context, status=problem.status if problem else 200)
