"""Long, failing and hostile notices, through Apprise's real plugins to doubles of Discord and Telegram."""

import re
from datetime import timedelta

import pytest
import time_machine
from apprise import Apprise, plugins
from django.utils import timezone

from loops.engine import leases
from loops.installation import secrets
from loops.models import Notice
from loops.notices import services
from loops.worker import send_notices
from tests.support.chats import URLS, Chats

LINK = "https://loops.example.com/goals/1/"
REPORTS = {
    "words": " ".join(f"w{number:04}" for number in range(1334))[:8000],
    "one word": "x" * 8000,
    "wide characters": "🎉漢" * 4000,
    "markup": ("<b>&*_@ " * 1000),
    "blank stretches": "start" + " " * 3000 + "\n" * 4992 + "end",
}


@pytest.fixture
def chats(db, settings, monkeypatch):
    settings.PUBLIC_URL = "https://loops.example.com"
    with Chats(monkeypatch) as double:
        for name, url in URLS.items():
            secrets.store(name, url)
        yield double


def store(receiver, text, **fields):
    subject = str(Notice.objects.count())
    return Notice.objects.create(
        receiver=receiver, subject=subject, text=text, path="/goals/1/", step=Notice.SEND, **fields
    )


def send_due():
    send_notices.send_due(leases.Worker("sender"))


def send_later(hours):
    with time_machine.travel(timezone.now() + timedelta(hours=hours)):
        send_due()


def statuses():
    return [notice.status for notice in Notice.with_status().order_by("id")]


def as_read(messages):
    """What a person reads in the messages, with no titles, escapes or white space."""
    bodies = [re.sub(r"\ALooptower(,\scontinued|:\s\d+\snotices)?", "", message) for message in messages]
    return re.sub(r"\\(?=\S)|[\s\u200b]", "", "".join(bodies))


@pytest.mark.parametrize("report", REPORTS)
@pytest.mark.parametrize("service", URLS)
def test_a_long_report_arrives_whole_and_in_order(chats, service, report):
    store(service, REPORTS[report], is_report=True)
    send_due()
    assert statuses() == ["sent"]
    assert as_read(chats.shown[service]) == "".join(REPORTS[report].split()) + LINK


def test_a_report_goes_on_after_the_part_that_failed_and_each_url_gets_it_once(chats):
    secrets.store("both", ", ".join(URLS.values()))
    notice = store("both", REPORTS["words"], is_report=True)
    chats.refuses = lambda service, text: service == "discord" and "w0700" in text
    for hours in (0, 1):
        send_later(hours)
    notice.refresh_from_db()
    assert notice.failure == "The receiver in the secret 'both' refused the message, with the status 500."
    chats.refuses = lambda *_: False
    send_later(2)
    assert statuses() == ["sent"]
    assert [as_read(each) for each in chats.shown.values()] == [REPORTS["words"].replace(" ", "") + LINK] * 2


def test_bad_notices_hold_no_other_and_are_given_up(chats):
    chats.refuses = lambda _, text: "bad" in text
    store("discord", "A bad report.", is_report=True)
    store("discord", "A bad title waits for approval.", attempts=Notice.max_attempts - 1)
    store("discord", "A good title waits for approval.")
    store("discord", "A good report.", is_report=True)
    send_due()
    assert statuses() == ["failing", "given_up", "sent", "sent"]
    assert as_read(chats.shown["discord"]) == f"Agoodtitlewaitsforapproval.{LINK}Agoodreport.{LINK}"


def test_a_burst_past_the_limit_is_packed_into_few_messages(chats):
    for number in range(13):
        store("discord", f"Notice {number}: {'long ' * 50}")
    send_due()
    shown = chats.shown["discord"]
    assert re.findall(r"Notice (\d+):", "".join(shown)) == [str(number) for number in range(10)]
    assert (len(shown), statuses(), "And 3 more." in shown[1]) == (2, ["sent"] * 13, True)
    assert Notice.objects.filter(was_only_counted=True).count() == 3


def test_a_url_that_asks_for_truncation_gets_one_message(chats):
    secrets.store("discord", f"{URLS['discord']}?overflow=truncate")
    store("discord", REPORTS["words"], is_report=True)
    send_due()
    assert (len(chats.shown["discord"]), statuses()) == (1, ["sent"])


def test_an_agents_text_mentions_nobody_and_holds_no_markup(chats):
    text = (
        '@everyone <@&1> <!channel> [docs](https://example.org) <a href="x">y</a>\n# Big **bold** ||x|| a_b \u202e\x1b'
    )
    for service in URLS:
        store(service, text, is_report=True)
        send_due()
    discord, telegram = chats.payloads
    assert discord["content"].replace("\u200b", "·").splitlines()[1:3] == [
        '@·everyone <·@·&1> <·!channel> [docs]·(https://example.org) <·a href="x">y<·/a>',
        r"\# Big \*\*bold\*\* \|\|x\|\| a_b " + "\ufffd\ufffd",
    ]
    assert re.findall("<[^>]*>", telegram["text"]) == ["<b>", "</b>"] and "@everyone" not in telegram["text"]


def test_the_services_that_render_markdown_are_named_as_apprise_names_them():
    assert {str(plugin.service_name) for plugin in plugins.N_MGR.plugins()} >= services.RENDER_MARKDOWN


def test_parts_fit_a_service_with_a_small_limit():
    sms = Apprise.instantiate(f"twilio://AC{'a' * 32}:{'b' * 32}@15550000000/15550000001")
    service, text, parts = services.Service("sms", sms), REPORTS["words"], []
    while text:
        body, taken = service.first_part("Looptower", text, LINK)
        parts.append(f"Looptower\r\n{body}")
        text = text[taken:]
    assert max(map(len, parts)) <= sms.body_maxlen == 160
    assert as_read(parts) == REPORTS["words"].replace(" ", "") + LINK
