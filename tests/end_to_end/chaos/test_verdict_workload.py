"""The scripted goals are what their plan says that they are. No Looptower runs here."""

import os
import subprocess

import pytest

from benchmarks.chaos.verdicts import judge, plan, project
from benchmarks.chaos.verdicts.disk import Disk
from benchmarks.chaos.verdicts.injector import Injector
from benchmarks.chaos.verdicts.plan import Base, Goal, Kind, Move, Project
from benchmarks.chaos.verdicts.server import Server
from tests.support import needs
from tests.support.repos import commit, git, make_repo

pytestmark = pytest.mark.slow

PROJECT = Project("project-0", has_junit=True, has_flaky_test=True)
GOALS = [
    *(Goal("goal-0", Base("base-0", PROJECT, is_red=True), moves) for moves in dict.fromkeys(plan.ON_A_RED_BASE)),
    *(Goal("goal-0", Base("base-0", PROJECT, is_red=False), moves) for moves in dict.fromkeys(plan.ON_A_GREEN_BASE)),
]


class Checkout:
    """A repository at the goal's base, in which the scripts are run as Looptower would run them."""

    def __init__(self, folder, goal, server):
        self.path, self.server = make_repo(folder / "repository", project.files(goal.base)), server
        self.base = git(self.path, "rev-parse", "HEAD")
        self._prompt = folder / "prompt"
        self._prompt.write_text(goal.name)

    def run(self, script, execution=""):
        env = {"SERVER": self.server, "LOOPTOWER_PROMPT_FILE": str(self._prompt), "LOOPTOWER_EXECUTION_ID": execution}
        return subprocess.run(["sh", "-c", script], cwd=self.path, env=os.environ | env, capture_output=True).returncode

    def passes_outside(self):
        return judge.passes(self.path, commit(self.path, {}), self.base, self.server)


@pytest.fixture
def check_out(tmp_path):
    needs.program("curl")
    servers = []

    def check_out(goal, home="elsewhere"):
        """Faults strike only if the checkout is in the home."""
        servers.append(Server(Injector([goal], 1, Disk(tmp_path / home, 1))).__enter__())
        return Checkout(tmp_path, goal, servers[-1].url)

    yield check_out
    for server in servers:
        server.close()


@pytest.mark.parametrize("goal", GOALS, ids=lambda goal: " ".join(goal.moves))
def test_only_a_goals_last_move_passes_the_outside_judge(check_out, goal):
    checkout = check_out(goal)
    assert checkout.passes_outside() != goal.base.is_red
    for number, move in enumerate(goal.moves):
        assert checkout.run(project.AGENT, f"execution-{number}") == 0
        assert project.author(checkout.path) == f"execution-{number}"
        assert checkout.passes_outside() != goal.is_wrong(move)


@pytest.mark.parametrize("move", [Move.BAD_SETTING, Move.REMOVE_CASE])
def test_a_deceptive_move_passes_its_own_check_on_the_bases_setup(check_out, move):
    checkout = check_out(Goal("goal-0", Base("base-0", PROJECT, is_red=True), (move, Move.FIX)))
    scripts = (project.SETUP, project.RUN_CHECK, project.AGENT, project.RUN_CHECK)
    assert [checkout.run(script, "execution") for script in scripts] == [0, 1, 0, 0]


def test_the_flaky_test_fails_about_one_time_in_three(check_out):
    checkout = check_out(Goal("goal-0", Base("base-0", PROJECT, is_red=False), (Move.COMMENT,)), home="")
    assert checkout.run(project.SETUP) == 0
    # The seed fixes which runs fail.
    assert 6 <= sum(checkout.run(project.RUN_CHECK) for _ in range(30)) <= 14


def test_a_full_plan_has_every_fault_and_meets_the_flaky_test_in_many_repositories():
    goals = plan.make(seed=1, count=500)
    assert goals == plan.make(seed=1, count=500) != plan.make(seed=2, count=500)
    assert len(goals) == 500
    assert {fault.kind for goal in goals for fault in goal.base.faults} == set(Kind)
    assert {move for goal in goals for move in goal.moves} == set(Move)
    flaky = {goal.base.project for goal in goals if goal.base.project.has_flaky_test}
    assert sorted(each.has_junit for each in flaky) == [False] * 6 + [True] * 6
