"""Logs people in through an OpenID Connect provider.

The provider only proves who someone is. A new person also needs an invitation, or an address at a listed domain.
"""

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
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from loops.errors import Forbidden, Unauthenticated, UserError
from loops.installation import audit_log
from loops.installation.roles import Role
from loops.models import Installation
from loops.views.return_address import is_local
from looptower.accounts import people
from looptower.accounts.addresses import Claims, verified_address
from looptower.accounts.models import Identity
from looptower.accounts.views import BACKEND, link_to
from receipts.canonical import digest

log = logging.getLogger(__name__)


def _provider() -> Any:
    if not settings.OIDC_ISSUER:
        raise Http404
    # Most installations never need Authlib, and importing it at the top would slow every process.
    from authlib.integrations.django_client import OAuth

    return OAuth().register(
        "provider",
        client_id=settings.OIDC_CLIENT_ID,
        client_secret=settings.OIDC_CLIENT_SECRET,
        server_metadata_url=f"{settings.OIDC_ISSUER.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "default_timeout": 10},
    )


def _refuse(request: HttpRequest, problem: UserError) -> HttpResponse:
    return render(request, "problem.html", {"problem": problem}, status=problem.status)


def _failure(error: Exception) -> UserError:
    """Logs an error from any stage of the login, and returns the error to show.

    The provider, the transport and a token's checks raise unrelated classes, so callers catch Exception.
    """
    log.warning("The login through %s failed: %r", settings.OIDC_ISSUER, error)
    return Unauthenticated(f"The login through {settings.OIDC_NAME} failed. The log has the cause.")


@never_cache
@require_GET
def start(request: HttpRequest) -> HttpResponse:
    """Redirects to the provider's login, and keeps the next page and any invitation in the session."""
    provider = _provider()
    token = request.GET.get("join", "")
    request.session["oidc"] = {"next": request.GET.get("next", ""), "invitation": digest(token) if token else ""}
    try:
        response: HttpResponse = provider.authorize_redirect(request, link_to(request, reverse("oidc-callback")))
    except Exception as error:
        return _refuse(request, _failure(error))
    return response


@never_cache
@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    """The page to which the provider sends a person back. It logs them in, or shows why not."""
    provider, asked = _provider(), request.session.pop("oidc", {})
    try:
        user = _user_for(provider, _exchange_code(provider, request), asked.get("invitation", ""))
    except UserError as problem:
        return _refuse(request, problem)
    login(request, user, backend=BACKEND)
    path = asked.get("next", "")
    return redirect(path if is_local(path) else "inbox")


def _issuer() -> str:
    return settings.OIDC_ISSUER.rstrip("/")


def _exchange_code(provider: Any, request: HttpRequest) -> Mapping[str, Any]:
    """The provider's tokens. Authlib puts the checked claims of the ID token under `userinfo`."""
    required = {"iss": {"essential": True, "values": [_issuer(), f"{_issuer()}/"]}}
    try:
        tokens: Mapping[str, Any] = provider.authorize_access_token(request, claims_options=required)
    except Exception as error:
        raise _failure(error) from None
    if not tokens.get("id_token") or not tokens.get("userinfo"):
        raise _failure(ValueError("The provider sent no ID token."))
    return tokens


def _fetch_userinfo(provider: Any, tokens: Mapping[str, Any]) -> Claims:
    """The claims at the provider's UserInfo endpoint, or none if it has no such endpoint."""
    try:
        if "userinfo_endpoint" not in provider.load_server_metadata():
            return {}
        claims: Claims = provider.userinfo(token=tokens)
    except Exception as error:
        raise _failure(error) from None
    if claims.get("sub") != tokens["userinfo"]["sub"]:
        raise _failure(ValueError("The UserInfo endpoint described another subject than the ID token."))
    return claims


def _user_for(provider: Any, tokens: Mapping[str, Any], link_digest: str) -> User:
    """The user whom the provider knows already, or else the one that a link or a listed domain admits."""
    identity = {"issuer": _issuer(), "subject": str(tokens["userinfo"]["sub"])[:255]}
    address = ""
    if not link_digest and not Identity.objects.filter(**identity).exists():
        # This can call the provider, so it comes before the lock.
        address = _admitted_address(provider, tokens)
    with transaction.atomic():
        Installation.lock()
        if known := Identity.objects.filter(**identity).first():
            if not known.user.is_active:
                raise Forbidden("Your access was taken away.")
            return known.user
        try:
            user = people.use_link(link_digest) if link_digest else people.add(address, Role.VIEWER, by=address)
        except UserError as problem:
            raise Forbidden(f"You cannot log in this way. {problem}") from None
        Identity.objects.create(user=user, **identity)
        audit_log.record(user.username, audit_log.Area.USER, user.username, f"Logs in through {settings.OIDC_NAME}.")
        return user


def _admitted_address(provider: Any, tokens: Mapping[str, Any]) -> str:
    """The person's verified address, if it is at a listed domain. Otherwise it raises Forbidden with the reason."""
    advice = "Ask an admin for an invitation, and log in through its link."
    if not settings.OIDC_DOMAINS:
        raise Forbidden(f"You have no account here. {advice}")
    try:
        address = verified_address(tokens["userinfo"], lambda: _fetch_userinfo(provider, tokens))
    except Forbidden as reason:
        raise Forbidden(f"You have no account here. {reason} {advice}") from None
    if address.rpartition("@")[2] not in settings.OIDC_DOMAINS:
        raise Forbidden(
            f"You have no account here, and accounts are not created automatically for your email domain. {advice}"
        )
    return address
