"""What a commit leaves out is named beside its diff. Every agent here is a script."""

import pytest
from django.urls import reverse

from loops.models import Delta
from receipts import chain
from tests.support.tower import FILES, FIX

pytestmark = pytest.mark.slow

CHECKS = [{"name": "tests", "run": "echo resolved > uv.lock; sh check.sh"}]


def named_on(client, url):
    page = client.get(url).content.decode()
    return page.partition('<section id="left-out">')[2].partition("</section>")[0]


def test_a_file_that_the_checks_write_too_is_named_on_each_page_with_the_diff(tower, client):
    goal = tower.run(f"echo mine > uv.lock; mkdir __pycache__; touch __pycache__/a.pyc; {FIX}", checks=CHECKS)
    assert [file["path"] for file in goal.artifact.files] == ["answer.txt"]
    client.force_login(tower.user())
    changes, receipt = reverse("goal-changes", args=[goal.id]), chain.of_goal(goal.id).get()
    for url in (
        tower.item(goal).get_absolute_url(),
        changes,
        f"{changes}?iteration=1",
        reverse("receipt", args=[receipt.id]),
    ):
        assert "<p><code>uv.lock</code></p>" in named_on(client, url)


def test_storing_the_work_again_is_not_shown_as_the_agents_change(tower):
    goal = tower.run(f"echo mine > uv.lock; {FIX}", checks=CHECKS)
    assert not Delta.objects.filter(iteration__goal=goal).exists()


def test_each_iteration_has_its_own_list_and_a_long_one_is_cut_with_a_count(tower, client):
    pipes = "for n in $(seq 100 159); do mkfifo $n.pipe; done"
    goal = tower.run(pipes, "rm *.pipe", limits={"iterations": 2, "repeats": 5})
    client.force_login(tower.user())
    changes = reverse("goal-changes", args=[goal.id])
    assert "<code>149.pipe</code> and 10 more" in named_on(client, f"{changes}?iteration=1")
    assert named_on(client, f"{changes}?iteration=2") == ""


def test_a_file_under_a_lifted_rule_is_verified_with_the_rest(tower):
    work = f"mkdir -p web/lib; echo true > web/lib/api.sh; : > .gitignore; git add -A; git commit -qm API; {FIX}"
    goal = tower.run(work, files=FILES | {".gitignore": "lib/\n"})
    assert [file["path"] for file in goal.artifact.files] == [".gitignore", "answer.txt", "web/lib/api.sh"]
