"""Notices through Apprise to a real SMTP server on loopback: aiosmtpd."""

import email
import email.policy

import pytest
from aiosmtpd.controller import Controller

from loops.installation import secrets
from loops.models import Notice
from tests.support.installation import free_port

pytestmark = pytest.mark.slow

# Lines that would end the message or add a recipient, if they were taken for anything but text.
HOSTILE = "Bcc: eve@example.org\n\n.\nRCPT TO:<eve@example.org>\n<script>alert(1)</script>\n"
REPORT = (HOSTILE + "".join(f"Línea {number}.\n" for number in range(1000)))[:7999] + "!"


class Mailbox:
    def __init__(self):
        self.is_full, self.envelopes = False, []

    async def handle_DATA(self, server, session, envelope):
        if self.is_full:
            return "452 Insufficient storage"
        self.envelopes.append(envelope)
        return "250 OK"


@pytest.fixture
def mailbox(tower, settings):
    mailbox, port = Mailbox(), free_port()
    server = Controller(mailbox, hostname="127.0.0.1", port=port, server_hostname="localhost", ready_timeout=60)
    server.start()
    secrets.store("mail", f"mailto://127.0.0.1:{port}?from=loops@example.com&to=team@example.com")
    settings.PUBLIC_URL = "https://loops.example.com"
    yield mailbox
    server.stop()


def test_an_approval_and_then_its_report_arrive_as_plain_mail(tower, mailbox, tmp_path):
    (tmp_path / "report").write_text(REPORT)
    mailbox.is_full = True
    keys = {"notify": ["mail"], "output": "report", "publish": "notice", "checks": [{"name": "tests", "run": "true"}]}
    goal = tower.run(f'cp {tmp_path}/report "$LOOPTOWER_REPORT_FILE"', text="Sum up the night.", **keys)
    item = tower.item(goal)
    tower.until(lambda: Notice.with_status().filter(status="failing").exists())
    mailbox.is_full = False
    tower.until(lambda: mailbox.envelopes)
    tower.answer(goal, "approve")
    tower.until(lambda: len(mailbox.envelopes) == 2)

    assert [envelope.rcpt_tos for envelope in mailbox.envelopes] == [["team@example.com"]] * 2
    mails = [email.message_from_bytes(each.content, policy=email.policy.default) for each in mailbox.envelopes]
    assert [(mail["Subject"], mail["Bcc"], mail.get_content_type()) for mail in mails] == [
        ("Looptower", None, "text/plain")
    ] * 2
    approval, report = (mail.get_content().replace("\r\n", "\n").replace("\u200b", "").strip() for mail in mails)
    assert approval == f"fix: “Sum up the night.” waits for approval.\nhttps://loops.example.com/inbox/{item.pk}/"
    assert REPORT in report and report.endswith(f"https://loops.example.com/goals/{goal.id}/")
