import json
import subprocess
import sys
from pathlib import Path

import pytest

from harnesses.protocol import journal
from harnesses.protocol.job import Cause, Status
from tests.harnesses.support import ESCAPING_CHILDREN, living, sleepers

SECRET = "correct-horse-battery-staple"


def python(source):
    return [sys.executable, "-c", source]


def test_the_runner_does_not_import_django():
    modules = "harnesses.runner.main, harnesses.control, harnesses.launch.shell_command"
    source = f"import sys, {modules}; print('django' in sys.modules)"
    assert subprocess.check_output(python(source), text=True) == "False\n"


def test_the_prompt_comes_on_stdin_and_in_a_private_file_that_is_removed(execution, checkout):
    script = 'cat > piped; cp -p "$LOOPTOWER_PROMPT_FILE" filed; echo "$LOOPTOWER_PROMPT_FILE"'
    path = Path(execution(script, prompt="Größe $(x)\n").start().result().message)
    assert (checkout / "piped").read_text() == (checkout / "filed").read_text() == "Größe $(x)\n"
    assert (checkout / "filed").stat().st_mode & 0o777 == 0o600
    assert not path.is_relative_to(checkout)
    assert not path.parent.exists()


def test_a_large_prompt_does_not_block_an_agent_that_never_reads_it(execution):
    run = execution(command=python("print('x' * 500_000)"), prompt="p" * 8_000_000)
    assert run.start().result().status is Status.FINISHED


def test_the_agent_gets_only_the_allowed_variables(execution, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "private")
    monkeypatch.setenv("SSL_CERT_FILE", "/certificates.pem")
    run = execution(command=["env"], env={"GIVEN": "yes"}).start()
    run.result()
    assert {"GIVEN=yes", "SSL_CERT_FILE=/certificates.pem", "LOOPTOWER_EXECUTION_ID=run-0"} <= set(run.printed())
    assert "AWS_SECRET_ACCESS_KEY=private" not in run.printed()


@pytest.mark.parametrize(
    ("script", "caps", "cause"),
    [
        ("while :; do echo busy; sleep 0.05; done", {"seconds": 0.5}, Cause.DEADLINE),
        ("yes", {"seconds": 0.5}, Cause.DEADLINE),
        ("echo 'BLOCKED: 429 usage limit'; sleep 600", {"silence": 0.5}, Cause.SILENCE),
        ("exec >&- 2>&-; sleep 600", {"silence": 0.5}, Cause.SILENCE),
    ],
)
def test_a_cap_ends_the_run(execution, script, caps, cause):
    result = execution(script, **caps).start().result()
    assert (result.status, result.cause, result.blocker) == (Status.LIMITED, cause, "")


def test_output_without_a_line_end_is_not_silence(execution):
    result = execution("while :; do printf .; sleep 0.05; done", seconds=3, silence=2.5).start().result()
    assert result.cause is Cause.DEADLINE


def test_nothing_outlives_an_agent_that_finishes(execution, checkout):
    assert execution(ESCAPING_CHILDREN).start().result().status is Status.FINISHED
    assert living(sleepers(checkout)) == []


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"command": ["no-such-agent"]}, "no-such-agent: No such file"),
        ({"command": ["./plain.txt"]}, "./plain.txt: Permission denied"),
        ({"command": []}, "no command"),
        ({"checkout": "/no/such/checkout"}, "/no/such/checkout"),
        ({"env": {"BAD": "a\0b"}}, "null"),
        ({"kind": "telepathy"}, "telepathy"),
    ],
)
def test_an_agent_that_cannot_start_says_why(execution, checkout, fields, named):
    (checkout / "plain.txt").touch()
    result = execution(**fields).start().result()
    assert (result.status, result.cause) == (Status.FAILED, Cause.COULD_NOT_START)
    assert named in result.detail


def test_a_huge_line_is_cut_without_exposing_a_secret(execution):
    lines = f"for n in range(65480, 65540, 5): print('x' * n + {SECRET!r} + 'y' * 200_000)\nprint('after')"
    run = execution(command=python(lines), redact=[SECRET]).start()
    assert run.result().message == "after"
    *cut, last = run.data("output")
    assert [(data["truncated"], "corr" in data["text"]) for data in cut] == [(True, False)] * 12
    assert max(len(json.dumps(data)) for data in cut) <= journal.MAX_EVENT
    assert last == {"stream": "stdout", "text": "after"}


def test_usage_still_counts_once_the_journal_is_full(execution):
    usage = json.dumps({"looptower": "usage", "output_tokens": 3})
    run = execution(command=python(f"for _ in range(400): print('x' * 60_000)\nprint({usage!r})")).start()
    assert run.result().usage.output_tokens == 3
    assert [entry.kind for entry in run.entries() if entry.kind != "output"] == ["started", "truncated", "usage"]


def test_a_secret_written_in_pieces_is_in_no_file_of_the_execution(execution):
    script = r"printf 'BLOCKED: correct-horse'; sleep 0.1; printf -- '\033[1m-battery-staple\n'"
    run = execution(script, redact=[SECRET]).start()
    assert (run.result().message, run.result().blocker) == ("BLOCKED: [redacted]", "[redacted]")
    assert [path.name for path in run.folder.iterdir() if b"horse" in path.read_bytes()] == []


def test_binary_output_becomes_storable_text(execution):
    run = execution(r"printf 'a\000b\377c\r\n'; printf oops >&2").start()
    assert run.result().message == "a\ufffdb\ufffdc"
    assert {"stream": "stderr", "text": "oops"} in run.data("output")


def test_a_bad_exit_gives_the_last_line_of_stderr(execution):
    run = execution(f"printf 'first\\nno key {SECRET}\\n\\n' >&2; echo bye; exit 3", redact=[SECRET])
    assert run.start().result().detail == "The agent exited with code 3: no key [redacted]"


@pytest.mark.parametrize("sandboxed", [False, True])
@pytest.mark.parametrize(
    ("program", "first_line", "said"),
    [
        ("./agent", b"#!/bin/sh\r\n", r"'/bin/sh\r', was not found. The file has CRLF line ends; save it with LF."),
        ("agent", b"#! /no/such/python -u\n", "'/no/such/python', was not found."),
    ],
)
def test_a_missing_interpreter_is_named(execution, checkout, request, sandboxed, program, first_line, said):
    (checkout / "agent").write_bytes(first_line)
    (checkout / "agent").chmod(0o755)
    around = {"sandbox": request.getfixturevalue("boxed")} if sandboxed else {}
    result = execution(command=[program], env={"PATH": f"/usr/bin:{checkout}"}, **around).start().result()
    assert result.detail == f"Could not start {program}: the interpreter on its #! line, {said}"
