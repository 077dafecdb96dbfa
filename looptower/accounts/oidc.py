"""Logging in through an OpenID Connect provider. It proves who someone is; an invitation or a domain lets them in."""

import logging
from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.models import User
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from loops.errors import Forbidden, Problem, Unauthenticated
from loops.models import Installation
from loops.roles import Role
from looptower.accounts import people
from looptower.accounts.models import Identity
from looptower.accounts.views import BACKEND, link_to
from receipts.canonical import digest

log = logging.getLogger(__name__)


def _provider() -> Any:
    if not settings.OIDC_ISSUER:
        raise Http404
    # Most installations never need it, and every process would pay for the import.
    from authlib.integrations.django_client import OAuth

    return OAuth().register(
        "provider",
        client_id=settings.OIDC_CLIENT_ID,
        client_secret=settings.OIDC_CLIENT_SECRET,
        server_metadata_url=f"{settings.OIDC_ISSUER.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "default_timeout": 10},
    )


def _refuse(request: HttpRequest, problem: Problem) -> HttpResponse:
    return render(request, "problem.html", {"problem": problem}, status=problem.status)


def _failed(request: HttpRequest, error: Exception) -> HttpResponse:
    log.warning("The login through %s failed: %r", settings.OIDC_ISSUER, error)
    return _refuse(request, Unauthenticated(f"The login through {settings.OIDC_NAME} failed. The log has the cause."))


@never_cache
@require_GET
def start(request: HttpRequest) -> HttpResponse:
    provider = _provider()
    request.session["oidc"] = {"next": request.GET.get("next", ""), "invitation": digest(request.GET.get("join", ""))}
    try:
        response: HttpResponse = provider.authorize_redirect(request, link_to(request, reverse("oidc-callback")))
    except Exception as error:
        return _failed(request, error)
    return response


@never_cache
@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    provider, asked = _provider(), request.session.pop("oidc", {})
    issuer = settings.OIDC_ISSUER.rstrip("/")
    try:
        required = {"iss": {"essential": True, "values": [issuer, f"{issuer}/"]}}
        claims = provider.authorize_access_token(request, claims_options=required)["userinfo"]
    except Exception as error:
        # The provider, the transport and the token's checks each have errors of their own.
        return _failed(request, error)
    try:
        login(request, _user_for(issuer, claims, asked.get("invitation", "")), backend=BACKEND)
    except Problem as problem:
        return _refuse(request, problem)
    path = asked.get("next", "")
    return redirect(path if path.startswith("/") and url_has_allowed_host_and_scheme(path, None) else "inbox")


@transaction.atomic
def _user_for(issuer: str, claims: Mapping[str, Any], invitation_digest: str) -> User:
    Installation.lock()
    who: dict[str, Any] = {"issuer": issuer, "subject": str(claims["sub"])[:255]}
    email = str(claims.get("email", "")).lower() if claims.get("email_verified") is True else ""
    if known := Identity.objects.filter(**who).first():
        user = known.user
    elif invitation := people.invitations().filter(digest=invitation_digest).first():
        user = people.accept(invitation)
    elif email.rpartition("@")[2] in settings.OIDC_DOMAINS and not User.objects.filter(username__iexact=email).exists():
        people.check_name(email)
        user = people.add(email, Role.VIEWER, by=email)
    else:
        raise Forbidden("You have no account here. Ask an admin for an invitation, and log in through its link.")
    if not user.is_active:
        raise Forbidden("Your access was taken away.")
    Identity.objects.get_or_create(user=user, **who)
    return user
