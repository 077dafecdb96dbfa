"""OpenID Connect against a test double, which can send what no real provider would."""

import pytest
from django.contrib.auth.models import User
from django.test import Client
from joserfc.jwk import ECKey

from loops.errors import Refused
from loops.installation.roles import Role, role_of
from looptower.accounts import people
from tests.loops.views.reading import words
from tests.support.provider import Provider

ADA = {"sub": "1", "email": "Ada@example.com", "email_verified": True}
# The ID tokens of Okta and Entra have an address, and no `email_verified`.
THIN = {"sub": "1", "email": "Ada@example.com"}
ENTRA = THIN | {"tid": "a-tenant", "preferred_username": "ada@example.com"}


@pytest.fixture
def provider(settings, db):
    with Provider() as server:
        settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID, settings.OIDC_NAME = server.url, "looptower", "127.0.0.1"
        settings.OIDC_CLIENT_SECRET, settings.OIDC_DOMAINS = "a secret", {"example.com"}
        yield server
        server.shutdown()


def through(provider, claims, **query):
    """Where the login ends, and as whom."""
    client = Client()
    response = client.get(provider.authorize(client.get("/login/oidc/", query).url, claims))
    user = User.objects.filter(pk=client.session.get("_auth_user_id")).first()
    return response.get("Location", response.status_code), user and (user.username, str(role_of(user)))


def test_the_provider_lets_in_a_listed_domain_and_the_invited(provider, client):
    assert "Log in with 127.0.0.1" in words(client.get("/login/"))
    assert through(provider, ADA, next="/goals/") == ("/goals/", ("ada@example.com", "viewer"))
    assert through(provider, {"sub": "1"}, next="//example.org/") == ("/", ("ada@example.com", "viewer"))
    # Another person who has come by the same address.
    assert through(provider, ADA | {"sub": "2"}) == (403, None)
    token = people.invite("ben", Role.OPERATOR, by="root").split("/")[2]
    assert through(provider, {"sub": "3"}, join=token) == through(provider, {"sub": "3"}) == ("/", ("ben", "operator"))
    assert through(provider, {"sub": "4"}, join=token) == (403, None)
    people.change("ben", active=False, by="root")
    assert through(provider, {"sub": "3"}) == (403, None)


@pytest.mark.parametrize(
    ("claims", "status"),
    [
        *((each, 403) for each in ({"email_verified": False}, {"email": "ada@notexample.com"})),
        *((each, 401) for each in ({"aud": "other"}, {"iss": "https://example.org"}, {"nonce": "old"}, {"exp": 1})),
    ],
)
def test_a_login_that_is_not_vouched_for_is_refused(provider, claims, status):
    assert through(provider, ADA | claims) == (status, None)


def test_a_token_under_another_key_or_a_callback_that_was_not_asked_for_is_refused(provider, client):
    assert client.get(provider.authorize(Client().get("/login/oidc/").url, ADA)).status_code == 401
    provider.signing_key = ECKey.generate_key("P-256")
    assert through(provider, ADA) == (401, None)


@pytest.mark.parametrize(
    ("id_token", "userinfo"),
    [
        (THIN, ADA),
        ({"sub": "1"}, ADA),
        (THIN | {"email_verified": "true"}, None),
        (ENTRA | {"xms_edov": True}, THIN),
        (ENTRA | {"xms_edov": "1"}, THIN),
    ],
)
def test_an_address_that_is_vouched_for_in_another_way_is_let_in(provider, id_token, userinfo):
    provider.userinfo = userinfo
    assert through(provider, id_token) == ("/", ("ada@example.com", "viewer"))


@pytest.mark.parametrize(
    ("id_token", "userinfo", "reason"),
    [
        (ENTRA, THIN, "add the optional claims email and xms_edov"),
        (ENTRA | {"xms_edov": False}, THIN, "is not verified"),
        (ENTRA | {"xms_edov": True, "email_verified": False}, THIN, "is not verified"),
        ({"sub": "1", "xms_edov": True, "tid": "a-tenant"}, THIN, "Entra does not say"),
        (THIN | {"email_verified": "false"}, ADA, "is not verified"),
        (THIN, ADA | {"email_verified": False}, "is not verified"),
        (THIN, ADA | {"email": "ada@example.org"}, "not created automatically"),
        (THIN, {"sub": "1", "email_verified": True}, "does not say whether"),
        (THIN, None, "does not say whether"),
        ({"sub": "1"}, {"sub": "1"}, "gave no email address"),
        (THIN, ADA | {"sub": "2"}, "failed"),
    ],
)
def test_an_address_that_proves_nothing_is_refused_with_the_reason(provider, client, id_token, userinfo, reason):
    provider.userinfo = userinfo
    assert reason in words(client.get(provider.authorize(client.get("/login/oidc/").url, id_token)))
    assert not User.objects.exists()


def test_an_address_takes_no_name_that_is_in_use_in_another_spelling(provider):
    people.add("ÄDA@example.com", Role.ADMIN, by="root")
    people.invite("Ben@example.com", Role.ADMIN, by="root")
    for address in ("äda@example.com", "ben@example.com"):
        assert through(provider, ADA | {"email": address}) == (403, None)


def test_a_reset_link_connects_the_provider_and_a_former_provider_is_no_way_in(provider, settings):
    people.add("ada", Role.ADMIN, by="root")
    User.objects.create_superuser("ben", password="a long night")
    token = people.reset_password("ada", by="ben").split("/")[2]
    assert through(provider, {"sub": "1"}, join=token) == through(provider, {"sub": "1"}) == ("/", ("ada", "admin"))
    assert not people.why_must_stay_admin(people.find("ben"))
    settings.OIDC_ISSUER = ""
    with pytest.raises(Refused, match="the last admin who can log in"):
        people.change("ben", active=False, by="ben")
