"""Invitations, roles, tokens, and the record of changes."""

import re
from datetime import timedelta

import pytest
import time_machine
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from loops.models import Change
from looptower.accounts import tokens
from looptower.accounts.models import Token
from tests.loops.views.reading import words
from tests.support.tower import FIX

PASSWORD = {"new_password1": "a long night", "new_password2": "a long night"}


@pytest.fixture
def admin(visitor):
    return visitor("admin")


def remove(admin, name):
    return admin.post(f"/people/{User.objects.get(username=name).pk}/remove/")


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
    remove(admin, "ada")
    assert reach() == [302, 302, 401, 401]
    for refusal in (
        remove(admin, "admin"),
        admin.post("/people/", {"do": "role", "role": "viewer", "username": "admin"}),
    ):
        assert refusal.status_code == 409 and "the last admin" in words(refusal)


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
    admin.post("/secrets/key/delete/")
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


def test_access_that_is_given_back_revives_no_login_or_token(visitor):
    browser, admin = visitor("operator"), visitor("admin")
    token = tokens.create("operator")
    assert browser.get("/").status_code == 200 and tokens.caller_for(token)
    remove(admin, "operator")
    admin.post("/people/", {"do": "activate", "username": "operator"})
    assert (browser.get("/").status_code, tokens.caller_for(token)) == (302, None)
    assert admin.get("/").status_code == 200
