"""The rules for people, which hold for pages, the API and commands alike."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.utils import timezone

from loops.errors import Forbidden, Refused, UserError
from loops.installation.roles import Caller, Role, role_of
from loops.models import Change
from looptower.accounts import first_admin, people, tokens
from looptower.accounts.models import Invitation, Token
from receipts.canonical import digest
from tests.loops.views.reading import field, words
from tests.support.tower import FIX

PASSWORD = {"new_password1": "a long night", "new_password2": "a long night"}
# Each pair is one name: in another case, in full-width letters, decomposed, and with letters that fold unevenly.
SPELLINGS = [
    ("ops", "Ops"),
    ("ops", "\uff2f\uff50\uff53"),
    ("zoë", "ZOE\u0308"),
    ("straße", "STRASSE"),
    ("iris", "\u0131ris"),
]


def at_once(*calls):
    """Runs each call in a thread and a connection of its own. Returns how many were not refused."""
    start = threading.Barrier(len(calls))

    def run(call):
        start.wait()
        try:
            call()
        except UserError:
            return False
        finally:
            connection.close()
        return True

    with ThreadPoolExecutor(len(calls)) as pool:
        return sum(pool.map(run, calls))


def old_invitation(name, role="viewer"):
    """Stores an invitation with no check of its name, as the first release did. Returns its link."""
    token, expiry = f"token{Invitation.objects.count()}", timezone.now() + timedelta(days=1)
    Invitation.objects.create(username=name, role=role, digest=digest(token), by="root", expires_at=expiry)
    return f"/join/{token}/"


@pytest.mark.parametrize(("first", "second"), SPELLINGS)
def test_another_spelling_of_a_name_is_refused(db, first, second):
    link = people.invite(first, Role.VIEWER, by="root")
    for holder in ("is invited already", "There is already a user"):
        with pytest.raises(Refused, match=holder):
            people.invite(second, Role.VIEWER, by="root")
        with pytest.raises(Refused, match=holder):
            tokens.create(second.upper())
        Client().post(link, PASSWORD)
    assert [user.username for user in User.objects.all()] == [first]


def test_an_invitation_never_opens_an_account_that_exists(tower, visitor):
    admin, api = visitor("admin"), tower.api()
    for name in ("Admin", "admin"):
        page = admin.post("/people/", {"do": "invite", "username": name, "role": "operator"})
        assert (page.status_code, api.post("/api/invitations", {"name": name}).status_code) == (409, 409)
        assert f'name="username" value="{name}" required' in page.text and 'value="operator" checked' in page.text
    assert not Invitation.objects.exists()
    assert Client().post(old_invitation("admin"), PASSWORD).status_code == 404


def test_two_spellings_that_an_earlier_release_stored_stay_usable(tower, visitor):
    admin, upper, lower = visitor("admin"), tower.user("viewer", "Ops"), tower.user("operator", "ops")
    assert [tokens.caller_for(tokens.create(name)) for name in ("Ops", "ops")] == [
        Caller("Ops", Role.VIEWER),
        Caller("ops", Role.OPERATOR),
    ]
    guest = Client()
    guest.post(people.reset_password("Ops", by="admin"), PASSWORD)
    assert "You are Ops, with the viewer role" in words(guest.get("/account/"))
    admin.post(f"/people/{upper.pk}/remove/")
    assert list(User.objects.filter(is_active=True).exclude(username="admin")) == [lower]
    links = [old_invitation(name) for name in ("Dev", "dev")]
    assert [Client().post(link, PASSWORD).status_code for link in links] == [302, 404]


def test_a_password_reset_is_asked_for_and_keeps_the_role(tower, visitor):
    admin, old_login, guest = visitor("admin"), visitor("operator", "ada"), Client()
    page = f"/people/{people.find('ada').pk}/reset-password/"
    assert "can log in as ada, with the operator role" in words(admin.get(page)) and not Invitation.objects.exists()
    link = re.search(r'id="link"[^>]*>http://testserver([^<]+)<', admin.post(page).text)[1]
    assert "ada Link for a new password, made by admin" in words(admin.get("/people/"))
    assert field(guest.get(link), "username") == "ada" and old_login.get("/account/").status_code == 200
    assert [guest.post(link, PASSWORD).status_code for _ in range(2)] == [302, 404]
    assert "You are ada, with the operator role" in words(guest.get("/account/"))
    assert old_login.get("/account/").status_code == 302


def test_a_reset_link_ends_with_a_change_of_role_access_or_password(tower):
    api, ada = tower.api(), tower.user("viewer", "ada")
    endings = [
        lambda: people.save_password(ada),
        lambda: api.put("/api/users/ada", {"role": "operator"}),
        lambda: api.put("/api/users/ada", {"active": False}),
    ]
    for end in endings:
        link = api.post("/api/users/ada/password-reset").json()["url"]
        assert Client().get(link).status_code == 200
        end()
        assert Client().get(link).status_code == 404
    assert [api.post(f"/api/users/{name}/password-reset").status_code for name in ("ada", "Ada")] == [409, 404]


def test_a_token_cannot_revoke_a_stronger_one_of_its_owner(tower):
    secrets = {role: tokens.create("ada", role) for role in reversed(Role)}
    ids = {Role.named(token.role): token.pk for token in Token.objects.all()}

    def revoke(target, by):
        return Client().delete(f"/api/tokens/{ids[target]}", headers={"Authorization": f"Bearer {secrets[by]}"})

    pairs = [(Role.ADMIN, Role.VIEWER), (Role.OPERATOR, Role.VIEWER), (Role.ADMIN, Role.OPERATOR)]
    assert [revoke(*pair).status_code for pair in [*pairs, (Role.VIEWER, Role.OPERATOR)]] == [403, 403, 403, 204]
    # After a demotion, she can still revoke what she made before it.
    tower.user("admin")
    people.change("ada", role=Role.VIEWER, by="admin")
    tokens.revoke(ids[Role.ADMIN], Caller("ada", Role.VIEWER))
    assert tokens.caller_for(secrets[Role.ADMIN]) is None


def test_a_removed_user_gets_no_token_and_keeps_none_from_an_earlier_release(visitor):
    browser, token = visitor("operator", "ada"), tokens.create("ada")
    User.objects.update(is_active=False)
    with pytest.raises(Refused, match="ada has no access"):
        tokens.create("ada", Role.ADMIN)
    assert role_of(people.change("ada", active=True, by="root")) is Role.OPERATOR
    assert (browser.get("/").status_code, tokens.caller_for(token)) == (302, None)


def test_removing_a_person_first_names_what_depends_on_them(tower, visitor):
    admin, ada = visitor("admin"), visitor("admin", "ada")
    tower.dispatch(tower.loop(FIX), "Mend the <b>parser</b>.")
    ada.post("/loops/fix/pause/")
    tokens.create("ada", Role.OPERATOR, label="Release pipeline")
    people.invite("on-call", Role.OPERATOR, by="ada")
    page = f"/people/{people.find('ada').pk}/remove/"
    shown = words(admin.get(page))
    for named in ("1 open login ends", "Release pipeline", "on-call", "Mend the <b>parser</b>.", "stay paused. fix"):
        assert named in shown
    assert people.find("ada").is_active
    assert "ada no longer has access" in words(admin.post(page, follow=True))
    assert (people.find("ada").is_active, Token.objects.count(), people.open_links()) == (False, 0, [])
    assert "admin cannot be removed" in words(admin.get(f"/people/{people.find('admin').pk}/remove/"))


def test_an_admin_who_removes_herself_is_logged_out(tower, visitor):
    tower.user("admin")
    assert visitor("admin", "ada").post(f"/people/{people.find('ada').pk}/remove/").url == "/login/"


@pytest.mark.portable
def test_requests_at_once_leave_one_admin_and_one_spelling(tower):
    for number in range(5):
        for name in ("ada", "ben"):
            tower.user("admin", name)
        User.objects.update(is_active=True)
        allowed = at_once(
            lambda: people.change("ada", role=Role.VIEWER, by="ada"),
            lambda: people.change("ben", active=False, by="ben"),
        )
        assert (allowed, people.admins().count()) == (1, 1)
        invites = [lambda name=f"{name}{number}": people.invite(name, Role.VIEWER, by="root") for name in ("Op", "op")]
        assert at_once(*invites) == 1


def test_a_request_that_began_before_a_demotion_does_not_undo_it(tower):
    tower.user("admin")
    as_read, caller = tower.user("admin", "ada"), Caller("ada", Role.ADMIN)
    people.change("ada", role=Role.VIEWER, by="admin")
    people.save_password(as_read)
    with pytest.raises(Forbidden):
        tokens.create_own(caller, Role.ADMIN, label="")
    assert role_of(people.find("ada")) is Role.VIEWER


def test_every_way_to_a_role_is_recorded(db, client):
    tokens.create("ada", by="root")
    tokens.create("ada", Role.OPERATOR, by="root")
    link, password = first_admin.link_path(), {"password1": "a long night", "password2": "a long night"}
    for name in ("Looptower", "ADA"):
        assert client.post(link, password | {"username": name}).status_code == 200
    assert client.post(link, password | {"username": "ada"}).status_code == 302
    assert people.find("ada").check_password("a long night")
    assert list(Change.objects.filter(text__regex="^Added|role from").order_by("id").values_list("by", "text")) == [
        ("root", "Added as viewer."),
        ("root", "Changed the role from viewer to operator."),
        ("ada", "Changed the role from operator to admin."),
    ]


def test_inviting_an_existing_admin_names_the_command_that_resets_a_password(db):
    people.add("ada", Role.ADMIN, by="root")
    with pytest.raises(Refused, match="looptower reset-password"):
        people.invite("ada", Role.VIEWER, by="ada")
