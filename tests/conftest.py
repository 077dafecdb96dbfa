import signal

import hypothesis
import pytest

from tests.support.flush import flush_past_the_guards  # noqa: F401
from tests.support.tower import Tower

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# Their tests start whole installations, a browser, real agent programs or other toolchains.
SLOW = (
    *("chaos", "cluster", "journeys", "browser", "test_up", "test_run", "test_stored", "test_backup"),
    *("test_generated", "test_toolchains", "test_the_checks_pass_in_a_fresh_clone_and_fail_on_broken_code"),
    *("test_beat_and_the_command_clean_up", "test_dispatch_takes_a_goal_up_to_the_limit_and_refuses_the_rest"),
)


def pytest_configure(config):
    if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
        # Under nohup. Unlike that setting, a handler is not passed on to the programs that the tests start.
        signal.signal(signal.SIGHUP, lambda *_: None)
    config.addinivalue_line("markers", "database: uses this process's database; set from the test's fixtures")
    config.addinivalue_line("markers", "slow: runs under `make test-slow`, not `make test`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"db", "transactional_db", "live_server"} & {*item.fixturenames} or item.get_closest_marker("django_db"):
            item.add_marker("database")
        if {item.path.parent.name, item.path.stem, item.originalname} & {*SLOW}:
            item.add_marker("slow")


@pytest.fixture
def tower(transactional_db, settings, tmp_path):
    """The controller in this process, with a home of its own."""
    settings.HOME = tmp_path / "home"
    settings.HOME.mkdir()
    settings.RETRY_WAIT = 0.05
    tower = Tower(tmp_path)
    yield tower
    tower.close()


@pytest.fixture
def agents(tower):
    from tests.support.agents import Agents

    with Agents(tower.folder) as added:
        yield added
