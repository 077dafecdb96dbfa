"""Goals under `procedure: openspec`, with the real program and a scripted agent."""

import pytest

from loops.errors import Refused
from tests.loops.cycle.prompt.support import path_with_openspec
from tests.loops.views.reading import words
from tests.support.spec_agent import DELTA, PLAN
from tests.support.tower import FILES, FIX

pytestmark = pytest.mark.slow

TICKED = PLAN | {"tasks.md": "- [x] 1.1 Write 42\n"}
WAIVED = {name: text for name, text in TICKED.items() if name != DELTA}
WAIVED[".openspec.yaml"] = "schema: spec-driven\nskip_specs: true\n"


@pytest.fixture
def wish(tower, monkeypatch):
    monkeypatch.setenv("PATH", path_with_openspec())
    return lambda *scripts, **keys: tower.run(*scripts, procedure="openspec", text="The answer is 42.", **keys)


def writes(files):
    """An agent that does every stage in one run."""
    texts = "".join(f"cat > $change/{name} <<'END'\n{text}END\n" for name, text in files.items())
    return f"change=$(ls -d openspec/changes/the-*); mkdir -p $change/specs/answer\n{texts}"


@pytest.mark.parametrize(
    ("script", "phrase"),
    [
        (writes(dict.fromkeys(PLAN, "")) + FIX, "is empty"),
        (writes(TICKED) + "echo 43 > answer.txt", "`tests` failed"),
        (writes(WAIVED) + FIX, "Specs are not yours to waive"),
    ],
    ids=["empty files", "only ticks", "skip_specs"],
)
def test_a_shortcut_does_not_complete(tower, wish, client, script, phrase):
    goal = wish(script, limits={"repeats": 2})
    assert (goal.state, goal.reason, phrase in goal.detail) == ("stopped", "repeated_failure", True)
    assert not goal.artifacts.exclude(concluded_from=None).exists()
    client.force_login(tower.user("viewer"))
    assert "archive To do" in words(client.get(goal.get_absolute_url()))


@pytest.mark.thorough
def test_work_that_is_sent_back_goes_on_from_before_its_archive(tower, wish, client):
    scripts = writes(TICKED) + FIX, "ls openspec/changes/the-*/tasks.md && touch more"
    # Neither an ignore rule nor a rail keeps the procedure's own files out.
    files, rails = FILES | {".gitignore": "archive/\n*.yaml\n"}, [{"name": "scope", "paths": ["answer.txt", "more"]}]
    goal = wish(*scripts, files=files, rails=rails, limits={"iterations": 2})
    goal = tower.answer(goal, "send_back", note="Add a file.")

    assert tower.decisions(goal) == [("continue", "unfinished"), ("complete", "verified")] * 2
    paths = [file["path"] for file in goal.artifact.files]
    assert {"more", "openspec/specs/answer/spec.md"} < {*paths}
    assert ["/archive/" in path for path in paths if "/changes/" in path] == [True] * (len(TICKED) + 1)
    client.force_login(tower.user("viewer"))
    shown = words(client.get(goal.get_absolute_url()))
    assert "checks Donearchive Done Tasks1 of 1 ticked by the agent" in shown


def test_the_preflight_says_how_to_install_the_program(tower):
    with pytest.raises(Refused, match="npm install -g @fission-ai/openspec"):
        tower.run(FIX, procedure="openspec", env={"PATH": "/nowhere"})
