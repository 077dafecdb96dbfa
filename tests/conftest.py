import hypothesis
import pytest

from tests.support.flush import flush_past_the_guards  # noqa: F401
from tests.support.tower import Tower

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# Each of their tests starts whole installations.
SLOW_FOLDERS = ("chaos", "cluster", "journeys")


def pytest_configure(config):
    config.addinivalue_line("markers", "database: uses this process's database; set from the test's fixtures")
    config.addinivalue_line("markers", "slow: runs under `make test-slow`, not `make test`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"db", "transactional_db", "live_server"} & {*item.fixturenames} or item.get_closest_marker("django_db"):
            item.add_marker("database")
        if item.path.parent.name in SLOW_FOLDERS:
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
