"""Decides whether an OpenID Connect provider vouches for a person's email address."""

from collections.abc import Callable, Mapping
from typing import Any

from loops.errors import Forbidden

Claims = Mapping[str, Any]


def verified_address(id_token: Claims, fetch_userinfo: Callable[[], Claims]) -> str:
    """The person's address in lower case. Raises Forbidden, with the reason, if it cannot be trusted.

    The address and its verification always come from the same set of claims. Okta, like any provider that follows the
    standard strictly, gives both only at its UserInfo endpoint.
    """
    claims = id_token
    if not _address(claims) or _is_verified(claims) is None:
        userinfo = fetch_userinfo()
        if _address(userinfo) and _is_verified(id_token) is not False:
            claims = userinfo
    if not _address(claims):
        raise Forbidden("The provider gave no email address for you.")
    is_verified = _is_verified(claims)
    if is_verified:
        return _address(claims)
    if is_verified is False:
        raise Forbidden("The provider says that your email address is not verified.")
    if "tid" in id_token:  # Entra's tokens name the tenant in this claim.
        raise Forbidden(
            "Microsoft Entra does not say that your email address is verified, and it lets an account carry any "
            "address. An admin can add the optional claims email and xms_edov to the ID token of this application."
        )
    raise Forbidden(
        "The provider does not say whether your email address is verified, so the address cannot be trusted."
    )


def _address(claims: Claims) -> str:
    email = claims.get("email")
    return email.lower() if isinstance(email, str) and "@" in email else ""


def _is_verified(claims: Claims) -> bool | None:
    """Whether the claims call their address verified. None if they do not say.

    Entra has no `email_verified`. Its optional `xms_edov` says that the owner of the address's domain is verified.
    """
    for name in ("email_verified", "xms_edov"):
        if claims.get(name) is not None:
            # Some providers send the boolean as a string.
            return str(claims[name]).lower() in ("true", "1")
    return None
