"""The recipe for a JavaScript or TypeScript project: its own package manager, and the steps of its `test` script."""

import os
import re
import shlex
from dataclasses import dataclass, replace

from loops.definitions.scaffold.manifests import Table, read_json, table
from loops.definitions.scaffold.node_installers import Installer, installer_of, newer_node
from loops.definitions.scaffold.node_scripts import Step, steps_of
from loops.definitions.scaffold.recipe import REPORT_HINT, TOOLS, Project, ProposedCheck, Recipe

# With one of these, the script has settled where the runner's output goes, or takes no further options.
OWN_OUTPUT = re.compile(r"NODE_OPTIONS=.*--test|outputFile|reporter-(?:option|dest|file|outfile)| --( |$)|--root\b")
OWN_REPORTER = re.compile(r"--(?:test-)?reporter|--tap\b| -R")
NODE_REPORTERS = (
    "--test-reporter=spec --test-reporter-destination=stdout --test-reporter=junit --test-reporter-destination="
)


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
        'grep -v "^ok " "$TMPDIR/tap"; tap-xunit --dontUseCommentsAsTestNames <"$TMPDIR/tap" >REPORT; exit $status',
        "tap-xunit@2",
    ),
    "tap": Reporter("--reporter=junit --reporter-file=REPORT", "RUN || { PLAIN; exit 1; }"),
    "bun": Reporter("--reporter=junit --reporter-outfile=REPORT"),
    # Node reads an option that follows a path as another path.
    "node": Reporter(around=f'export NODE_OPTIONS="$NODE_OPTIONS {NODE_REPORTERS}REPORT"\nRUN'),
}


def recipe(project: Project) -> Recipe | None:
    package = read_json(project.folder / "package.json")
    scripts = {name: script for name, script in table(package, "scripts").items() if isinstance(script, str)}
    if not scripts.get("test", "").strip() or "no test specified" in scripts["test"]:
        return None
    installer = installer_of(project)
    steps = [_if_reportable(step, package) for step in steps_of(scripts, runs_hooks=not installer.is_berry)]
    runners = [step.runner for step in steps if step.runner]
    node = newer_node(project, installer)
    bun = "bun@1" if "bun" in runners and installer.name != "bun" else ""
    tools = [node, installer.package, bun, *(REPORTERS[runner].package for runner in runners)]
    tools = list(dict.fromkeys(filter(None, tools)))
    path = [f"{TOOLS}/bin"] if tools else []

    if runners:
        checks = []
        for index, step in enumerate(steps):
            # Each run of a runner needs a report of its own.
            count = sum(each.runner == step.runner for each in steps[: index + 1])
            report = f"junit-{step.runner}{f'-{count}' if count > 1 else ''}.xml"
            checks.append(_check(step, report, project, installer, path))
    else:
        checks = [ProposedCheck(installer.name, _with_path(path, f"{installer.name} run test"), junit_hint=REPORT_HINT)]

    setup = installer.home.inside(installer.install)
    if tools:
        provide = f'npm install --global --prefix "{TOOLS}" --no-audit --no-fund {shlex.join(tools)}'
        setup = (provide, f'export PATH="{TOOLS}/bin:$PATH"', *setup)
    notes = (f"The project asks for a newer Node than this machine's, so the setup installs {node}.",) if node else ()
    return Recipe(tuple(checks), setup, notes)


def _if_reportable(step: Step, package: Table) -> Step:
    """Returns the step without its runner, unless that runner can be made to write a report."""
    runner = "node" if step.runner == "tsx" else step.runner
    # Vitest takes any number of reporters, and tap has had one for JUnit since version 18.
    has_reporter = runner != "vitest" and OWN_REPORTER.search(step.command)
    is_old = runner == "tap" and re.match(r"\D*(1[0-7]|\d)\b", str(table(package, "devDependencies").get("tap")))
    return replace(step, runner="" if has_reporter or is_old or OWN_OUTPUT.search(step.command) else runner)


def _check(step: Step, report: str, project: Project, installer: Installer, path: list[str]) -> ProposedCheck:
    if not step.script and not installer.is_berry:
        homes = dict.fromkeys([project.folder, installer.home.folder])
        path = [*(f"$PWD/{os.path.relpath(home / 'node_modules/.bin', project.folder)}" for home in homes), *path]
    plain = _command(step, installer)
    if not step.runner:
        programs = [word for word in step.command.split() if "=" not in word and word not in ("npx", installer.name)]
        return ProposedCheck(step.script or [*programs, "step"][0].rpartition("/")[2], _with_path(path, plain))
    reporter = REPORTERS[step.runner]
    parts = {"RUN": _command(step, installer, reporter.options.replace("REPORT", report)), "PLAIN": plain}
    run = re.sub("RUN|PLAIN", lambda found: parts[found[0]], re.sub(r"REPORT\b", report, reporter.around))
    return ProposedCheck(step.runner, _with_path(path, run), report)


def _command(step: Step, installer: Installer, options: str = "") -> str:
    """Returns the step's command with further options. A script is run by its name, so that it can change."""
    if not step.script:
        command = f"{step.command} {options}".strip()
        return f"yarn exec {shlex.quote(command)}" if installer.is_berry else command
    # Older commits may lack a script for linting or building.
    optional = " --if-present" if not step.runner and installer.name != "yarn" else ""
    separator = " --" if options and installer.name == "npm" else ""
    return f"{installer.name} run{optional} {shlex.quote(step.script)}{separator} {options}".strip()


def _with_path(folders: list[str], run: str) -> str:
    return f'export PATH="{":".join(folders)}:$PATH"\n{run}' if folders else run
