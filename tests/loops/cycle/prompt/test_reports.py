"""Results that are documents, with scripted agents."""

import hashlib
import json

import pytest

from loops.installation import secrets
from loops.models import ArtifactContent, Notice
from loops.reporting.diffs.markdown import as_html
from receipts.models import Receipt
from receipts.statements import of_receipt
from tests.loops.cycle.prompt.support import REPORTS, writes
from tests.loops.triggers.queues.support import Team
from tests.loops.views.reading import words
from tests.support.repos import git
from tests.support.tower import FIX

GOOD = "# Findings\n\nAll is well, @ada.\n"


def test_checks_reviewer_approval_and_receipt_bind_to_the_reports_digest(tower, client):
    secrets.store("chat", "json://127.0.0.1:9/room")
    tower.harness("grep -q 'All is well' && echo VERDICT: pass", name="reviewer")
    checks = [*REPORTS["checks"], {"name": "review", "reviewer": "reviewer", "criteria": "It is true."}]
    scripts = FIX, writes("REPORT", "A draft.\n"), writes("REPORT", GOOD), "true", writes("REPORT", "More.\n", ">>")
    goal = tower.run(*scripts, output="report", checks=checks, notify="chat", sandbox="auto")
    assert tower.decisions(goal) == [("continue", "checks_failed")] * 2 + [("complete", "verified")]
    assert (goal.artifact.report, goal.artifact.files) == (GOOD, [])

    goal = tower.answer(goal, "send_back", note="Say more.")
    assert tower.decisions(goal)[3:] == [("continue", "no_change"), ("complete", "verified")]
    client.force_login(tower.user("operator"))
    page = client.get(tower.item(goal).get_absolute_url())
    assert "<h3>Findings</h3>" in page.text and "Approve and send" in words(page)

    digest, receipt = hashlib.sha256(f"{GOOD}More.\n".encode()).hexdigest(), tower.receipts(goal)[-1]
    fetched = tower.api("viewer").get(f"/api/iterations/{receipt['iteration']['id']}/report").content
    assert receipt["artifact"]["report"] == hashlib.sha256(fetched).hexdigest() == digest
    stored = Receipt.objects.get(kind="iteration", subject=receipt["iteration"]["id"])
    assert json.loads(of_receipt(json.dumps(stored.body)))["subject"][0]["digest"] == {"sha256": digest}

    goal = tower.answer(goal, "approve")
    assert tower.receipts(goal, "answer")[-1]["artifact"]["report"] == digest
    assert (goal.reason, Notice.objects.filter(text__contains="All is well").count()) == ("published", 1)
    assert git(tower.repo, "branch", "--format=%(refname:short)").split() == ["main"]


def test_a_report_that_was_altered_is_neither_shown_nor_published(tower, client):
    secrets.store("chat", "json://127.0.0.1:9/room")
    goal = tower.run(writes("REPORT", GOOD), notify="chat", **REPORTS)
    ArtifactContent.objects.update(report="Forged.")
    client.force_login(tower.user("operator"))
    shown = words(client.get(tower.item(goal).get_absolute_url()))
    assert "it was altered" in shown and "Forged" not in shown
    assert tower.answer(goal, "approve").state == "escalated"
    assert not Notice.objects.filter(text__contains="Forged").exists()


@pytest.mark.parametrize(
    ("script", "phrase"),
    [
        (writes("REPORT", " \n"), "no new report was written"),
        ('head -c 2000000 /dev/zero | tr "\\0" x > "$LOOPTOWER_REPORT_FILE"', "larger than 1 MiB"),
        (writes("REPORT", "a-long-secret-value"), "secret's value was in the report"),
    ],
)
def test_a_report_that_is_empty_or_huge_or_holds_a_secret_does_not_complete(tower, script, phrase):
    secrets.store("token", "a-long-secret-value")
    goal = tower.run(script, output="report", checks=[{"name": "any", "run": "true"}], limits={"iterations": 1})
    assert (goal.reason, phrase in goal.detail) == ("budget", True)
    assert "a-long-secret-value" not in goal.artifact.report


def test_a_report_as_a_comment_mentions_nobody(tower):
    with Team(tower, "github") as team:
        team.loop(writes("REPORT", GOOD), publish="comment", **REPORTS)
        item, goal = team.verified()
        assert team.approve(goal).reason == "published"
        [comment] = team.hub.comments(item)
    assert "> All is well, @\u200bada." in comment and goal.artifact.report_digest in comment


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<script>alert(1)</script>", "<p>&lt;script&gt;alert(1)&lt;/script&gt;</p>"),
        (
            "[a](javascript:alert(1)) [b](/stop/) [c](//example.com)",
            "<p>[a](javascript:alert(1)) [b](/stop/) [c](//example.com)</p>",
        ),
        (
            '![a](https://example.com/a "Safe")',
            '<p>!<a href="https://example.com/a" title="https://example.com/a" rel="nofollow noreferrer">a</a></p>',
        ),
        ("[hidden]: https://example.com", "<p>[hidden]: https://example.com</p>"),
        ("```flag\nx\n```", '<pre><code class="language-flag">x\n</code></pre>'),
        ("> " * 30 + "deep", "<pre>" + "&gt; " * 30 + "deep</pre>"),
    ],
)
def test_a_report_runs_nothing_loads_nothing_and_hides_nothing(text, shown):
    assert as_html(text).strip() == shown


def test_a_table_needs_no_inline_style():
    assert "<th>a</th>" in as_html("| a |\n|--:|\n| 1 |")


@pytest.mark.parametrize("quote", ["", "> "])
def test_short_rows_cannot_ask_for_cells_without_end(quote):
    table = "".join(f"{quote}{line}\n" for line in ["|a" * 180, "|-" * 180, *"x" * 360])
    assert as_html(table).startswith("<pre>") and "<table>" in as_html(table[:800])
