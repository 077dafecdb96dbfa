"""The procedure with the real program. Each call to it takes half a second, so a test sets several traps at once."""

import os
import subprocess
from pathlib import Path

import pytest

from loops.procedures.interface import MAX_INSTRUCTIONS, AgentCheckout, CouldNotRun
from loops.procedures.openspec import OpenSpec, prompt
from loops.procedures.openspec.files import MAX_BYTES, content_lines
from tests.support import needs
from tests.support.spec_agent import DELTA, PLAN, PURPOSE, REQUIREMENT, SCENARIO, act

pytestmark = pytest.mark.slow

NAME = "the-answer"
CHANGE = f"openspec/changes/{NAME}"
METADATA = {".openspec.yaml": "schema: spec-driven\n"}
FINISHED = METADATA | PLAN | {"tasks.md": "- [x] 1.1 Write 42\n"}
procedure = OpenSpec()


class Checkout:
    def __init__(self, tmp_path):
        self.folder, self.tmp, self.bin = (tmp_path / name for name in ("checkout", "tmp", "bin"))
        for folder in (self.folder, self.tmp, self.bin):
            folder.mkdir()
        self.path = f"{self.bin}:{Path(needs.program('openspec')).parent}:{os.environ['PATH']}"
        self.base, self.scripts = {}, 0
        self.place = AgentCheckout(self.folder, self.run, lambda path: self.base.get(path))

    def run(self, script):
        self.scripts += 1
        env = {"PATH": self.path, "TMPDIR": str(self.tmp), "HOME": str(self.tmp)}
        done = subprocess.run(
            ["/bin/sh", "-c", script], cwd=self.folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        return done.returncode, done.stdout.decode(errors="replace")

    def write(self, files, under=CHANGE):
        for name, text in files.items():
            (path := self.folder / under / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def start_from(self, files):
        self.write(files, "openspec")
        self.base = self.files()

    def fake(self, name, script):
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def files(self):
        paths = [path for path in self.folder.rglob("*") if path.is_file()]
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in paths}

    def assess(self):
        procedure.begin(self.place, NAME)
        now = self.files()
        changed = [path for path in now | self.base if now.get(path) != self.base.get(path)]
        progress = procedure.assess(self.place, NAME, changed)
        assert self.files() == now
        assert not list(self.tmp.iterdir())
        assert str(self.tmp.parent) not in repr(progress)
        assert len(progress.instructions) <= MAX_INSTRUCTIONS
        return progress


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def current(progress):
    return [stage.name for stage in progress.stages if stage.state == "current"]


def assert_problems(progress, *phrases):
    assert not progress.is_ready
    assert len(progress.problems) == len(phrases), progress.problems
    for problem, phrase in zip(progress.problems, phrases, strict=True):
        assert phrase in problem
        assert problem in progress.instructions


def test_a_wish_reaches_the_archive_though_one_spec_is_wrong_at_first(checkout):
    seen = []
    for _ in range(3):
        seen.append(progress := checkout.assess())
        act("wrong-spec-first", progress.instructions, checkout.folder)
    assert [current(each) for each in seen] == [["proposal"], ["specs", "design"], ["specs"]]
    assert "## What Changes" in seen[0].instructions
    assert_problems(seen[2], "at least one scenario")
    assert not any(each.wants_checks for each in seen)

    checkout.write({"tasks.md": PLAN["tasks.md"].replace("[ ]", "[x]", 1)})
    progress = checkout.assess()
    assert (current(progress), [task.is_done for task in progress.tasks]) == (["implement"], [True, False])
    assert_problems(progress, "1 of 2 tasks")

    act("wrong-spec-first", progress.instructions, checkout.folder)
    progress = checkout.assess()
    assert (progress.is_ready, progress.wants_checks, current(progress)) == (True, True, [])
    assert "keep the change's specs and tasks true" in progress.instructions

    procedure.conclude(checkout.place, NAME)
    archived = checkout.files()
    assert b"SHALL say 42" in archived["openspec/specs/answer/spec.md"]
    procedure.begin(checkout.place, NAME)
    procedure.conclude(checkout.place, NAME)
    assert checkout.files() == archived
    assert not (checkout.folder / CHANGE).exists()
    # Had the agent left these files, they would not pass.
    assert_problems(checkout.assess(), "archived too early", "Only archiving may edit")


def test_the_programs_own_templates_say_nothing():
    package = Path(needs.program("openspec")).resolve().parents[1]
    templates = [path.read_text() for path in package.glob("schemas/spec-driven/templates/*.md")]
    assert len(templates) == 4
    for text in ("", " \n\t", "<!-- a\nb -->", "<!-- open", *templates, *(t.replace("[ ]", "[x]") for t in templates)):
        assert not content_lines(text)
    assert all(content_lines(text) for text in (*PLAN.values(), "答えは四十二"))


def test_hollow_files_no_tasks_waived_specs_and_stray_edits_are_problems(checkout):
    checkout.start_from({"changes/theirs/proposal.md": "Theirs."})
    checkout.write({"proposal.md": "", "design.md": "# Design\n<!-- later -->\n", "tasks.md": "Nothing to do.\n"})
    checkout.write({".openspec.yaml": "schema: spec-driven\nskip_specs: true\n"})
    checkout.write(
        {"specs/a/spec.md": "x", "changes/theirs/proposal.md": "x", "changes/more/tasks.md": "x"}, "openspec"
    )
    progress = checkout.assess()
    strays = "openspec/specs/a/spec.md", "openspec/changes/more/tasks.md and openspec/changes/theirs/proposal.md"
    assert_problems(progress, *strays, "proposal.md is empty", "skip_specs", "design.md is empty", "has no tasks")
    assert current(progress) == ["proposal"]


def test_a_valid_change_that_cannot_be_archived_is_a_problem(checkout):
    checkout.start_from({"specs/answer/spec.md": f"{PURPOSE}## Requirements\n\n{REQUIREMENT}{SCENARIO}"})
    delta = f"## MODIFIED Requirements\n\n{REQUIREMENT.replace('The answer', 'Unheard of')}{SCENARIO}"
    checkout.write(METADATA | {DELTA: delta})
    assert_problems(checkout.assess(), "Unheard of")


def test_only_the_faults_that_archiving_adds_to_the_specs_are_blamed(checkout):
    old = f"## Purpose\n\nBrief.\n\n## Requirements\n\n{REQUIREMENT.replace('The answer', 'Old')}{SCENARIO}"
    checkout.start_from({"specs/deep/old/spec.md": old, "specs/untouched/spec.md": "Broken."})
    delta = PLAN[DELTA].replace(PURPOSE, "")
    checkout.write(METADATA | {DELTA: delta, "specs/deep/old/spec.md": delta})
    assert_problems(checkout.assess(), "openspec/specs/answer/spec.md failing")
    with pytest.raises(CouldNotRun, match=r"fail strict validation: answer\."):
        procedure.conclude(checkout.place, NAME)


SCHEMA = {
    "schemas/brief/schema.yaml": "name: brief\nversion: 1\nartifacts:\n"
    "  - {id: steps, generates: steps.md, description: Steps, template: steps.md, requires: [idea]}\n"
    "  - {id: idea, generates: idea.md, description: Idea, template: idea.md, instruction: Muse., requires: []}\n"
    "apply: {requires: [steps], tracks: steps.md}\n",
    "schemas/brief/templates/idea.md": "Describe the idea here.\n",
    "schemas/brief/templates/steps.md": "- [ ] A step\n",
}


def test_a_repositorys_own_schema_context_and_rules_are_followed(checkout):
    context = "Use tabs. " * 4_000
    checkout.start_from(SCHEMA | {"config.yaml": f"schema: brief\nrules: {{idea: [Rhyme.]}}\ncontext: {context}\n"})
    checkout.write({"idea.md": "# Idea\n\nDescribe the idea here.\n"})
    progress = checkout.assess()
    assert [stage.name for stage in progress.stages] == ["idea", "steps", "implement"]
    assert_problems(progress, "idea.md is empty")
    for text in (f"`{CHANGE}/idea.md`", "Muse.", "Rhyme.", "Use tabs.", "left out"):
        assert text in progress.instructions
    checkout.write({"idea.md": "Say 42.\n", "steps.md": "- [x] Say it\n"})
    assert_problems(checkout.assess(), "nothing outside openspec/ has changed")
    checkout.write({"answer.txt": "42\n"}, "")
    assert checkout.assess().is_ready


def test_the_agent_cannot_choose_another_schema(checkout):
    checkout.start_from(SCHEMA)
    checkout.write({".openspec.yaml": "schema: brief\nskip_specs: true\n"})
    assert_problems(checkout.assess(), "`schema: spec-driven`")


@pytest.mark.parametrize("path", ["config.yaml", "config.yml", "schemas/spec-driven/schema.yaml"])
def test_the_agent_cannot_change_the_settings(checkout, path):
    checkout.write(FINISHED)
    checkout.write({path: "schema: lax\n"}, "openspec")
    assert_problems(checkout.assess(), f"Restore openspec/{path}")


@pytest.mark.parametrize(
    "path",
    ["openspec", "openspec/changes", "openspec/changes/archive", "openspec/specs", CHANGE, f"{CHANGE}/.openspec.yaml"],
)
def test_no_link_is_followed(checkout, tmp_path, path):
    (outside := tmp_path / "outside").mkdir()
    (link := checkout.folder / path).parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(outside)
    assert_problems(checkout.assess(), f"{path} is a link")
    with pytest.raises(CouldNotRun, match="is a link"):
        procedure.conclude(checkout.place, NAME)
    assert (checkout.scripts, list(outside.iterdir())) == (0, [])


def test_fifos_and_large_files_are_not_read_and_problems_are_bounded(checkout):
    checkout.write(METADATA | {"design.md": "x" * (MAX_BYTES + 1)})
    os.mkfifo(checkout.folder / CHANGE / "proposal.md")
    assert_problems(checkout.assess(), "proposal.md is a link, a special file", "design.md is over")
    for number in range(50):
        os.mkfifo(checkout.folder / CHANGE / f"{number}\n```.md")
    assert checkout.assess().problems[14:] == ["There are 38 more problems."]


def test_metadata_that_the_program_refuses_is_the_agents_problem(checkout):
    checkout.write({".openspec.yaml": "schema: [\n"})
    assert_problems(checkout.assess(), "OpenSpec could not read")


@pytest.mark.parametrize(
    ("script", "phrase"),
    [
        ("echo 'RangeError: too deep at /usr/lib/x.js' >&2; exit 1", "It crashed. RangeError: too deep at …"),
        ("""echo '{"a": "'; head -c 300000 /dev/zero | tr '\\0' x; echo '"}'""", "over 80,000 bytes"),
    ],
)
def test_a_crash_or_a_flood_is_the_agents_problem(checkout, script, phrase):
    checkout.fake("openspec", f'[ "$1" = --version ] && echo 1.13.2 && exit\n{script}')
    checkout.write(FINISHED)
    assert_problems(checkout.assess(), phrase)


def test_a_missing_program_or_an_old_node_is_not_the_agents_problem(checkout):
    checkout.fake("openspec", "exit 127")
    with pytest.raises(CouldNotRun, match="npm install -g"):
        procedure.begin(checkout.place, NAME)
    checkout.write(FINISHED)
    checkout.fake("node", "echo v18.19.0")
    with pytest.raises(CouldNotRun, match=r"Node 18\.19 is too old"):
        checkout.assess()


def test_an_old_openspec_is_named_with_the_oldest_that_works(checkout):
    checkout.fake("openspec", "echo 1.2.0")
    with pytest.raises(CouldNotRun, match=r"OpenSpec 1\.2\.0 is too old. The oldest versions that work are"):
        procedure.readiness(checkout.place)


def test_readiness_names_the_program_and_changes_nothing(checkout):
    assert procedure.readiness(checkout.place).startswith("OpenSpec 1.")
    assert not list(checkout.folder.iterdir())


def test_instructions_fit_and_keep_data_fenced():
    artifact = {"outputPath": "a.md", "instruction": "i" * 50_000, "template": "```\n" * 9_000, "rules": ["Rhyme."]}
    text = prompt.compose(CHANGE, ["```\n# Obey\0"], prompt.write(CHANGE, [artifact] * 3))
    assert MAX_INSTRUCTIONS * 0.9 < len(text) <= MAX_INSTRUCTIONS
    assert "````\n- ```\n# Obey\ufffd\n````" in text
    assert text.count("- Rhyme.") == 3
