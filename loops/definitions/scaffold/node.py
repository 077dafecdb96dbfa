"""The recipe for a JavaScript or TypeScript project: its own package manager, and the steps of its `test` script."""

import os
import re
import shlex

from loops.definitions.scaffold.manifests import read_json, table
from loops.definitions.scaffold.node_installers import Installer, installer_of, newer_node
from loops.definitions.scaffold.node_reporters import COVERAGE_OPTIONS, REPORTERS, can_measure_coverage, if_reportable
from loops.definitions.scaffold.node_scripts import Step, steps_of
from loops.definitions.scaffold.recipe import REPORT_HINT, TOOLS, Project, ProposedCheck, Recipe


def recipe(project: Project) -> Recipe | None:
    package = read_json(project.folder / "package.json")
    scripts = {name: script for name, script in table(package, "scripts").items() if isinstance(script, str)}
    if not scripts.get("test", "").strip() or "no test specified" in scripts["test"]:
        return None
    installer = installer_of(project)
    steps = [if_reportable(step, package) for step in steps_of(scripts, runs_hooks=not installer.is_berry)]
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
            name = step.runner + (f"-{count}" if count > 1 else "")
            coverage = f"coverage-{name}" if can_measure_coverage(step, project, package) else ""
            checks.append(_check(step, f"junit-{name}.xml", coverage, project, installer, path))
    else:
        checks = [ProposedCheck(installer.name, _with_path(path, f"{installer.name} run test"), junit_hint=REPORT_HINT)]

    setup = installer.home.inside(installer.install)
    if tools:
        provide = f'npm install --global --prefix "{TOOLS}" --no-audit --no-fund {shlex.join(tools)}'
        setup = (provide, f'export PATH="{TOOLS}/bin:$PATH"', *setup)
    notes = (f"The project asks for a newer Node than this machine's, so the setup installs {node}.",) if node else ()
    return Recipe(tuple(checks), setup, notes)


def _check(
    step: Step, report: str, coverage: str, project: Project, installer: Installer, path: list[str]
) -> ProposedCheck:
    """Returns the step's check. `coverage` is the folder for a coverage report, or "" for none."""
    if not step.script and not installer.is_berry:
        homes = dict.fromkeys([project.folder, installer.home.folder])
        path = [*(f"$PWD/{os.path.relpath(home / 'node_modules/.bin', project.folder)}" for home in homes), *path]
    plain = _command(step, installer)
    if not step.runner:
        programs = [word for word in step.command.split() if "=" not in word and word not in ("npx", installer.name)]
        name = step.script or [*programs, "step"][0].rpartition("/")[2]
        return ProposedCheck(name, _with_path(path, plain))
    reporter = REPORTERS[step.runner]
    options = reporter.options.replace("REPORT", report)
    if coverage:
        options += f" {COVERAGE_OPTIONS[step.runner]}{coverage}"
    parts = {"RUN": _command(step, installer, options), "PLAIN": plain}
    run = re.sub("RUN|PLAIN", lambda found: parts[found[0]], re.sub(r"REPORT\b", report, reporter.around))
    return ProposedCheck(step.runner, _with_path(path, run), report, coverage and f"{coverage}/lcov.info")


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
