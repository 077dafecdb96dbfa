"""The signed export on a loop's page and in the API."""

import pytest
import time_machine
from click.testing import CliRunner
from django.utils import timezone

from loops.models import Loop
from loops.reporting import receipt_export
from looptower.cli import main
from receipts import chain
from receipts.envelopes import VerificationError
from receipts.models import Head
from tests.support.tower import FIX

pytestmark = pytest.mark.portable

PAGE, ROUTE = "/loops/renamed/receipts/export/", "/api/loops/renamed/receipts/export"


@pytest.fixture
def loop(tower, client):
    """A loop with five receipts, which was renamed after they were signed."""
    made = tower.loop(FIX)
    for number in range(5):
        facts = {"from": "manual", "to": "scheduled", "by": "ada", "reason": "Größe"}
        chain.append(made.chain, kind="autonomy", subject=str(number), goal="", facts=facts)
    Loop.objects.update(name="renamed")
    client.force_login(tower.user("viewer"))
    return made


def test_the_page_and_the_api_stream_the_commands_bytes(tower, client, loop, tmp_path, monkeypatch):
    monkeypatch.setattr(receipt_export, "LINES_PER_CHUNK", 2)
    with time_machine.travel(timezone.now(), tick=False):
        printed = CliRunner().invoke(main, ["receipts", "export", "renamed"]).stdout_bytes
        chunks = list(client.get(PAGE).streaming_content)
        assert len(chunks) == 3 and b"".join(chunks) == tower.api("viewer").get(ROUTE).getvalue() == printed
    (tmp_path / "key.pem").write_bytes(client.get("/receipts/key.pem").content)
    done = CliRunner().invoke(main, ["receipts", "verify", "-", "--key", str(tmp_path / "key.pem")], input=printed)
    assert done.exit_code == 0 and printed.count(b"\n") == 6
    assert PAGE in client.get("/receipts/?loop=renamed").text and PAGE not in client.get("/receipts/").text


def test_an_export_needs_a_login_and_a_loop(tower, client, loop):
    assert tower.api("viewer").get("/api/loops/unknown/receipts/export").status_code == 404
    client.logout()
    assert (client.get(PAGE).status_code, client.get(ROUTE).status_code) == (302, 401)


def test_a_broken_chain_is_refused_or_broken_off(tower, client, loop, monkeypatch):
    Head.objects.filter(name=f"receipts:{loop.chain}").update(position=9)
    for response in (client.get(PAGE), tower.api("viewer").get(ROUTE)):
        assert response.status_code == 409 and "some were removed" in response.text
    monkeypatch.setattr(receipt_export, "LINES_PER_CHUNK", 2)
    with pytest.raises(VerificationError):
        client.get(PAGE).getvalue()
