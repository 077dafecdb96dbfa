"""The admin's page of locked logins, against the locks that django-axes really makes."""

from datetime import timedelta

import time_machine
from django.test import Client
from django.utils import timezone

from loops.models import Change
from looptower.accounts import throttling
from tests.loops.views.reading import words

PAGE = "/admin/locked-logins/"


def log_in(name, password="wrong", browser="one"):
    return Client(HTTP_USER_AGENT=browser).post("/login/", {"username": name, "password": password}).status_code


def test_a_locked_name_is_listed_until_an_admin_unlocks_it(tower, visitor):
    admin, ada = visitor("admin"), tower.user("viewer", "ada")
    ada.set_password("a long night")
    ada.save()
    for name, times in (("ada", 5), ("<b>root</b>", 5), ("ben", 4)):
        for _ in range(times):
            log_in(name)
    shown = words(admin.get(PAGE))
    assert "ada 5 wrong passwords from 127.0.0.1" in shown and "<b>root</b>No such user" in shown and "ben" not in shown
    assert "no longer locked" in words(admin.post(PAGE, {"username": ""}, follow=True))
    assert log_in("ada", "a long night") == 429
    for _ in range(2):
        admin.post(PAGE, {"username": "ada"})
    assert log_in("ada", "a long night") == 302
    assert [lock.name for lock in throttling.locks()] == ["<b>root</b>"]
    assert list(Change.objects.values_list("by", "subject", "text")) == [("admin", "ada", "Unlocked the login.")]


def test_a_lock_from_several_browsers_ends_when_the_page_says(db):
    for _ in range(3):
        log_in("ada")
    with time_machine.travel(timezone.now() + timedelta(minutes=3)):
        assert [log_in("ada", browser="two") for _ in range(2)] == [200, 429]
        [lock] = throttling.locks()
    with time_machine.travel(lock.ends_at - timedelta(seconds=5)):
        assert (log_in("ada"), len(throttling.locks())) == (429, 1)
    with time_machine.travel(lock.ends_at + timedelta(seconds=5)):
        assert (throttling.locks(), log_in("ada")) == ([], 200)
