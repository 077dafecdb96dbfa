"""How the pages show a verdict. Agents and reviewers are scripts."""

import shlex

import pytest

from harnesses.sandbox.interface import Probe
from loops.models import CheckResult
from loops.sandbox import backend
from loops.templatetags.pages import with_code
from receipts import chain, envelopes, keys
from receipts.models import Event
from tests.loops.views.reading import answer, words
from tests.support.suites import Counter
from tests.support.tower import FILES, FIX

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
TESTS = {"name": "tests", "run": "sh check.sh"}
REVIEW = {"name": "review", "reviewer": "critic", "criteria": "No magic numbers."}


def item_of(tower, client, goal):
    return client.get(tower.item(goal).get_absolute_url())


def in_order(shown, *parts):
    for part in parts:
        assert part in shown
        shown = shown.partition(part)[2]


def report(**tests):
    """A command that writes a JUnit report of tests, given by name with what each contains."""
    cases = "".join(f'<testcase classname="t" name="{name}">{inside}</testcase>' for name, inside in tests.items())
    return f"echo {shlex.quote(f'<testsuite>{cases}</testsuite>')} > report.xml"


@pytest.mark.parametrize(
    ("sentence", "shown"),
    [
        ("The check `a` & `<b>`", "The check <code>a</code> &amp; <code>&lt;b&gt;</code>"),
        ("<i> `one\ntwo` ``", "&lt;i&gt; `one\ntwo<code> </code>`"),
        ("", ""),
    ],
)
def test_backticks_become_code_and_nothing_else_becomes_markup(sentence, shown):
    assert with_code(sentence) == shown


def test_an_approval_leads_with_evidence_and_flags_and_puts_protected_files_first(tower, operator):
    odd = "\"$(printf 'z/%s\\n\\377' '" + MARKUP + "')\""
    script = f"{FIX}; mkdir z; echo x > {odd}; echo 1 > test_new.py; mv tests/old.txt zz.txt; exit 1"
    goal = tower.run(script, files=FILES | {"tests/old.txt": "same\n" * 9}, protect=["z/"])
    response = item_of(tower, operator, goal)
    in_order(
        words(response),
        *("Fixed", "2 flags", "Protected files changed", "tests/old.txt deleted · a test file", f"z/{MARKUP}"),
        *("The run ended early", "The agent claimed", "Looptower measured"),
        "Base Failed → This work Passed → Protected pass Passed",
        *("Changes", "protected: listed under protect", "zz.txt protected: a test file", "test_new.py test"),
    )
    assert MARKUP not in response.text and response.text.count('href="#file-') == 2


def test_a_pass_that_needs_protected_changes_shows_both_results_and_what_approving_accepts(tower, operator):
    goal = tower.run("echo 'echo all good' > check.sh")
    in_order(
        words(item_of(tower, operator, goal)),
        *("Not verified", "check.sh modified · a script of the checks", "passes only with the protected changes"),
        "With the agent's protected changesPassed all good",
        "With those files as at the baseFailedwrong: 41",
        *("Continue with a note", "Approve and push Accepts the protected changes", "Stop goal"),
    )
    answer(operator, tower.item(goal), "approve")
    assert tower.settle(goal).state == "completed"


def test_the_inventory_counts_and_names_each_group_as_text(tower, operator):
    hostile, failure = MARKUP.replace("<", "&lt;"), '<failure message="&lt;img src=x&gt;"/>'
    before = report(old=failure, mended=failure, gone="", dodged="", **{hostile: ""})
    after = report(
        old=failure, mended="", dodged="<skipped/>", **{hostile: failure}, **{f"n{n}": "" for n in range(53)}
    )
    check = {"name": "tests", "run": f"if sh check.sh; then {after}; else {before}; fi", "junit": "report.xml"}
    response = item_of(tower, operator, tower.run(FIX, checks=[check], limits={"iterations": 1}))
    in_order(
        words(response),
        *(f"1 newly failing t::{MARKUP}", "1 missing t::gone", "1 skipped t::dodged", "1 already failing t::old"),
        *("1 fixed t::mended", "53 added t::n0", "3 more are not named"),
    )
    assert "<img src=x" not in response.text


@pytest.mark.parametrize(
    ("failing", "first"), [([1], "on this commit, try 1"), ([1, 2], "on the same files in iteration 1")]
)
def test_a_flaky_check_shows_both_results(tower, operator, failing, first):
    run = f"sh check.sh && if ! {Counter(tower).fails_on(*failing)}; then echo unlucky; false; fi"
    goal = tower.run(FIX, checks=[TESTS | {"run": run}])
    shown = words(item_of(tower, operator, goal))
    in_order(shown, "A check is flaky", "This work Flaky", f"{first} exit 1 Failed unlucky", "exit 0 Passed")


def test_a_reviewer_is_labelled_and_its_retry_repeats_only_the_review(tower, operator):
    limited = """echo '{"looptower": "rate_limited", "retry_after": 0.3}'"""
    verdict = f"echo '{MARKUP}'; echo VERDICT: pass"
    tower.harness(f"if mkdir {tower.folder}/once 2>&-; then {limited}; else {verdict}; fi", name="critic")
    goal = tower.dispatch(tower.loop(FIX, checks=[{"name": "held-out", "run": "true", "hidden": True}, REVIEW]))
    tower.settle(goal, ["waiting"])
    assert "Only the review runs again." in words(operator.get(goal.get_absolute_url()))
    waited = words(operator.get(f"/receipts/{chain.of_goal(goal.id).get().id}/"))
    assert "review was not run" in waited and "Failed" not in waited
    response = item_of(tower, operator, tower.settle(goal))
    in_order(words(response), "Reviewed", "held-out hidden", "review reviewer", f"The reviewer wrote {MARKUP}")
    assert MARKUP not in response.text
    shown = words(operator.get(goal.get_absolute_url()))
    in_order(shown, "Iteration 1 review only", "Asked critic to review", f"Reviewer stdout{MARKUP}", "The review ended")


def test_a_running_goal_says_what_its_step_waits_for(tower, operator):
    tower.harness("echo VERDICT: pass", name="critic", held_until="2999-01-01T00:00Z")
    goal = tower.dispatch(tower.loop(FIX, checks=[TESTS, REVIEW]))
    tower.until(lambda: goal.loop.goals.filter(reason="harness_held").exists())
    for url in (goal.get_absolute_url(), "/goals/"):
        in_order(words(operator.get(url)), "preparing the review", "The harness critic is held until 2999")


def test_a_loop_says_how_it_verifies_even_if_its_sandbox_cannot_start(tower, operator, monkeypatch):
    monkeypatch.setattr(backend, "find_sandbox", lambda: Probe(problem="bubblewrap is not installed"))
    check = TESTS | {"junit": "out.xml", "reruns": 2, "tolerate_existing": True}
    loop = tower.loop(FIX, checks=[check], protect=["data/**"], sandbox="required")
    in_order(
        words(operator.get(loop.get_absolute_url())),
        "bubblewrap is not installed",
        "JUnit report out.xml · 2 reruns · tolerates existing failures",
        *("this loop's patterns: data/**", "Unavailable"),
    )


def test_a_receipt_tells_events_that_are_gone_from_what_was_altered(operator, approval):
    receipt = chain.of_goal(approval.goal_id).last()
    url = f"/receipts/{receipt.id}/"
    key = envelopes.fingerprint(keys.signing_key().public_key())
    in_order(words(operator.get(url)), "IntegrityIntact", key, "None for the agent and tests", f"replay {receipt.id}")

    event = Event.objects.get(stream=receipt.subject, position=1)
    event.delete()
    shown = words(operator.get(url))
    assert "IntegrityIntact" in shown and "No longer stored: 1 of" in shown and "altered" not in shown

    event.kind = "forged"
    event.save()
    CheckResult.objects.update(output="forged output")
    shown = words(operator.get(url))
    in_order(shown, "Do not rely", "IntegrityBroken", "The transcript was altered", "3 check runs was altered")
    assert "forged output" not in shown
