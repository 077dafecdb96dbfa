"""Invitations, roles, tokens, OpenID Connect against a test double, and the record of changes."""

import re
from datetime import timedelta

import pytest
import time_machine
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone
from joserfc.jwk import ECKey

from loops.models import Change, Secret
from loops.roles import Role, role_of
from looptower.accounts import people, tokens
from looptower.accounts.models import Token
from tests.pages.reading import words
from tests.support.provider import Provider
from tests.support.tower import FIX

PASSWORD = {"new_password1": "a long night", "new_password2": "a long night"}
ADA = {"sub": "1", "email": "Ada@example.com", "email_verified": True}


@pytest.fixture
def admin(visitor):
    return visitor("admin")


def invite(admin, name, role):
    page = admin.post("/people/", {"do": "invite", "username": name, "role": role})
    return re.search(r'id="link"[^>]*>http://testserver([^<]+)<', page.text)[1]


def test_an_invitation_works_once_for_a_week(admin):
    replaced, link, guest = invite(admin, "ada", "admin"), invite(admin, " ada ", "operator"), Client()
    with time_machine.travel(timezone.now() + timedelta(days=7, minutes=1)):
        assert guest.get(link).status_code == 404
    assert "too short" in words(guest.post(link, dict.fromkeys(PASSWORD, "x")))
    assert [guest.post(path, PASSWORD).status_code for path in (replaced, link, link)] == [404, 302, 404]
    assert "You are ada, with the operator role" in words(guest.get("/account/"))

    Client().post(invite(admin, "ADA", "admin"), dict.fromkeys(PASSWORD, "a longer night"))
    assert role_of(User.objects.get(username__iexact="ada")) is Role.OPERATOR
    assert guest.get("/account/").status_code == 302


@pytest.mark.parametrize("name", ["", "a b", "x" * 151, "looptower", "a\0<b>"])
def test_a_name_that_cannot_be_used_is_refused(admin, name):
    assert admin.post("/people/", {"do": "invite", "username": name, "role": "viewer"}).status_code == 422


def test_a_lower_role_or_no_access_holds_at_once_everywhere(tower, admin, visitor):
    User.objects.filter(username="admin").update(password="usable")
    admin.force_login(User.objects.get(username="admin"))
    other, program = visitor("admin", "ada"), Client()
    token = re.search(r"lt_[\w-]+", other.post("/account/", {"do": "token", "role": "admin"}).text)[0]
    link, program.defaults["HTTP_AUTHORIZATION"] = invite(other, "friend", "admin"), f"Bearer {token}"
    assert token not in str(Token.objects.values()) + other.get("/account/").text

    def reach():
        return [other.get(url).status_code for url in ("/", "/people/")] + [
            program.get(url).status_code for url in ("/api/loops", "/api/users")
        ]

    assert reach() == [200] * 4
    admin.post("/people/", {"do": "role", "username": "ada", "role": "viewer"})
    assert reach() == [200, 403, 200, 403] and Client().get(link).status_code == 404
    assert other.post("/account/", {"do": "token", "role": "operator"}).status_code == 403
    admin.post("/people/", {"do": "deactivate", "username": "ada"})
    assert reach() == [302, 302, 401, 401]
    for change in ({"do": "deactivate"}, {"do": "role", "role": "operator"}):
        assert "the last admin" in words(admin.post("/people/", change | {"username": "admin"}))


def test_a_token_is_revoked_by_its_owner_or_an_admin(tower, admin):
    viewer, operator = tower.api("viewer"), tower.api("operator")
    [mine], [theirs] = (each.get("/api/tokens").json()["items"] for each in (viewer, operator))
    assert [viewer.delete(f"/api/tokens/{each['id']}").status_code for each in (theirs, mine, mine)] == [404, 204, 401]
    admin.post("/people/", {"do": "revoke", "token": theirs["id"]})
    assert operator.get("/api/loops").status_code == 401


def test_each_change_is_recorded_with_who_made_it_and_no_value(tower, admin):
    api = tower.api()
    Change.objects.all().delete()
    api.put("/api/secrets/key", {"value": "open sesame"})
    api.put("/api/harnesses/scripted", {"kind": "command", "command": ["sh", "-c", FIX]})
    for _ in range(2):
        api.put("/api/harnesses/scripted", {"kind": "command", "command": ["true"], "env": {"A": "sesame"}})
    api.post("/api/loops", {"source": tower.source()})
    api.post("/api/loops", {"source": tower.source(concurrency=2)})
    api.put("/api/budget", {"day": {"cost": 5}})
    tower.api("operator").post("/api/loops/fix/pause")
    admin.post(
        "/admin/loops/secret/",
        {"action": "delete_selected", "_selected_action": Secret.objects.get().pk, "post": "yes"},
    )
    listed = [each for each in api.get("/api/changes").json()["items"] if each["area"] != "user"]
    assert [(each["by"], each["subject"], each["text"]) for each in listed[::-1]] == [
        ("admin", "key", "Set its value."),
        ("admin", "scripted", "Added it."),
        ("admin", "scripted", "Changed command and env."),
        ("admin", "fix", "Created it."),
        ("admin", "fix", "Saved revision 2, which changes concurrency."),
        ("admin", "budget", "Set it to cost 5.00 a day."),
        ("operator", "fix", "Paused it."),
        ("admin", "key", "Deleted it."),
    ]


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


def test_access_that_is_given_back_revives_no_login_or_token(visitor):
    browser, admin = visitor("operator"), visitor("admin")
    token = tokens.create("operator")
    assert browser.get("/").status_code == 200 and tokens.caller_for(token)
    for verb in ("deactivate", "activate"):
        admin.post("/people/", {"do": verb, "username": "operator"})
    assert (browser.get("/").status_code, tokens.caller_for(token)) == (302, None)
    assert admin.get("/").status_code == 200
