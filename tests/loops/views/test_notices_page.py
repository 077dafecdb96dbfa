"""The admin's page of notices."""

from datetime import timedelta

import pytest
from django.utils import timezone

from loops.models import Change, Notice
from tests.loops.views.reading import words

PAGE = "/admin/notices/"


@pytest.fixture
def admin(visitor):
    return visitor("admin")


def notice(subject, **fields):
    defaults = {"receiver": "chat", "subject": subject, "text": subject, "path": "/", "step": Notice.SEND}
    return Notice.objects.create(**defaults | fields)


def statuses():
    return dict(Notice.with_status().values_list("subject", "status"))


def test_each_notice_shows_its_status_and_why_it_failed(admin):
    assert "No notices yet" in words(admin.get(PAGE))
    soon = timezone.now() + timedelta(minutes=10)
    notice("<b>arrived</b>", step="", sent_at=timezone.now())
    notice("later", due_at=soon, receiver="mail")
    notice("stuck", due_at=soon, attempts=3, failure="It answered 503.")
    notice("lost", step="", attempts=80, failure="It answered 400.")
    shown = words(admin.get(PAGE))
    assert "All 4 Failing 1 Given up 1 Waiting 1 Sent 1" in shown and "2 notices have not arrived" in shown
    assert "<b>arrived</b> To chat · sent just now" in shown
    assert "stuck To chat · failed 3 times · next attempt in 10m It answered 503." in shown
    assert "lost To chat · failed 80 times, and is not tried again It answered 400." in shown
    assert "stuck" not in words(admin.get(PAGE, {"status": "sent"})) + words(admin.get(PAGE, {"receiver": "mail"}))
    assert admin.get(PAGE, {"status": "lost"}).status_code == 422


def test_sending_again_is_recorded_and_a_second_click_changes_nothing(admin):
    sent = notice("sent", step="", sent_at=timezone.now(), delivered={"0": 4})
    notice("lost", step="", attempts=80, failure="No.", delivered={"0": 2})
    replies = [words(admin.post(PAGE, {"notice": sent.pk}, follow=True)) for _ in range(2)]
    assert "will be sent to chat again" in replies[0] and "already waiting" in replies[1]
    assert statuses() == {"sent": "waiting", "lost": "given_up"}
    admin.post(PAGE, {"do": "failed"})
    assert statuses() == {"sent": "waiting", "lost": "waiting"}
    assert dict(Notice.objects.values_list("subject", "delivered")) == {"sent": {}, "lost": {"0": 2}}
    assert list(Change.objects.filter(subject="notices").order_by("id").values_list("by", "text")) == [
        ("admin", f"Sent notice {sent.pk} to chat again."),
        ("admin", "Sent 1 failed notice again."),
    ]


def test_a_notice_about_an_answered_item_is_not_sent_again(admin, tower, approval):
    reminder = notice("reminder", item=approval, due_at=timezone.now() + timedelta(hours=1), failure="No.")
    tower.answer(approval.goal, "stop")
    assert "nothing left to tell" in words(admin.post(PAGE, {"notice": reminder.pk}, follow=True))
    assert statuses() == {"reminder": "dropped"}
