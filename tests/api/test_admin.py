"""Django's admin validates as the commands and the API do."""

import pytest

from harnesses.models import Harness
from loops import secrets
from loops.models import Loop, Secret
from looptower.accounts.first_admin import link_path
from tests.support.tower import FIX


@pytest.fixture
def admin(tower, client):
    client.force_login(tower.user("admin"))
    return client


def test_a_loop_is_added_and_revised_only_when_it_is_right(tower, admin):
    tower.harness(FIX)
    refused = admin.post("/admin/loops/loop/add/", {"source": tower.source(base="mian")})
    assert "mian" in refused.context["errors"].as_text()
    assert not Loop.objects.exists()

    admin.post("/admin/loops/loop/add/", {"source": tower.source()})
    change = f"/admin/loops/loop/{Loop.objects.get().pk}/change/"
    for source, revision in [(tower.source().replace("\n", "\r\n"), 1), (tower.source(goal="Other."), 2)]:
        assert admin.post(change, {"source": source}).status_code == 302
        assert Loop.objects.get().revision.number == revision


@pytest.mark.parametrize("wrong", [{"command": '"agent --fast"'}, {"command": ""}, {"env": '{"A B": "c"}'}])
def test_a_harness_is_stored_only_when_it_is_right(admin, wrong):
    right = {"name": "mine", "kind": "command", "command": '["agent"]', "capacity": 1, "billing": "metered"}
    assert admin.post("/admin/harnesses/harness/add/", right | wrong).status_code == 200
    assert not Harness.objects.exists()
    assert admin.post("/admin/harnesses/harness/add/", right).status_code == 302


def test_a_secret_is_encrypted_and_never_shown(admin):
    admin.post("/admin/loops/secret/add/", {"name": "key", "value": "open sesame"})
    stored = Secret.objects.get()
    assert secrets.fill({"KEY": "key"}) == {"KEY": "open sesame"}
    assert "sesame" not in stored.ciphertext + admin.get(f"/admin/loops/secret/{stored.pk}/change/").text


def test_the_first_admins_link_works_once(db, client):
    replaced, link = link_path(), link_path()
    form = {"username": "ada", "password1": "a long night", "password2": "a long night"}
    assert [client.post(path, form).status_code for path in (replaced, link, link)] == [404, 302, 404]
    assert client.get("/admin/").status_code == 200
    assert link_path() is None
