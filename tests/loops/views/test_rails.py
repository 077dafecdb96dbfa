"""The pages of rails, rules and harnesses, with a scripted ACP agent."""

import pytest

from loops.models import Block
from tests.loops.views.reading import words
from tests.support import busy

pytestmark = pytest.mark.portable


def test_a_blocked_call_is_shown_whole_and_can_be_allowed_once(tower, operator):
    item = busy.a_blocked_call(tower)
    page = words(operator.get(item.get_absolute_url()))
    assert "kubectl rollout restart deploy/shop" in page and "Allow this call once" in page
    reply = operator.post(
        f"{item.get_absolute_url()}answer/", {"action": "approve", "version": item.version}, follow=True
    )
    assert "Allowed once" in words(reply)
    item.goal.refresh_from_db()
    assert item.goal.state == "queued"


def test_a_loops_pages_list_blocks_and_wishes_as_text(tower, operator):
    busy.a_blocked_call(tower)
    Block.objects.filter(rail="production").update(call="<img src=x>", detail="<img src=y>")
    page = operator.get("/loops/shop/rails/")
    assert "git push origin main" in words(page) and "&lt;img src=x" in page.text and "<img src=x" not in page.text
    assert "<img src=y" not in page.text
    assert "Always keep the change small." in words(operator.get("/loops/shop/"))


def test_only_an_admin_tests_a_harness(agents, visitor):
    agents.add("acp")
    viewer = visitor("viewer")
    assert viewer.get("/harnesses/agent/").status_code == 200
    assert viewer.post("/harnesses/agent/test/").status_code == 403
    assert visitor("admin").post("/harnesses/agent/test/", follow=True).status_code == 200
