"""A token counts in every loop, and a plain word only in a loop that is given it. Every agent here is a script."""

import json

import pytest

from loops.engine import memory
from loops.errors import Invalid
from loops.goals import goal_actions, inbox
from loops.installation import secrets
from loops.models import Firing, Goal
from tests.loops.installation.test_secrets import everything_stored
from tests.loops.triggers.support import hooked, outcomes, post, signed
from tests.support.tower import FILES, FIX

pytestmark = pytest.mark.slow

TOKEN = "tok-7Hq29xLm40Za"
VERIFIED, BLOCKED = ("complete", "verified"), ("continue", "rail")


@pytest.mark.parametrize("word", ["postgres", "Production", "us-east-1", "test_db", "5432", "pg16\n", "ADMIN"])
def test_a_plain_word_is_not_redacted(db, word):
    secrets.store("other", word)
    assert secrets.redact(f"Use {word}.") == f"Use {word}."


@pytest.mark.parametrize(
    "token", ["hunter22", "xKqPzLmWvB", "abcdefghijklmnop", "48151623", "sesame-12345", "correct-horse"]
)
def test_any_other_value_is_a_token(db, token):
    secrets.store("other", token)
    assert secrets.redact(f"Use {token}.") == "Use [redacted]."


def test_a_plain_word_of_another_loop_changes_and_blocks_nothing(tower):
    secrets.store("db", "postgres")
    tower.loop(FIX, name="other", secrets={"PGPASSWORD": "db"})
    work = f'echo postgres > postgres.txt; echo "Added postgres." > "$LOOPTOWER_NOTES_FILE"; {FIX}'
    goal = tower.run(work, text="Add a postgres backend")
    assert (goal.text, tower.decisions(goal)) == ("Add a postgres backend", [VERIFIED])
    assert "Add a postgres backend" in tower.prompts(goal)[0]
    assert [file["path"] for file in goal.artifact.files] == ["answer.txt", "postgres.txt"]
    assert goal.iterations.get().notes == "Added postgres."
    tower.answer(goal, "stop", note="No postgres after all.")
    assert tower.receipts(goal, "answer")[0]["note"] == "No postgres after all."
    assert tower.decisions(tower.run(work, name="unmentioned")) == [VERIFIED]


def test_a_plain_word_of_another_loop_stays_in_logs_and_briefs(tower):
    secrets.store("db", "postgres")
    tower.loop(FIX, name="other", secrets={"PGPASSWORD": "db"})
    check = {"name": "tests", "run": "printf 'no %sgres backend' post; sh check.sh"}
    goal = tower.run("echo Looked at postgres.", FIX, checks=[check])
    assert tower.receipts(goal)[0]["execution"]["claim"] == "Looked at postgres."
    assert "no postgres backend" in tower.prompts(goal)[1]


def test_a_loops_own_plain_word_is_kept_out_of_its_logs_and_commits(tower):
    secrets.store("db", "swordfish")
    tower.harness(f'echo "$KEY" | tee leak.env; {FIX}', "rm leak.env", secrets={"KEY": "db"})
    goal = tower.run()
    assert tower.decisions(goal) == [BLOCKED, VERIFIED]
    assert "swordfish" not in everything_stored()


@pytest.mark.parametrize(
    "where", [{"text": "Add a postgres backend"}, {"files": FILES | {"compose.yml": "image: postgres\n"}}]
)
def test_a_loops_own_plain_word_blocks_nothing_if_the_goal_or_the_base_has_it(tower, where):
    secrets.store("db", "postgres")
    goal = tower.run(f"echo postgres > backend.txt; {FIX}", secrets={"PGPASSWORD": "db"}, **where)
    assert tower.decisions(goal) == [VERIFIED]


def test_a_token_of_another_loop_is_withheld_even_in_base64(tower):
    secrets.store("other", TOKEN)
    (tower.folder / "found").write_text(TOKEN)
    goal = tower.run(f"base64 < {tower.folder}/found | tee leak; {FIX}", "rm leak")
    assert tower.decisions(goal) == [BLOCKED, VERIFIED]
    assert [each.left_out for each in goal.iterations.all()] == [["leak"], []]


def test_a_persons_text_with_a_token_is_refused_and_not_rewritten(tower):
    secrets.store("deploy", TOKEN)
    goal = tower.run("echo 'BLOCKED: Which key?'", memory=True)
    item, text = tower.item(goal), f"Use {TOKEN}."
    attempts = {
        "goal": lambda: tower.dispatch(goal.loop, text),
        "note": lambda: inbox.answer(item.pk, "continue", version=item.version, by="ada", note=text),
        "memory": lambda: memory.edit(goal.loop, text, by="ada"),
    }
    for what, attempt in [*attempts.items(), ("goal", lambda: goal_actions.revise(goal.id, text, by="ada"))]:
        with pytest.raises(Invalid, match=f"The {what} holds the value of the secret 'deploy'") as refusal:
            attempt()
        assert TOKEN not in str(refusal.value)
    assert (Goal.objects.get().revision, tower.item(goal)) == (1, item)
    assert TOKEN not in everything_stored()


def test_a_proposal_with_a_token_is_refused_and_one_with_a_plain_word_stands(tower):
    secrets.store("deploy", TOKEN)
    secrets.store("db", "postgres")
    lines = [json.dumps({"loop": "fix", "text": f"Use {word}"}) for word in ("postgres", TOKEN)]
    (tower.folder / "lines").write_text("\n".join(lines))
    goal = tower.run(f'cp {tower.folder}/lines "$LOOPTOWER_GOALS_FILE"; {FIX}', spawn={"loops": ["fix"]})
    assert set(goal.iterations.get().proposals.values_list("text", "reason")) == {
        ("Use postgres", ""),
        ("Use [redacted]", "Its text holds a stored secret's value."),
    }
    assert TOKEN not in everything_stored()


def test_a_token_that_was_stored_after_the_dispatch_is_not_sent_to_the_agent(tower):
    goal = tower.dispatch(tower.loop(f"cat > {tower.folder}/sent; {FIX}"), f"Use {TOKEN} to deploy.")
    secrets.store("deploy", TOKEN)
    tower.settle(goal)
    assert "Use [redacted] to deploy." in (tower.folder / "sent").read_text()


def test_a_trigger_does_not_start_a_goal_that_holds_a_token(tower):
    hooked(tower, loop={"goal": f"Use {TOKEN}."})
    secrets.store("deploy", TOKEN)
    post(*signed("github", {}))
    assert outcomes(tower) == ["failed_preflight"]
    assert "holds the value of the secret 'deploy'" in Firing.objects.get().reason


def test_a_plain_word_stays_in_a_tests_id_and_the_loops_own_is_masked_in_its_message(tower):
    secrets.store("other", "postgres")
    secrets.store("own", "swordfish")
    report = '<testsuite><testcase name=\\"test_postgres\\"><failure message=\\"Bad $KEY\\"/></testcase></testsuite>'
    checks = [{"name": "tests", "run": f'echo "{report}" > report.xml; false', "junit": "report.xml"}]
    goal = tower.run(FIX, "touch more", checks=checks, secrets={"KEY": "own"}, limits={"iterations": 2})
    assert "test_postgres - Bad [redacted]" in tower.prompts(goal)[1]
