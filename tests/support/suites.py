"""A tiny test suite with a JUnit report, and faults that strike chosen runs of a command."""

import shlex

# Each line of `cases.txt` has a test's name and the condition under which it passes.
RUNNER = r"""
code=0; echo '<testsuite>' > report.xml
while read -r name condition; do
  name=$(eval echo "$name")
  if why=$(eval "$condition"); then inside=; else inside="<failure message=\"$why\"/>"; code=1; echo "FAILED $name"; fi
  echo "<testcase classname=\"suite\" name=\"$name\">$inside</testcase>" >> report.xml
done < cases.txt
echo '</testsuite>' >> report.xml; exit $code
"""
SUITE = {"name": "tests", "run": "sh runner.sh", "junit": "report.xml"}
PLAIN_SUITE = {"name": "tests", "run": "sh runner.sh"}
ANSWER = "grep -qx 42 answer.txt"


def project(**tests):
    """The files of a project with these tests, each given by its name and its condition."""
    cases = "".join(f"{name} {condition}\n" for name, condition in tests.items())
    return {"answer.txt": "41\n", "runner.sh": RUNNER, "cases.txt": cases, ".gitignore": "report.xml\nbuild/\n"}


class Counter:
    """Counts the runs of a command, in a file outside the checkout."""

    def __init__(self, tower, name="runs"):
        self.file = tower.folder / name
        self.file.touch()
        self.tick = f"echo >> {shlex.quote(str(self.file))}"

    def __len__(self):
        return len(self.file.read_text())

    def fails_on(self, *numbers):
        """A command that fails on those of its runs, counted from 1."""
        pattern = "|".join(map(str, numbers))
        return f"{{ {self.tick}; case $(($(wc -l < {shlex.quote(str(self.file))}))) in {pattern}) false;; esac; }}"


def verdict(tower, goal):
    last = tower.receipts(goal)[-1]
    return last["reason"], last["evidence"], last["flags"]


def last_check(tower, goal):
    return tower.receipts(goal)[-1]["checks"][0]


def iterations_used(goal):
    return goal.iterations.filter(counted=True).count()
