"""A pull request's forge is bound by its approval, and a push is told of even if the pull request is refused.

The forge is a test double of GitHub, in front of a real git server.
"""

import pytest

from loops.errors import Stale
from loops.goals import inbox
from loops.installation import secrets
from loops.models import Goal
from tests.loops.triggers.support import SECRET, post, signed
from tests.loops.views.reading import words
from tests.support.github import GitHub

pytestmark = pytest.mark.slow


def test_a_push_whose_pull_request_is_refused_is_named_on_the_item_and_the_goal(github, client):
    tower = github.tower
    client.force_login(tower.user("operator"))
    github.loop(branch="side")
    issue, goal = github.verified()
    github.hub.fail("POST /repos/acme/app/pulls", 403)
    item = tower.item(github.approve(goal))
    commit = github.git.tip("side")
    pushed = f"The commit {commit[:10]} was pushed to the branch side."
    assert item.detail.startswith(f"{pushed} Its pull request could not be opened") and not github.hub.pulls
    assert f"Stop goal Nothing more is published. {pushed}" in words(client.get(item.get_absolute_url()))
    assert pushed in words(client.get(f"/goals/{goal.id}/cancel/"))

    # A second attempt, at another branch, fails before its push. The first push is still told of.
    github.loop(branch="side/below")
    assert tower.item(tower.answer(goal, "continue")).detail.startswith(
        f"The verified work could not be published. {pushed}"
    )

    goal = tower.answer(goal, "stop")
    github.written()
    assert goal.detail == f"Stopped by ada. Its work is kept. {pushed}"
    for page in (goal, item):
        shown = words(client.get(page.get_absolute_url()))
        assert f"Repository {github.git.url} Branch side got the commit {commit[:10]}" in shown
        assert "Nothing is published" not in shown
    assert tower.api().get(f"/api/goals/{goal.id}").json()["pushed"] == [{"branch": "side", "commit": commit}]
    assert tower.api().get("/api/goals").json()["items"][0]["pushed"] == [{"branch": "side", "commit": commit}]
    [comment] = github.hub.comments(issue)
    assert "The commit below is on the branch side" in comment and "not published" not in comment


def test_the_pull_request_is_opened_on_the_forge_that_was_approved(github):
    with GitHub(github.git) as other:
        elsewhere = {"secret": "github-token", "api_url": other.url}
        github.loop(forge=elsewhere)
        _, goal = github.verified()
        item = github.tower.item(goal)
        github.loop()
        with pytest.raises(Stale, match="The destination has changed"):
            inbox.answer(item.pk, "approve", version=item.version, by="ben")

        receipt = inbox.answer(item.pk, "approve", version=github.tower.item(goal).version, by="ben")
        github.loop(forge=elsewhere)
        assert github.tower.settle(goal).state == "completed"
        assert receipt.body["destination"]["forge"] == {"project": "acme/app", "api_url": github.hub.url}
        assert (len(github.hub.pulls), other.pulls) == (1, [])


def test_a_webhooks_comment_is_posted_on_the_forge_that_was_approved(github):
    secrets.store("hook", SECRET)
    keys = {"publish": "comment", "triggers": [{"name": "hook", "webhook": "github", "secret": "hook"}]}
    github.loop(**keys)
    issue = github.hub.add("Fix the answer")
    about = {"number": 1, "user": {"login": "maria"}, "author_association": "OWNER"}
    payload = {"action": "opened", "repository": {"full_name": "acme/app"}, "issue": about, "sender": about["user"]}
    assert post(*signed("github", payload, event="issues")).status_code == 202
    goal = github.tower.settle(github.tower.until(Goal.objects.first))

    item = github.tower.item(goal)
    receipt = inbox.answer(item.pk, "approve", version=item.version, by="ben")
    with GitHub(github.git) as other:
        namesake = other.add("Another issue with the same number")
        github.loop(forge={"secret": "github-token", "api_url": other.url}, **keys)
        assert github.tower.settle(goal).state == "completed"
        assert receipt.body["destination"]["issue"] == "#1"
        assert (len(github.hub.comments(issue)), other.comments(namesake)) == (1, [])
