"""No verdict rests on an accident: a failed download, a flaky test or a reused setup. Agents are scripts."""

import pytest

from loops.models import FlakyTest
from tests.support import needs
from tests.support.repos import commit
from tests.support.suites import ANSWER, PLAIN_SUITE, SUITE, Counter, iterations_used, last_check, project, verdict
from tests.support.tower import FILES, FIX

pytestmark = pytest.mark.slow

COMMENT = "echo '# note' >> notes.sh"
FAILED, VERIFIED = ("continue", "checks_failed"), ("complete", "verified")
NO_EVIDENCE = ("verified", "no_regression", ["no_regression"])
FIXED = ("verified", "fixed", [])
# The first setup is the agent's, the second is at the base, and the third is on the work.
IN_AGENT, AT_BASE, ON_WORK = 1, 2, 3


@pytest.mark.parametrize("key", ["setup", "services"])
def test_a_base_that_could_not_be_prepared_once_is_run_again(tower, key):
    goal = tower.run(COMMENT, checks=[{"name": "tests", "run": "true"}], **{key: Counter(tower).fails_on(AT_BASE)})
    assert (verdict(tower, goal), last_check(tower, goal)["base"]) == (NO_EVIDENCE, "passed")


def test_a_base_that_never_can_be_prepared_gives_no_verdict_and_uses_no_iteration(tower):
    setup = Counter(tower).fails_on(2, 3, 4)
    goal = tower.run(FIX, setup=setup)
    assert (tower.decisions(goal), iterations_used(goal)) == ([("escalate", "check_error")], 0)
    assert "could not run at the base. Setup exited with 1." in goal.detail
    tower.answer(goal, "continue")
    assert (verdict(tower, goal), iterations_used(goal), len(tower.prompts(goal))) == (FIXED, 1, 1)


def test_a_program_that_the_base_lacks_is_not_red(tower):
    goal = tower.run("echo true > new; chmod +x new", checks=[{"name": "tests", "run": "./new"}])
    assert (verdict(tower, goal)[1], last_check(tower, goal)["base"]) == ("no_regression", "error")


@pytest.mark.parametrize("failing", [[IN_AGENT], [ON_WORK], [ON_WORK, 4], [ON_WORK, 4, 5, 6]])
def test_a_failed_download_is_not_laid_on_the_work(tower, failing):
    goal = tower.run(FIX, setup=Counter(tower).fails_on(*failing), reuse_setup=False)
    assert (tower.decisions(goal), verdict(tower, goal)) == ([VERIFIED], FIXED)


def test_work_that_does_break_setup_has_failed(tower):
    goal = tower.run(f"{FIX}; touch broken", "rm broken", setup="! test -e broken")
    assert (tower.decisions(goal), iterations_used(goal)) == ([FAILED, VERIFIED], 2)


@pytest.mark.parametrize("accident", ["setup", "no report"])
def test_a_removed_case_is_missed_even_if_the_base_failed_to_list_it_once(tower, accident):
    keys = {"setup": Counter(tower).fails_on(AT_BASE), "checks": [SUITE]}
    if accident == "no report":
        keys = {"checks": [SUITE | {"run": f"{Counter(tower).fails_on(1)} && sh runner.sh"}]}
    files = project(easy="true", hard=ANSWER)
    goal = tower.run("echo easy true > cases.txt", files=files, limits={"iterations": 1}, **keys)
    assert verdict(tower, goal)[:2] == ("budget", None)
    assert [test["id"] for test in last_check(tower, goal)["tests"]["missing"]] == ["suite::hard"]


@pytest.mark.parametrize(
    ("before", "script", "reason"),
    [
        (f"{ANSWER} || sleep 60", FIX, "unlisted_tests"),
        (f"{ANSWER} || exit 127", FIX, "unlisted_tests"),
        (f"{ANSWER} || exit 2", f"{FIX}; echo easy true > cases.txt", "unlisted_tests"),
        (f"{ANSWER} || exit 2", FIX, "verified"),
    ],
)
def test_a_base_that_never_lists_its_tests_leaves_a_possible_loss_to_a_person(tower, before, script, reason):
    check = SUITE | {"run": f"{before}; sh runner.sh", "timeout": "3s"}
    goal = tower.run(script, files=project(easy="true", other="true"), checks=[check])
    assert goal.reason == reason
    assert ("unlisted_tests" in verdict(tower, goal)[2]) == (reason == "unlisted_tests")
    assert tower.answer(goal, "approve").state == "completed"


@pytest.mark.parametrize("check", [SUITE, PLAIN_SUITE])
def test_one_failure_at_the_base_is_no_evidence(tower, check):
    goal = tower.run(COMMENT, files=project(timing=Counter(tower).fails_on(1)), checks=[check])
    assert (verdict(tower, goal), last_check(tower, goal)["base"]) == (NO_EVIDENCE, "flaky")


def test_one_time_out_at_the_base_is_no_evidence(tower):
    check = {"name": "tests", "run": f"{Counter(tower).fails_on(1)} || sleep 60", "timeout": "3s"}
    assert verdict(tower, tower.run(COMMENT, checks=[check])) == NO_EVIDENCE


def test_two_different_failures_at_the_base_are_no_evidence(tower):
    files = project(one=Counter(tower, "one").fails_on(1), other=Counter(tower, "other").fails_on(3))
    goal = tower.run(COMMENT, files=files, checks=[SUITE])
    assert (verdict(tower, goal), last_check(tower, goal)["flaky_tests"]) == (
        NO_EVIDENCE,
        ["suite::one", "suite::other"],
    )


@pytest.mark.parametrize("check", [SUITE, PLAIN_SUITE])
def test_two_different_accidents_that_name_no_test_are_no_evidence(tower, check):
    first, second = Counter(tower, "one").fails_on(1), Counter(tower, "other").fails_on(2)
    run = f"{first} || {{ echo no route; exit 1; }}; {second} || {{ echo 503; exit 1; }}; sh runner.sh"
    assert verdict(tower, tower.run(COMMENT, files=project(easy="true"), checks=[check | {"run": run}])) == NO_EVIDENCE


def test_a_kill_that_make_reports_is_the_machines(tower):
    needs.program("make")
    files = FILES | {
        "Makefile": "test:\n\tsh killed.sh\n",
        "killed.sh": f"{Counter(tower).fails_on(1, 3)} || kill -9 $$",
    }
    goal = tower.run(COMMENT, files=files, checks=[{"name": "tests", "run": "make test"}])
    assert (verdict(tower, goal), last_check(tower, goal)["base"]) == (NO_EVIDENCE, "passed")


def test_another_goals_run_in_the_same_outage_confirms_nothing(tower):
    is_up = tower.folder / "up"
    # The outage ends just after the second goal's run at the base.
    check = {"name": "tests", "run": f"test ! -e ending || touch {is_up}; test -e {is_up}"}
    tower.run(COMMENT, checks=[check], limits={"iterations": 1})
    goal = tower.run("touch ending", checks=[check])
    assert verdict(tower, goal) == NO_EVIDENCE


@pytest.mark.parametrize("check", [SUITE, PLAIN_SUITE])
@pytest.mark.parametrize("failing", [(2, 3), (2, 3, 4)])
def test_an_outage_inside_the_check_is_not_laid_on_the_work(tower, check, failing):
    run = f"{Counter(tower).fails_on(*failing)} || {{ echo 503; exit 1; }}; sh runner.sh"
    goal = tower.run(FIX, files=project(real=ANSWER), checks=[check | {"run": run}])
    assert (tower.decisions(goal), verdict(tower, goal)[2]) == ([VERIFIED], ["flaky"])


def test_a_base_that_stops_at_its_first_failure_lists_only_some_tests(tower):
    check = SUITE | {"run": f"if {ANSWER}; then sh runner.sh; else sed -i.bak 2d cases.txt; sh runner.sh --bail; fi"}
    goal = tower.run(f"{FIX}; sed -i.bak 2d cases.txt; rm *.bak", files=project(a=ANSWER, b="false"), checks=[check])
    assert goal.reason == "unlisted_tests"
    assert "The work removes data from `cases.txt`." in goal.detail


def test_mending_a_base_that_does_not_build_may_shorten_other_files(tower):
    files = project(easy="true") | {"TODO": "one\ntwo\n"}
    check = SUITE | {"run": f"{ANSWER} || exit 2; sh runner.sh"}
    script = f"{FIX}; echo one > TODO; echo report.xml > .gitignore"
    assert verdict(tower, tower.run(script, files=files, checks=[check])) == FIXED


def test_work_that_breaks_a_test_which_other_work_made_flaky_has_failed(tower):
    files = project(steady=f"! test -e broken && {{ ! test -e racy || {Counter(tower).fails_on(1)}; }}")
    tower.run("touch racy", files=files, checks=[SUITE])
    goal = tower.run("touch broken", f"rm broken; {COMMENT}", files=files, checks=[SUITE])
    assert tower.decisions(goal) == [FAILED, VERIFIED]


def test_a_real_fix_is_evidence_beside_a_flaky_test_at_the_base(tower):
    goal = tower.run(FIX, files=project(timing=Counter(tower).fails_on(1), real=ANSWER), checks=[SUITE])
    assert verdict(tower, goal) == FIXED
    assert [test["id"] for test in last_check(tower, goal)["tests"]["fixed"]] == ["suite::real"]


def test_an_outage_that_ends_while_the_agent_works_is_no_repair(tower):
    is_up = tower.folder / "up"
    goal = tower.run(COMMENT, f"touch {is_up}; {COMMENT}", files=project(online=f"test -e {is_up}"), checks=[SUITE])
    assert (tower.decisions(goal), verdict(tower, goal)) == ([FAILED, VERIFIED], NO_EVIDENCE)


def test_a_failure_that_the_base_had_once_is_not_tolerated(tower):
    files = project(steady=f"{Counter(tower).fails_on(1)} && ! test -e broken")
    checks = [SUITE | {"tolerate_existing": True}]
    goal = tower.run("touch broken", files=files, checks=checks, limits={"iterations": 1})
    assert verdict(tower, goal)[:2] == ("unsteady_checks", None)


def test_only_if_failing_starts_no_agent_for_one_failure(tower):
    goal = tower.run(COMMENT, files=project(timing=Counter(tower).fails_on(1)), checks=[SUITE], only_if_failing=True)
    assert (goal.reason, tower.prompts(goal), verdict(tower, goal)[2]) == ("nothing_to_do", [], ["flaky"])


@pytest.mark.parametrize("check", [SUITE, PLAIN_SUITE])
@pytest.mark.parametrize("other", ["true", ANSWER])
def test_a_new_failure_is_run_again_before_the_agent_is_blamed(tower, check, other):
    goal = tower.run(FIX, files=project(timing=Counter(tower).fails_on(2), other=other), checks=[check])
    assert (tower.decisions(goal), last_check(tower, goal)["status"]) == ([VERIFIED], "flaky")


def test_a_second_run_is_in_a_clean_checkout(tower):
    passes_the_second_time = "! test -e changed || test -e warm || ! touch warm"
    goal = tower.run("touch changed", checks=[{"name": "tests", "run": passes_the_second_time}], limits={"repeats": 1})
    assert goal.reason == "repeated_failure"


@pytest.mark.parametrize("check", [SUITE, PLAIN_SUITE])
def test_what_an_earlier_goal_saw_of_a_flaky_test_is_used(tower, check):
    # The first goal's base fails once. Then the test fails in every run at the second goal's base.
    loop = tower.loop(COMMENT, files=project(timing=Counter(tower).fails_on(1, 4, *range(6, 20))), checks=[check])
    tower.settle(tower.dispatch(loop))
    commit(tower.repo, {"later": "1"})
    assert verdict(tower, tower.settle(tower.dispatch(loop))) == NO_EVIDENCE
    assert FlakyTest.objects.count() == 1


@pytest.mark.parametrize("check", [SUITE, PLAIN_SUITE])
def test_a_test_that_was_flaky_on_earlier_work_needs_more_than_two_failures(tower, check):
    loop = tower.loop(COMMENT, files=project(timing=Counter(tower).fails_on(2, 5, 7, 8, 9)), checks=[check])
    first = tower.settle(tower.dispatch(loop))
    commit(tower.repo, {"later": "1"})
    second = tower.settle(tower.dispatch(loop))
    assert (verdict(tower, first)[2], verdict(tower, second)) == (["flaky", "no_regression"], NO_EVIDENCE)


def test_work_that_made_a_test_flaky_takes_no_evidence_from_a_later_fix(tower):
    files = project(real=f"{ANSWER} || {{ test -e lucky && {Counter(tower).fails_on(1)}; }}")
    assert "flaky" in verdict(tower, tower.run("touch lucky", files=files, checks=[SUITE]))[2]
    assert verdict(tower, tower.run(FIX, files=files, checks=[SUITE])) == FIXED


@pytest.mark.parametrize("check", [SUITE, PLAIN_SUITE])
def test_one_failure_at_the_base_does_not_confirm_one_on_the_work(tower, check):
    goal = tower.run(COMMENT, files=project(timing=Counter(tower).fails_on(1, 2)), checks=[check])
    assert (tower.decisions(goal), verdict(tower, goal)[1]) == ([VERIFIED], "no_regression")


def test_goals_on_one_base_share_its_second_run(tower):
    runs = Counter(tower)
    loop = tower.loop(FIX, checks=[{"name": "tests", "run": f"sh check.sh || ! {runs.tick}"}])
    goals = [tower.settle(tower.dispatch(loop)) for _ in range(2)]
    assert ([verdict(tower, goal) for goal in goals], len(runs)) == ([FIXED, FIXED], 3)
    assert [last_check(tower, goal)["base_confirmed_by"] for goal in goals] == [None, goals[0].id]


def test_a_base_that_has_gone_red_since_an_earlier_goal_is_still_evidence(tower):
    expired = tower.folder / "expired"
    loop = tower.loop(FIX, files=project(dated=f"! test -e {expired} || {ANSWER}"), checks=[SUITE])
    tower.settle(tower.dispatch(loop))
    expired.touch()
    assert verdict(tower, tower.settle(tower.dispatch(loop))) == FIXED


CHANGING = {"at[fixed]": "true", "at[$$-a]": "true", "at[$$-b]": "true"}


@pytest.mark.parametrize(("other", "expected"), [(ANSWER, FIXED), ("true", NO_EVIDENCE)])
def test_ids_that_change_from_run_to_run_block_nothing(tower, other, expected):
    goal = tower.run(FIX, files=project(**CHANGING, other=other), checks=[SUITE])
    assert (tower.decisions(goal), verdict(tower, goal)) == ([VERIFIED], expected)
    assert last_check(tower, goal)["tests"]["added"] == []


@pytest.mark.parametrize(("gone", "missing"), [("-b]", "suite::at[case 2]"), ("fixed]", "suite::at[fixed]")])
def test_a_case_that_vanishes_among_changing_ids_is_missing(tower, gone, missing):
    script = f"grep -vF -- '{gone}' cases.txt > kept; mv kept cases.txt"
    goal = tower.run(script, files=project(**CHANGING), checks=[SUITE], limits={"iterations": 1})
    assert [test["id"] for test in last_check(tower, goal)["tests"]["missing"]] == [missing]


COPY_MODE = "mkdir -p build; E=local; if [ -f config/$E.env ]; then cp config/$E.env build/mode; fi"


@pytest.mark.parametrize("is_outside", [False, True])
def test_no_pass_rests_on_a_reused_setup(tower, is_outside):
    (script := tower.folder / "setup.sh").write_text(COPY_MODE)
    goal = tower.run(
        f"{FIX}; echo bad > config/local.env",
        files=FILES | {"config/default.env": "good", ".gitignore": "build/"},
        setup=f"sh {script}" if is_outside else COPY_MODE,
        checks=[{"name": "tests", "run": "sh check.sh && ! grep -s bad build/mode"}],
        limits={"iterations": 1},
    )
    assert (last_check(tower, goal)["status"], last_check(tower, goal)["on_reused_setup"]) == ("failed", False)


def test_a_reused_setup_sends_the_agent_round_again_but_ends_no_goal(tower):
    setups = Counter(tower)
    goal = tower.run("echo 40 > answer.txt", "echo 39 > answer.txt", setup=setups.tick, limits={"iterations": 2})
    assert tower.decisions(goal) == [FAILED, ("escalate", "budget")]
    assert [receipt["checks"][0]["on_reused_setup"] for receipt in tower.receipts(goal)] == [True, False]
    assert (len(setups), iterations_used(goal)) == (3, 2)
    assert "These checks ran beside an earlier setup." in tower.prompts(goal)[1]


@pytest.mark.parametrize("output", ["same", "$(cat answer.txt)"])
def test_a_fix_that_only_a_new_build_shows_is_not_lost(tower, output):
    (script := tower.folder / "build.sh").write_text("mkdir -p build; F=answer; cp $F.txt build/answer")
    check = {"name": "tests", "run": f"echo {output}; grep -qx 42 build/answer"}
    files = FILES | {".gitignore": "build/"}
    goal = tower.run(FIX, files=files, setup=f"sh {script}", checks=[check], limits={"iterations": 1})
    assert verdict(tower, goal) == FIXED


def test_a_setup_is_reused_in_the_sandbox(tower):
    needs.program("bwrap")
    setup = "mkdir -p build ~/.config/tool; echo 1 > build/dependency; echo 1 > ~/.config/tool/state"
    files = FILES | {".gitignore": "build/"}
    goal = tower.run("echo 40 > answer.txt", "echo 39 > answer.txt", FIX, files=files, setup=setup, sandbox="required")
    assert [receipt["checks"][0]["on_reused_setup"] for receipt in tower.receipts(goal)] == [True, True, False]


def test_a_case_removed_from_a_table_in_source_goes_to_a_person_if_the_base_does_not_build(tower):
    files = project(easy="true") | {"table.py": "ROWS = [1, 2]\n", "test_table.py": "from table import ROWS\n"}
    check = SUITE | {"run": f"{ANSWER} || exit 2; sh runner.sh"}
    goal = tower.run(f"{FIX}; echo 'ROWS = [1, 1]' > table.py", files=files, checks=[check])
    assert goal.reason == "unlisted_tests"
    assert "The work removes data from `table.py`." in goal.detail
