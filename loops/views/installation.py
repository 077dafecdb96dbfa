"""The harnesses and workers, and the record of who changed what."""

from dataclasses import asdict

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render

from harnesses.models import Harness
from loops.administration import dependencies, harness_settings
from loops.administration.harness_kinds import KINDS
from loops.errors import Invalid, Refused
from loops.installation import harness_holds, secrets
from loops.installation.roles import Role
from loops.models import Change
from loops.preflight import service
from loops.reporting import health
from loops.views.access import Request, action, admin_action, admin_page, page
from loops.views.polling import Region

PAGE_SIZE = 50


@page
def harnesses(request: Request) -> HttpResponse:
    region = Region.render(
        request, "harnesses/list.html", {"harnesses": health.harnesses(), "workers": health.workers()}
    )
    return region.answer_poll(request) if request.htmx else render(request, "harnesses/index.html", {"region": region})


@page
def harness(request: Request, name: str) -> HttpResponse:
    found = harness_settings.find(name)
    context = {
        "harness": health.harnesses().get(pk=found.pk),
        "kind": KINDS[found.kind],
        "abilities": health.abilities(found),
        "uses": dependencies.uses_of_harness(name),
        "missing_secrets": _missing_secrets(request, found),
        "gates": request.session.pop(f"test of {name}", None),
    }
    return render(request, "harnesses/harness.html", context)


def _missing_secrets(request: Request, harness: Harness) -> list[str]:
    """Says which of the harness's secrets are not stored. Only an admin is told their names."""
    if request.caller.role is Role.ADMIN:
        return [secrets.how_to_set(name) for name in secrets.missing_names(harness.secret_names)]
    return secrets.missing_from(harness)


@admin_action
def test_harness(request: Request, name: str) -> HttpResponse:
    return test_and_show(request, harness_settings.find(name))


def test_and_show(request: Request, harness: Harness) -> HttpResponse:
    """Tests the connection and leads to the harness's page, which shows the report once."""
    try:
        request.session[f"test of {harness.name}"] = [asdict(gate) for gate in service.test_harness(harness).gates]
    except Refused as refusal:
        messages.warning(request, str(refusal))
    return redirect("harness", harness.name)


@action
def release_harness(request: Request, name: str) -> HttpResponse:
    was_held = harness_holds.release(harness_settings.find(name), by=request.caller.name)
    messages.success(request, f"Ended the hold on {name}." if was_held else f"{name} is no longer held.")
    return redirect("harness", name)


@admin_page
def changes(request: Request) -> HttpResponse:
    wanted = {name: request.GET[name] for name in ("area", "by") if request.GET.get(name)}
    if wanted.get("area", Change.Area.LOOP) not in Change.Area.values:
        raise Invalid(f"The area must be one of: {', '.join(Change.Area.values)}.")
    shown = Paginator(Change.objects.filter(**wanted).order_by("-id"), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "accounts/changes.html", {"page": shown, "areas": Change.Area.choices, "wanted": wanted})
