"""Notices, through the real Apprise to a receiver on loopback."""

import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import time_machine
from django.utils import timezone

from loops.engine import autonomy
from loops.installation import heartbeats, secrets
from loops.models import Loop, Notice
from loops.notices import outgoing
from loops.worker.send_notices import send_due
from tests.support.tower import FIX

USAGE = """echo '{"looptower": "usage", "input_tokens": 1, "cost": 0.85}'"""


@pytest.fixture
def chat(tower, settings):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]
            (server.refused if server.is_down else server.messages).append(message)
            self.send_response(503 if server.is_down else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.refused, server.is_down = [], [], False
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        secrets.store("chat", f"json://127.0.0.1:{server.server_port}/room")
        settings.PUBLIC_URL = "https://loops.example.com"
        yield server
        server.shutdown()


def later(**shift):
    return time_machine.travel(timezone.now() + timedelta(**shift))


def test_a_notice_is_retried_and_a_reminder_follows_while_waiting_costs_nothing(tower, chat):
    chat.is_down = True
    goal = tower.run(f"{FIX}; echo Trust me.", notify=["chat"], limits={"time": "1m"}, text="Ask @channel.")
    tower.until(lambda: len(chat.refused) > 1)
    chat.is_down = False
    [message] = tower.until(lambda: chat.messages)
    assert (
        message
        == f"fix: “Ask @\u200bchannel.” waits for approval.\nhttps://loops.example.com/inbox/{tower.item(goal).pk}/"
    )
    for hours in (1, 2):
        with later(hours=hours):
            send_due(tower.worker)
    assert chat.messages == [message, f"Reminder: {message}"]
    with later(hours=3):
        assert tower.answer(goal, "approve").state == "completed"


def test_an_answered_item_gets_no_reminder(tower, chat, settings):
    settings.NOTIFY = ["chat"]
    goal = tower.run("echo BLOCKED: Help.")
    tower.until(lambda: chat.messages)
    tower.answer(goal, "stop")
    with later(days=1):
        send_due(tower.worker)
    assert (len(chat.messages), Notice.objects.exclude(step="").count()) == (1, 0)


def test_a_burst_is_one_message(tower, chat, settings):
    settings.RETRY_WAIT = 60
    loop = tower.loop(FIX, notify="chat")
    for number in range(13):
        outgoing.about_demotion(loop, str(number), f"Reason {number}.")
        send_due(tower.worker)
    with later(minutes=2):
        send_due(tower.worker)
    assert [message.count("was demoted") for message in chat.messages] == [1, 10]
    assert "And 2 more." in chat.messages[1]


def test_a_budget_at_its_mark_and_a_demotion_are_told_once(tower, chat):
    keys = {"notify": ["chat"], "budget": {"day": {"cost": 1}}}
    scripts = USAGE, f"{USAGE.replace('0.85', '0.01')}; {FIX}"
    loop = tower.loop(*scripts, **keys)
    autonomy.change(loop, "autonomous", by="ada", reason="A test.")
    tower.settle(tower.dispatch(loop))
    tower.loop(*scripts, protect=["x"], **keys)
    assert list(Notice.objects.order_by("id").values_list("text", flat=True)) == [
        "fix has used 85% of its money for the day.",
        "fix was demoted to scheduled. Revision 2 changes protect.",
    ]


def test_a_missing_worker_is_told_once_for_each_absence(tower, chat, settings):
    settings.NOTIFY = ["chat"]
    heartbeats.record_tick()
    for _ in range(2):
        for _ in range(outgoing.TICKS_MISSING + 3):
            outgoing.about_workers()
        verify = heartbeats.HeartbeatWriter("verify")
        outgoing.about_workers()
        verify.end()
    assert [notice.text.startswith("The verify worker is not") for notice in Notice.objects.all()] == [True, True]


def test_a_receiver_that_cannot_work_is_named_by_the_preflight(tower):
    secrets.store("chat", "not an address")
    tower.run(FIX, notify=["chat", "pager"])
    send_due(tower.worker)
    [gate] = [
        each for each in tower.api().post("/api/loops/fix/preflight").json()["gates"] if each["name"] == "notices"
    ]
    assert "'chat' does not hold an Apprise URL" in gate["detail"]
    assert "looptower secret set pager" in gate["detail"]


def test_the_installations_budget_is_told_to_every_loop_in_use_whichever_loop_spent_it(tower):
    for name in ("docs", "nightly", "retired"):
        tower.loop(FIX, name=name, notify=[f"{name}-chat"])
    Loop.objects.filter(name="retired").update(archived_at=timezone.now())
    tower.api().put("/api/budget", {"day": {"cost": 1}})
    tower.run(f"{USAGE}; {FIX}")
    assert sorted(Notice.objects.values_list("receiver", "text")) == [
        (receiver, "The installation has used 85% of its money for the day.")
        for receiver in ("docs-chat", "nightly-chat")
    ]


def test_a_renamed_loop_is_not_told_of_its_budget_again(tower):
    loop = tower.run(f"{USAGE}; {FIX}", notify=["chat"], budget={"day": {"cost": 1}}).loop
    Loop.objects.update(name="mend")
    outgoing.about_budgets(Loop.objects.get(pk=loop.pk))
    assert Notice.objects.filter(item=None).count() == 1
