"""Adding, editing and deleting a harness."""

import shlex
from collections.abc import Iterator
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from harnesses.models import Harness
from loops.administration import deletions, dependencies, harness_kinds, harness_settings
from loops.administration.harness_kinds import KINDS
from loops.engine import autonomy
from loops.errors import Invalid, InvalidFields, NotFound, Stale, Unconfirmed
from loops.installation import secrets
from loops.models import Secret
from loops.reporting import health
from loops.text import listed
from loops.views import installation
from loops.views.access import Request, admin_page
from loops.views.deletion_page import confirm_deletion
from loops.views.harness_form import NEW_SECRET, HarnessForm, SecretRow
from loops.views.return_address import next_path

LABELS = {
    "kind": "Kind",
    "command": "Command",
    "model": "Model",
    "url": "Address",
    "secret": "Token",
    "harness_id": "Harness on the server",
    "env": "Variables",
    "secrets": "Secrets",
    "writable": "Writable folders",
    "hosts": "Further hosts",
    "capacity": "Capacity",
    "billing": "Billing",
}


@admin_page
def new(request: Request) -> HttpResponse:
    """Asks for the kind, and then shows that kind's form."""
    if "kind" not in request.GET:
        return _choose_kind(request)
    kind = harness_kinds.find(request.GET["kind"])
    if request.method == "POST":
        return _submit(request, HarnessForm.posted(kind, None, request.POST), harness_settings.NEW)
    name, values = kind.proposal(list(health.find_programs(kind.programs)))
    return _present(request, HarnessForm.showing(kind, Harness(name=name, **values)), harness_settings.NEW)


@admin_page
def edit(request: Request, name: str) -> HttpResponse:
    if request.method == "POST":
        return _submit_edit(request, name)
    stored = harness_settings.find(name)
    kind = harness_kinds.find(request.GET.get("kind", stored.kind))
    return _present(request, HarnessForm.showing(kind, stored), harness_settings.version(stored))


@admin_page
def delete(request: Request, name: str) -> HttpResponse:
    uses = dependencies.uses_of_harness(harness_settings.find(name).name)
    demoted = [loop.name for loop in autonomy.demoted_by_harness(name)]
    return confirm_deletion(
        request, "harness", name, deletions.delete_harness, list_route="harnesses", uses=uses, demoted=demoted
    )


def _choose_kind(request: Request) -> HttpResponse:
    choices = [(kind, health.find_programs(kind.programs)) for kind in KINDS.values()]
    default = next((kind for kind, found in choices if found), KINDS["claude-code"])
    context = {"choices": choices, "default": default, "next": next_path(request)}
    return render(request, "harnesses/choose.html", context)


def _submit_edit(request: Request, name: str) -> HttpResponse:
    # The form says which kind it was for, since another admin may have changed the stored one.
    kind = harness_kinds.find(request.POST.get("kind", ""))
    stored = Harness.objects.filter(name=name).first()
    form = HarnessForm.posted(kind, stored, request.POST)
    form.typed["name"] = name
    seen_version = request.POST.get("version", "")
    if stored is None and not seen_version:
        raise NotFound(f"There is no harness {name!r}.")
    return _submit(request, form, seen_version)


def _submit(request: Request, form: HarnessForm, seen_version: str) -> HttpResponse:
    for name in form.store_new_secrets(request.POST, by=request.caller.name):
        messages.success(request, f"Stored the secret {name}.")
    if "add" in request.POST:
        if request.POST["add"] == "secret":
            form.secret_rows.append(SecretRow())
        else:
            form.env_rows.append(("", ""))
        form.forget_keys()
        return _present(request, form, seen_version, added=request.POST["add"])

    name, values = form.typed["name"], form.values()
    try:
        if form.faults:
            # The remaining fields are checked too, so that all mistakes show at once.
            harness_settings.review(name, values)
            raise InvalidFields({})
        saved = harness_settings.save(
            name, values, by=request.caller.name, seen_version=seen_version, may_demote=request.POST.getlist("demote")
        )
    except InvalidFields as invalid:
        form.faults = invalid.faults | form.faults
        form.forget_keys()
        problem = Invalid("The harness was not saved. Correct what is marked below.")
        return _present(request, form, seen_version, status=problem.status, problem=problem)
    except (Stale, Unconfirmed) as refusal:
        # The page now shows what saving would do to the harness as it is, so the next save is an informed one.
        pending = harness_settings.review(name, values)
        context = {"refusal": refusal, "is_stale": isinstance(refusal, Stale), "pending": pending}
        version = harness_settings.version(pending.stored)
        return _present(request, form, version, status=409, differences=list(_differences(pending)), **context)
    return _redirect_after_save(request, saved)


def _redirect_after_save(request: Request, saved: harness_settings.Edit) -> HttpResponse:
    name = saved.harness.name
    if saved.changed_fields:
        messages.success(request, f"{'Saved' if saved.stored else 'Added'} the harness {name}.")
    else:
        messages.success(request, f"The harness {name} already has these settings.")
    if saved.demoted_loops:
        messages.warning(request, f"Demoted {listed(saved.demoted_loops, 20)} to scheduled.")
    if "test" in request.POST:
        return installation.test_and_show(request, saved.harness)
    if path := next_path(request, harness=name):
        return redirect(path)
    return redirect("harness", name)


def _present(request: Request, form: HarnessForm, version: str, status: int = 200, **more: Any) -> HttpResponse:
    stored_secrets = list(Secret.objects.values_list("name", flat=True))
    picked = {row.secret for row in form.secret_rows} - {"", NEW_SECRET, *stored_secrets}
    context = {
        "form": form,
        "kind": form.kind,
        "harness": form.stored,
        "version": version,
        "kinds": KINDS.values(),
        "found": health.find_programs(form.kind.programs),
        "stored_secrets": stored_secrets,
        "missing_secrets": picked,
        "new_secret": NEW_SECRET,
        "next": next_path(request),
    }
    if form.stored:
        context["uses"] = dependencies.uses_of_harness(form.stored.name)
        context["autonomous"] = listed([loop.name for loop in autonomy.demoted_by_harness(form.stored.name)], 20)
    return render(request, "harnesses/form.html", context | more, status=status)


def _differences(pending: harness_settings.Edit) -> Iterator[tuple[str, str, str]]:
    """Each changed field's label, its stored value and its new one."""
    if pending.stored:
        for field in pending.changed_fields:
            yield LABELS.get(field, field), _in_words(pending.stored, field), _in_words(pending.harness, field)


def _in_words(harness: Harness, field: str) -> str:
    value = getattr(harness, field)
    if field == "command":
        words = shlex.join(value)
    elif isinstance(value, dict):
        words = "\n".join(f"{variable}={text}" for variable, text in value.items())
    elif isinstance(value, list):
        words = "\n".join(value)
    else:
        words = str(value)
    return secrets.redact(words)
