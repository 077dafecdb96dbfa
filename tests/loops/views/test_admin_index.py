"""The admin's first page."""

import pytest

from loops.installation import secrets
from looptower.accounts.first_admin import link_path
from tests.loops.views.reading import words
from tests.support.tower import FIX


@pytest.fixture
def admin(tower, client):
    client.force_login(tower.user("admin"))
    return client


def test_it_counts_and_leads_to_what_an_admin_configures(tower, admin):
    secrets.store("unused", "a value")
    tower.loop(FIX, secrets={"KEY": "absent"})
    index = admin.get("/admin/")
    for figure in ("1 loop", "1 harness", "1 stored, 1 missing", "1 person has access"):
        assert figure in words(index)
    for path in ("/loops/", "/harnesses/", "/secrets/", "/people/", "/changes/", "/admin/notices/"):
        assert f'class="place" href="{path}"' in index.text and admin.get(path).status_code == 200


def test_the_addresses_of_djangos_admin_lead_to_the_pages_that_replace_them(admin):
    for former, now in {
        "harnesses/harness/add": "/new-harness/",
        "harnesses/harness/1/change": "/harnesses/",
        "loops/secret": "/secrets/",
        "loops/loop/add": "/new-loop/",
        "loops/notice": "/admin/notices/",
        "auth/user": "/people/",
        "login": "/admin/",
    }.items():
        assert admin.get(f"/admin/{former}/")["Location"] == now
        assert admin.post(f"/admin/{former}/").status_code == 404


def test_the_first_admins_link_works_once(db, client):
    replaced, link = link_path(), link_path()
    form = {"username": "ada", "password1": "a long night", "password2": "a long night"}
    assert [client.post(path, form).status_code for path in (replaced, link, link)] == [404, 302, 404]
    assert client.get("/admin/").status_code == 200
    assert link_path() is None
