"""axe and the layout on the pages for people, locked logins and notices."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from loops.installation.roles import Role
from loops.models import Loop, Notice
from looptower.accounts import people, tokens
from tests.support.tower import FIX

pytestmark = pytest.mark.slow

PAGES = ["admin/notices/", "admin/locked-logins/"]


def test_notices_and_locked_logins(look_at, tower):
    look_at(PAGES, looks=[(1440, "light")])
    now, refusal = timezone.now(), "The receiver in the secret 'team-chat' refused the message, with the status 400."
    report = "triage: an agent's report on “Sum up the night”\n\n" + "Three builds failed on the main branch.\n" * 4
    rows = [
        ("fix: “Mend the parser” waits for approval.", {"step": "", "sent_at": now}),
        ("Reminder: fix: “Mend the parser” waits for approval.", {"due_at": now + timedelta(hours=2)}),
        (report, {"is_report": True, "due_at": now + timedelta(minutes=8), "attempts": 4, "failure": refusal}),
        (f"{'long' * 16} has used 85% of its money for the day.", {"step": "", "attempts": 80, "failure": refusal}),
    ]
    for number, (text, fields) in enumerate(rows):
        Notice.objects.create(
            receiver="team-chat", subject=str(number), text=text, path="/", **{"step": Notice.SEND} | fields
        )
    tower.user("operator", "ben")
    for name in ("ben", "x" * 150) * 5:
        Client().post("/login/", {"username": name, "password": "wrong"})
    look_at(PAGES)


def test_people_and_their_questions(look_at, tower):
    ada, admin = tower.user("admin", "ada"), people.find("admin")
    tower.user("viewer", "a-very-long-name." * 8)
    people.change(tower.user("operator", "ben").username, active=False, by="ada")
    tower.dispatch(tower.loop(FIX), "Mend the parser.")
    Loop.objects.update(paused=True, paused_by="ada")
    tokens.create("ada", Role.OPERATOR, label="Release pipeline")
    people.invite("on-call", Role.OPERATOR, by="ada")
    reset_link = people.reset_password("ada", by="admin")
    look_at(["people/", f"people/{ada.pk}/remove/", f"people/{ada.pk}/reset-password/"])
    look_at([f"people/{admin.pk}/reset-password/", reset_link], looks=[(800, "dark")])
