import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from looptower.cli import main
from receipts import envelopes
from tests.receipts.support import GOLDEN
from tests.support.tower import FIX

pytestmark = pytest.mark.portable

EXPORT, KEY = GOLDEN / "export.jsonl", GOLDEN / "public-key.pem"


@pytest.fixture
def offline(tmp_path):
    """Runs `receipts verify` where Django cannot be imported, and sees that it makes no home."""

    def run(*arguments, stdin=""):
        script = "import sys; sys.modules['django'] = None; from looptower.cli import main; main()"
        command = [sys.executable, "-c", script, "receipts", "verify", *arguments]
        env = os.environ | {"LOOPTOWER_HOME": str(tmp_path / "unmade")}
        done = subprocess.run(command, input=stdin, env=env, capture_output=True, text=True)
        assert not (tmp_path / "unmade").exists() and "Traceback" not in done.stderr
        return done

    return run


def test_a_goal_is_exported_and_verified_with_the_published_key(tower, offline, tmp_path):
    tower.answer(tower.run(FIX), "approve")
    exported, key = (CliRunner().invoke(main, ["receipts", *words]).stdout for words in (["export", "fix"], ["key"]))
    assert tower.api("viewer").get("/api/signing-key").json() == {"public_key": key}
    (tmp_path / "key.pem").write_text(key, encoding="utf-8-sig", newline="\r\n")
    done = offline("-", "--key", tmp_path / "key.pem", stdin=exported)
    assert done.returncode == 0 and "2 receipts in the chain 'fix'" in done.stdout and "not prove" not in done.stdout
    other = offline("-", "--key", KEY, stdin=exported)
    assert other.returncode == 1 and other.stderr.startswith("stdin, line 1: It is signed with the key")
    assert CliRunner().invoke(main, ["receipts", "export", "fxi"]).exit_code == 1


def test_without_a_key_it_says_what_is_not_proved(offline):
    done = offline(EXPORT)
    assert done.returncode == 0 and "does not prove who signed it" in done.stdout
    assert envelopes.fingerprint(envelopes.from_pem(KEY.read_text())) in done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([EXPORT, "--key", EXPORT], "not an Ed25519 public key"), ([GOLDEN / "absent"], "No such file")],
)
def test_a_wrong_file_gets_a_message(offline, arguments, words):
    done = offline(*arguments)
    assert done.returncode == 1 and words in done.stderr
