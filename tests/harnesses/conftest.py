import pytest

from harnesses import control
from harnesses.launch import shell_command
from harnesses.protocol.job import SandboxSpec
from harnesses.sandbox.registry import find_sandbox
from tests.harnesses.support import Execution
from tests.support import needs


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "checkout").mkdir()
    return tmp_path / "checkout"


@pytest.fixture
def execution(tmp_path, checkout):
    """Makes executions that are not started yet, and ends those that a test leaves running."""
    made = []

    def make(script="", **fields):
        made.append(Execution(tmp_path / "executions" / f"run-{len(made)}", checkout, script, **fields))
        return made[-1]

    yield make
    for each in made:
        control.cancel(each.folder)
        each.result()


@pytest.fixture
def boxed(tmp_path):
    """A spec with the sandbox that this host uses."""
    probe = find_sandbox()
    if not probe.works:
        needs.missing(f"needs a sandbox, and {probe.problem}")
    return SandboxSpec(str(tmp_path / "private"), backend=probe.choice)


@pytest.fixture
def shell(checkout):
    return lambda script, around, **env: shell_command.run(
        shell_command.Command(script, str(checkout), 80, env, [], around)
    )
