"""The reader of shell commands, and the guards that rest on it."""

import shlex
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harnesses.text.command_patterns import first_match
from harnesses.text.shell_commands import COMMENT, simple_commands
from loops.checks.protected.command_files import Programs
from loops.definitions.symphony import hooks

TEXT = st.text(" \t\n'\"\\$`;&|()<>#=2aé", max_size=30)
ENDINGS = [" && ", ";", "\n", " | ", " 2>&1 || ", ' > "a b" & ', " # it's\n", " \\\n;", " $(", "`"]


@given(st.lists(st.tuples(st.lists(TEXT, min_size=1, max_size=3), st.sampled_from(ENDINGS)), max_size=4))
def test_quoted_words_come_back_in_their_commands(commands):
    script = "".join(shlex.join(words) + ending for words, ending in commands)
    found = [[word.text for word in command.words] for command in simple_commands(script) if command.words]
    assert found == [words for words, _ in commands]


@given(TEXT, st.sampled_from(["", COMMENT]))
def test_any_text_is_read_and_each_word_knows_its_place(script, skip):
    for command in simple_commands(script, skip=skip):
        assert all(script[word.start : word.end] == word.source for word in [*command.words, *command.targets])


@pytest.mark.parametrize("piece", ['\\"', "a'", ">", "$(", "$", "'\\'\\\"", "> 'a", "`a"])
def test_the_time_is_linear(piece):
    def seconds(count):
        start = time.process_time()
        list(simple_commands('"' + piece * count))
        return time.process_time() - start

    assert seconds(30_000) < 40 * seconds(3_000) + 0.1


@pytest.mark.parametrize(
    "line",
    [
        "echo a$(kubectl get)",
        'cat > "$(kubectl get)"',
        'cat > "$(echo "a b"; kubectl get -A)"',
        "sh <<< 'cd a; kubectl get'",
    ],
)
def test_a_denied_command_is_found_inside_a_word_or_beside_a_redirection(line):
    assert first_match(["kubectl *"], line)


@pytest.mark.parametrize(
    "script",
    [
        "x=$(pytest `a` -c qa.ini) && sh check.sh",
        "pytest -c qa.ini>log; sh check.sh 2>&1 | tee log",
        "cat <<E\nit's\nE\npytest -c qa.ini; echo 'a'; sh check.sh",
    ],
)
def test_a_checks_files_are_found(script):
    programs = Programs()
    programs.read(script)
    assert "qa.ini" in programs.settings and "check.sh" in programs.deciding


def test_a_substitution_leaves_a_hook_with_the_command_that_holds_it():
    hook = hooks.split("git clone /srv/app $(pwd)\ngit reset $(git branch -r) >log\nB=$(git branch); make $(nproc)")
    assert hook.clone.folder in hooks.HERE
    assert hook.setup == "B=$(true); make $(nproc)"
