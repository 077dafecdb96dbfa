from receipts import chain
from receipts.models import Receipt
from tests.loops.views.reading import HTMX, next_request, words
from tests.support.repos import git
from tests.support.tower import FILES, FIX


def receipt_of(client, goal):
    return client.get(f"/receipts/{chain.of_goal(goal.id).last().id}/")


def test_receipts_give_the_verdict_the_approver_and_an_unknown_cost(tower, operator, approval):
    tower.answer(approval.goal, "approve", note="Ship it")
    refused, verified, answered = (
        words(operator.get(f"/receipts/{each.id}/")) for each in chain.of_goal(approval.goal_id)
    )
    assert "All done." in refused and "tests still fails" in refused and "Approved by Nobody" in refused
    assert "Approved by ada" in verified and "Costunknown" in verified and "IntegrityIntact" in verified
    assert "ada answered the approval item" in answered and "Ship it" in answered
    assert f"Approved for publish: branch, to the branch looptower/fix/{approval.goal_id}" in answered


def test_a_receipt_with_no_agent_says_so(tower, operator):
    goal = tower.run(FIX, only_if_failing=True, checks=[{"name": "lint", "run": "true"}])
    assert "No agent ran." in words(receipt_of(operator, goal))


def test_a_receipt_that_does_not_match_its_digest_is_called_broken(operator, approval):
    copy = chain.of_goal(approval.goal_id).last()
    copy.id, copy.subject, copy.position, copy.digest = "altered", "altered", 3, "0" * 64
    Receipt.objects.bulk_create([copy])
    assert "IntegrityBroken" in words(operator.get("/receipts/altered/"))


def test_the_downloaded_patch_gives_the_verified_tree(tower, operator, approval, tmp_path):
    (tmp_path / "it.patch").write_bytes(operator.get(f"/artifacts/{approval.artifact_id}/patch/").content)
    git(tower.repo, "apply", "--index", str(tmp_path / "it.patch"))
    assert git(tower.repo, "write-tree") == approval.artifact.tree


def test_a_diff_states_what_lines_cannot_show_and_puts_tests_first(tower, operator):
    files = FILES | {"old name.txt": "same\n" * 20, "gone.txt": "-- bye\n", "link": "a file\n"}
    script = rf"""{FIX}; mv 'old name.txt' 'new b name.txt'; rm gone.txt link; ln -s answer.txt link; chmod +x check.sh
        printf '\0\1' > logo.png; printf 'caf\351\rx\r\ndiff --git a/x b/x' > 'naïve "q".txt'
        : > empty; echo 1 > test_z.py"""
    response = receipt_of(operator, tower.run(script, files=files))
    shown = words(response)
    for expected in [
        "new b name.txt renamed from old name.txt",
        "gone.txt deleted +0 \N{MINUS SIGN}1",
        "link new symbolic link",
        "check.sh protected: a script of the checks mode 100644 → 100755",
        "logo.png new file binary",
        'naïve "q".txt new file +2',
        "No newline at end of file",
        "empty new file",
    ]:
        assert expected in shown
    assert "<td>2</td><td>diff --git a/x b/x</td>" in response.text
    assert shown.index("test_z.py test") < shown.index("answer.txt +1")


def test_a_long_file_loads_in_parts_and_a_huge_one_is_left_to_the_patch(tower, operator):
    goal = tower.run(f"{FIX}; seq 2500 > long.txt; seq 700000 > huge.txt")
    response = receipt_of(operator, goal)
    assert len(response.content) < 50_000 and "too much to show" in words(response)
    first = operator.get(next_request(response, "/files/"), headers=HTMX)
    second = operator.get(next_request(first, "/files/"), headers=HTMX)
    assert (first.text + second.text).count('class="added"') == 2500
    assert next_request(second, "/files/") is None
    assert operator.get(f"/artifacts/{goal.artifact_id}/files/9/").status_code == 404


def test_files_past_the_limit_are_counted(tower, operator):
    goal = tower.run(f"{FIX}; for n in $(seq 204); do echo $n > file$n; done")
    assert "5 more files are not shown" in words(receipt_of(operator, goal))
