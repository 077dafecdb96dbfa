import pytest

from harnesses import control
from tests.harnesses.support import Execution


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
