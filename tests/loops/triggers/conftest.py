import pytest

from loops.api import hooks


@pytest.fixture(autouse=True)
def no_wait_for_a_worker(monkeypatch):
    """Here the worker's turn comes only after the reply."""
    monkeypatch.setattr(hooks, "OUTCOME_WAIT_SECONDS", 0)
