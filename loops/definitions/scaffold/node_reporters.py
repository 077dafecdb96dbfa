"""Knows how to get a JUnit report and a coverage report from each JavaScript test runner."""

import re
from dataclasses import dataclass, replace

from loops.definitions.scaffold.manifests import Table, read_text, table
from loops.definitions.scaffold.node_scripts import Step
from loops.definitions.scaffold.recipe import TOOLS, Project

# With one of these, the script has settled where the runner's output goes, or takes no further options.
OWN_OUTPUT = re.compile(r"NODE_OPTIONS=.*--test|outputFile|reporter-(?:option|dest|file|outfile)| --( |$)|--root\b")
OWN_REPORTER = re.compile(r"--(?:test-)?reporter|--tap\b| -R")
NODE_REPORTERS = (
    "--test-reporter=spec --test-reporter-destination=stdout --test-reporter=junit --test-reporter-destination="
)
# tap-xunit numbers its tests, so a new test would change the ids of those after it. It also starts each
# failure with a rule, which would be taken for the message.
TIDY_REPORT = r's/(<testcase name=")#[0-9]+ /\1/; /^ *---$/d'
# AVA lists a file that crashed as failed tests. An entry with no name is read as a stand-in, and not as a test.
UNNAME_CRASH = r's/(<testcase name=")([A-Za-z]*Error: |[^ ]+ exited (with|due) |Timed out ).*">$/\1">/'


@dataclass(frozen=True)
class Reporter:
    """How to get a JUnit report from a runner. REPORT stands for the report's path, and RUN for the command."""

    options: str = ""
    around: str = "RUN"
    # An npm package that this needs. It is installed outside the project.
    package: str = ""


REPORTERS = {
    "vitest": Reporter("--reporter=default --reporter=junit --outputFile.junit=REPORT"),
    "jest": Reporter(
        f'--reporters=default --reporters="{TOOLS}/lib/node_modules/jest-junit"',
        "export JEST_JUNIT_OUTPUT_FILE=REPORT JEST_JUNIT_CLASSNAME='{filepath}' "
        "JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true\nRUN",
        "jest-junit@16",
    ),
    # Mocha has one reporter at a time, so a failure is run again for its readable output.
    "mocha": Reporter("--reporter xunit --reporter-option output=REPORT", "RUN || { PLAIN; exit 1; }"),
    "ava": Reporter(
        "--tap",
        'status=0; RUN >"$TMPDIR/tap" || status=$?\n'
        'grep -v "^ok " "$TMPDIR/tap"\n'
        'tap-xunit --dontUseCommentsAsTestNames <"$TMPDIR/tap" |\n'
        f"  sed -E '{TIDY_REPORT}' |\n  sed -E '{UNNAME_CRASH}' >REPORT\nexit $status",
        "tap-xunit@2",
    ),
    "tap": Reporter("--reporter=junit --reporter-file=REPORT", "RUN || { PLAIN; exit 1; }"),
    "bun": Reporter("--reporter=junit --reporter-outfile=REPORT"),
    # Node reads an option that follows a path as another path.
    "node": Reporter(around=f'export NODE_OPTIONS="$NODE_OPTIONS {NODE_REPORTERS}REPORT"\nRUN'),
}
# The options with which a runner writes `lcov.info` into the folder whose name follows them.
COVERAGE_OPTIONS = {
    "vitest": "--coverage.enabled --coverage.reporter=lcovonly --coverage.reportsDirectory=",
    "jest": "--coverage --coverageReporters=lcovonly --coverageDirectory=",
}
THRESHOLD = re.compile(r"threshold|\b(?:lines|branches|functions|statements|100)\W? *:", re.IGNORECASE)


def if_reportable(step: Step, package: Table) -> Step:
    """Returns the step without its runner, unless that runner can be made to write a report."""
    runner = "node" if step.runner == "tsx" else step.runner
    # Vitest takes any number of reporters, and tap has had one for JUnit since version 18.
    has_reporter = runner != "vitest" and OWN_REPORTER.search(step.command)
    is_old = runner == "tap" and re.match(r"\D*(1[0-7]|\d)\b", str(table(package, "devDependencies").get("tap")))
    return replace(step, runner="" if has_reporter or is_old or OWN_OUTPUT.search(step.command) else runner)


def can_measure_coverage(step: Step, project: Project, package: Table) -> bool:
    """Whether the project has the runner's coverage tool, and turning that on cannot change a check's result."""
    if step.runner not in COVERAGE_OPTIONS or re.search(r"\b(c8|nyc)\b|coverage[\w.=]|-no-cov", step.command):
        return False
    # Another file of settings may have a threshold.
    if re.search(r"--config| -c ", step.command):
        return False
    files = [file for name in ("jest", "vite", "vitest") for file in project.folder.glob(f"{name}.config.*")]
    settings = " ".join([*map(read_text, files), str(package.get("jest", ""))])
    if THRESHOLD.search(settings):
        return False
    if step.runner == "jest":
        # Jest always has the tool, but it is slow enough to be left off where the project never uses it.
        return "coverage" in f"{settings} {package.get('scripts')}".lower()
    return f"@vitest/coverage-{'istanbul' if 'istanbul' in settings else 'v8'}" in table(package, "devDependencies")
