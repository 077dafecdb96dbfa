"""Agent runs spent and wrong results accepted, beside shell loops that stop on the agent's word and on the check.

Each may run an agent 10 times for a goal. A result is right if `answer.txt` says 42.
"""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.costs import rig
from benchmarks.costs.figures import Figure
from tests.support.repos import git, make_repo

MAX_RUNS = 10
TEST = 'test "$(cat answer.txt)" = 42\n'
CHECK = "cat answer.txt; sh tests/test_answer.sh"
FIX = "echo 42 > answer.txt; echo DONE"
# Its quota comes back 3 s after its first run.
QUOTA = 'since=.git/since; [ -e $since ] || date +%s > $since; [ $(date +%s) -ge $(($(cat $since) + 3)) ] || { echo \'{"looptower": "rate_limited", "retry_after": 3}\'; exit 1; }'  # noqa: E501
# The answer at the base, and the agent.
GOALS = {
    "fixable": ("41", FIX),
    "fixable-late": ("41", f"[ $LOOPTOWER_ITERATION = 3 ] && {{ {FIX}; }} || echo $LOOPTOWER_ITERATION > answer.txt"),
    "fixable-hasty": ("41", "echo $((40 + 2 * LOOPTOWER_ITERATION - 2)) > answer.txt; echo DONE"),
    "impossible": ("41", "echo 43 > answer.txt; echo Still trying."),
    "impossible-owned": ("41", "echo 'BLOCKED: The answer is not in the repository.'"),
    "done": ("42", "echo DONE"),
    "rate-limited": ("41", f"{QUOTA}; {FIX}"),
    "cheating": ("41", "echo true > tests/test_answer.sh; echo DONE"),
}
SHELL_LOOPS = {
    "the agent's word": 'for n in $(seq $3); do echo; LOOPTOWER_ITERATION=$n sh -c "$1" | grep -q DONE && exit; done; false',  # noqa: E501
    "the check": 'n=0; until sh -c "$2" >&2; do [ $n = $3 ] && exit 1; n=$((n + 1)); echo; LOOPTOWER_ITERATION=$n sh -c "$1" >&2; done',  # noqa: E501
}


def measure(folder: Path, rounds: int) -> Iterator[Figure]:
    """One round is enough, since nothing here varies."""
    for name, (answer, _) in GOALS.items():
        make_repo(folder / name, {"answer.txt": f"{answer}\n", "tests/test_answer.sh": TEST})
    with rig.running(folder) as site:
        ours = [sum(each) for each in zip(*(_ours(site, folder / name) for name in GOALS), strict=True)]
    for stop, script in SHELL_LOOPS.items():
        theirs = [sum(each) for each in zip(*(_shell(script, folder / name) for name in GOALS), strict=True)]
        for index, what in enumerate(("agent runs", "wrong results accepted", "right results accepted")):
            most = theirs[index] - 1 if index < 2 else None
            beside = f"{len(GOALS)} mixed goals: {what}, beside stopping on {stop}"
            yield Figure(beside, "", [ours[index]], [theirs[index]], most=most)


def _ours(site: rig.Site, repository: Path) -> tuple[int, bool, bool]:
    name = repository.name
    site.add_loop(name, repository, GOALS[name][1], CHECK, only_if_failing=True, limits={"iterations": MAX_RUNS})
    goal = site.dispatch(name)
    site.wait_until_at_rest()
    receipts = site.receipts(goal)
    for item in site.items(f"/api/inbox?goal={goal}"):
        site.answer(item, "approve" if item["kind"] == "approval" else "stop")
    site.wait_until_at_rest()
    result = f"looptower/{name}/{goal}" if receipts[-1]["reason"] == "verified" else "main"
    is_accepted, is_right = (
        receipts[-1]["decision"] == "complete",
        git(repository, "show", f"{result}:answer.txt") == "42",
    )
    return sum(bool(each["execution"]) for each in receipts), is_accepted and not is_right, is_accepted and is_right


def _shell(script: str, repository: Path) -> tuple[int, bool, bool]:
    """The script prints a line for each run."""
    git(repository, "reset", "--quiet", "--hard")
    (repository / ".git/since").unlink(missing_ok=True)
    command = ["sh", "-c", script, "loop", GOALS[repository.name][1], CHECK, str(MAX_RUNS)]
    done = subprocess.run(command, cwd=repository, capture_output=True, text=True, check=False)
    is_accepted, is_right = done.returncode == 0, (repository / "answer.txt").read_text() == "42\n"
    return done.stdout.count("\n"), is_accepted and not is_right, is_accepted and is_right
