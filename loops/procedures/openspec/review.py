"""Judges how far a change has come.

`openspec status` reports only which files exist, so their content is checked too. `files.py` explains OpenSpec's terms.
An *artifact* here is OpenSpec's word for a planning file, and each one is a stage.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from harnesses.text.output import plain
from loops.procedures.interface import Progress, Stage, Task
from loops.procedures.openspec import program, prompt
from loops.procedures.openspec.files import ROOT, SPECS, ChangeFiles, content_lines
from loops.procedures.openspec.program import Answers, Failed, ask, take
from loops.text import clip, plural

IMPLEMENT = "implement"
MAX_TASKS = 200
MAX_PROBLEMS = 15


def unassessed_progress(files: ChangeFiles, problems: Sequence[str]) -> Progress:
    """Returns the Progress for a change that the CLI cannot judge, whose schema's stages are therefore unknown."""
    problems = _bounded(problems)
    stages = [Stage("plan", "current"), Stage(IMPLEMENT, "waiting")]
    return Progress(files.name, stages, prompt.compose(files.change, problems, []), problems=problems)


def _bounded(problems: Sequence[str]) -> list[str]:
    """Returns at most MAX_PROBLEMS distinct one-line problems. If there are more, the last line counts the rest."""
    lines = list(dict.fromkeys(_line(problem, 600) for problem in problems))
    shown = MAX_PROBLEMS - 1
    return lines if len(lines) <= MAX_PROBLEMS else [*lines[:shown], f"There are {len(lines) - shown} more problems."]


def _line(text: str, length: int) -> str:
    return clip(" ".join(plain(text).split()), length)


def _stage(name: str, *, is_done: bool, is_due: bool) -> Stage:
    if is_done:
        return Stage(name, "done")
    return Stage(name, "current" if is_due else "waiting")


class Assessment:
    """One assessment of a change. Raises Failed if the CLI cannot read the change."""

    def __init__(self, files: ChangeFiles, changed: Sequence[str]) -> None:
        self.files, self.changed = files, changed
        self.status = self._run(ask("status", "status", "--change", files.name))["status"]
        self.artifacts: dict[str, dict[str, Any]] = {each["id"]: each for each in self.status["artifacts"]}
        # The files that exist so far for each artifact.
        self.written = {key: self.status["artifactPaths"][key]["existingOutputPaths"] for key in self.artifacts}
        # The artifacts that are delta specs.
        self.specs = [key for key, each in self.artifacts.items() if re.match(r"(\./)*specs/", each["outputPath"])]
        # The problems of each planning stage. A stage with any problem is not done.
        self.problems: dict[str, list[str]] = {key: [] for key in self.artifacts}
        # The answer of `openspec instructions apply`, which lists the tasks. Empty until there is a file of tasks.
        self.apply: dict[str, Any] = {}

    def _run(self, *steps: str) -> Answers:
        return program.run(self.files.checkout, take(self.files.change), *steps)

    def progress(self) -> Progress:
        """Returns the change's stages, tasks and problems, with the instructions for the next agent."""
        files = self.files
        if self.status["schemaName"] != (schema := files.schema()):
            return unassessed_progress(
                files, [f"The schema is not yours to choose. Put `schema: {schema}` in {files.metadata}."]
            )
        self._judge_files()
        self._judge_content()
        stages = self._planning_stages()
        is_planned = all(stage.state == "done" for stage in stages)
        tasks = [Task(_line(each["description"], 300), each["done"]) for each in self.apply.get("tasks", [])]
        has_code = any(path.partition("/")[0] != ROOT for path in self.changed)
        # If the schema tracks no tasks, any code counts as the implementation, and the loop's checks judge it.
        is_tracked = self.apply.get("taskTrackingConfigured", True)
        is_implemented = is_planned and (self.apply["state"] == "all_done" if is_tracked else has_code)
        problems = [
            *files.out_of_scope_edits(self.changed),
            *(each for found in self.problems.values() for each in found),
        ]
        if is_planned and not is_implemented and (has_code or any(task.is_done for task in tasks)):
            count = self.apply["progress"]
            problems.append(f"Not yet ticked: {count['remaining']} of {plural(count['total'], 'task')}.")
        if is_implemented and not has_code:
            problems.append(f"Every task is ticked, but nothing outside {ROOT}/ has changed.")
        problems = _bounded(problems)
        is_ready = is_implemented and not problems
        work = prompt.implement(self.apply, tasks, is_implemented) if is_planned else self._to_write(stages)
        return Progress(
            files.name,
            [*stages, _stage(IMPLEMENT, is_done=is_ready, is_due=is_planned)],
            prompt.compose(files.change, problems, work),
            tasks[:MAX_TASKS],
            problems,
            wants_checks=is_implemented or (is_planned and has_code),
            is_ready=is_ready,
        )

    def _judge_files(self) -> None:
        """Records a problem for each planning file that has no content, and for specs that the agent waived."""
        files = self.files
        for key, paths in self.written.items():
            self.problems[key] += [
                f"{path} is empty, or holds only headings, comments or its template. Write its content."
                for path in files.empty_among(paths)
            ]
        is_waived = re.search(r"^[^#\n]*skip_specs\W{1,9}true", files.read(files.metadata), re.MULTILINE | re.I)
        for key in self.specs:
            if is_waived or self.artifacts[key]["status"] == "skipped":
                self.problems[key].append(f"Specs are not yours to waive. Remove `skip_specs` from {files.metadata}.")

    def _judge_content(self) -> None:
        """Has the CLI read the tasks, validate the deltas and try an archive, and records the problems."""
        name = self.files.name
        touched = self.files.capabilities(self.files.change)
        last = list(self.artifacts)[-1]
        # The artifact that holds the tasks. A custom schema may give it any name.
        if "tasks" in self.artifacts:
            tasks = "tasks"
        elif required := self.status["applyRequires"]:
            tasks = required[-1]
        else:
            tasks = last
        has_tasks = bool(self.written[tasks])
        # If the schema has no stage for specs, validation waits for the last stage, which gets its problems.
        deltas = self.specs or [last]
        has_deltas = all(self.written[key] and not self.problems[key] for key in deltas)
        steps = [ask("apply", "instructions", "apply", "--change", name)] if has_tasks else []
        if has_deltas:
            trial = [
                ask("change", "validate", name, "--type", "change", "--strict"),
                ask("archive", "archive", name, "-y"),
                program.set_aside("after", touched),
                program.validate_set_aside("specs"),
            ]
            steps += [take(SPECS), program.set_aside("before", touched), " && ".join(trial)]
        if not steps:
            return
        answers = self._run(*steps)
        if has_deltas:
            self.problems[deltas[-1]] += self._delta_problems(answers, touched)
        if has_tasks:
            self.problems[tasks] += self._task_problems(answers, tasks)

    def _delta_problems(self, answers: Answers, touched: Sequence[str]) -> list[str]:
        try:
            items = answers["change"]["items"]
            if [item["id"] for item in items] != [self.files.name]:
                return ["Strict validation did not find exactly this one change."]
            if not items[0]["valid"]:
                issues = [f"{one['path']}: {one['message']}" for one in items[0]["issues"] if one["level"] != "INFO"]
                return [f"Strict validation failed. {issue}" for issue in issues or ["It gave no reason."]]
            answers["archive"]  # Raises Failed if the trial archive did not succeed.
            faults = program.faults(answers["specs"])
        except Failed as error:
            return [f"OpenSpec could not archive the change. {error}"]
        problems = []
        for capability in touched:
            before, after = f"before/{capability}", f"after/{capability}"
            advice = "Mend the delta"
            if before not in faults:
                advice += ", where a new capability needs a `## Purpose` section"
            # Faults that the spec already had are not the agent's.
            new_faults = faults.get(after, Counter()) - faults.get(before, Counter())
            problems += [
                f"Archiving would leave {SPECS}/{capability}/spec.md failing strict validation. {advice}. {fault}"
                for fault in new_faults
            ]
        return problems

    def _task_problems(self, answers: Answers, key: str) -> list[str]:
        path = f"{self.files.change}/{self.artifacts[key]['outputPath']}"
        try:
            self.apply = answers["apply"]
        except Failed as error:
            return [f"OpenSpec could not read the tasks in {path}. {error}"]
        if self.problems[key] or not self.apply.get("taskTrackingConfigured", True):
            return []
        if not (total := self.apply["progress"]["total"]):
            return [f"{path} has no tasks. Write each as a checkbox: `- [ ] 1.1 What to do`."]
        # The asterisks are removed because `content_lines` ignores bold text, and a task may be all in bold.
        blank = total - sum(bool(content_lines(each["description"].replace("*", ""))) for each in self.apply["tasks"])
        return [f"{path} has {plural(blank, 'task')} with no description."] if blank else []

    def _planning_stages(self) -> list[Stage]:
        done: set[str] = set()
        stages = []
        # The CLI lists an artifact after those that it requires.
        for key, artifact in self.artifacts.items():
            is_due = done.issuperset(artifact["requires"])
            if is_due and self.written[key] and not self.problems[key]:
                done.add(key)
            stages.append(_stage(key, is_done=key in done, is_due=is_due))
        return stages

    def _to_write(self, stages: Sequence[Stage]) -> list[prompt.Part]:
        """Returns the instructions for the planning files that are due.

        One script has room for only LARGE_ANSWERS answers, so any further files wait for the next run.
        """
        due = [stage.name for stage in stages if stage.state == "current"][: program.LARGE_ANSWERS]
        steps = {str(n): ask(str(n), "instructions", key, "--change", self.files.name) for n, key in enumerate(due)}
        answers = self._run(*steps.values())
        return prompt.write(self.files.change, [answers[key] for key in steps])
