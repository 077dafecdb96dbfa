import gc
import signal

import hypothesis
import pytest

from tests.support.flush import flush_past_the_guards  # noqa: F401
from tests.support.tower import Tower

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# Folders, files and tests. These start whole installations, a browser, real agent programs or other toolchains,
# or take many goals through the cycle.
SLOW = (
    *("chaos/", "cluster/", "journeys/", "browser/", "contract/", "api/test_generated", "data/test_stored"),
    *("data/test_backup", "commands/test_up", "commands/test_run", "commands/test_commands", "cycle/test_budgets"),
    *("cycle/test_verdicts", "cycle/test_rails", "cycle/test_reviewers", "cycle/test_escalations"),
    *("test_claude_code.py", "test_toolchains", "isolation/test_reach", "isolation/test_logins", "git/test_round_trip"),
    *("triggers/test_autonomy", "test_a_year_of_fires", "test_the_checks_pass_in_a_fresh_clone_and_fail_on_broken"),
    *("data/test_upkeep", "pages/test_answer", "pages/test_every_page", "pages/test_verdicts"),
    *("queues/test_scope", "queues/test_pull_requests", "queues/test_moved_bases", "queues/test_examples"),
    *("test_a_long_queue", "procedures/", "context/test_examples", "test_a_real_program_uses_a_skill"),
)
# Of those, these would take CI past its 25 minutes on two cores. Most repeat a test that it does run, with another
# toolchain, tracker or set of pages.
THOROUGH = (
    *("test_the_checks_pass_in_a_fresh_clone", "test_toolchains", "journeys/test_real_projects"),
    *("[git_url", "[linear-link", "test_a_year_of_fires", "api/test_generated", "browser/test_climb"),
    *("test_a_busy_installation", "test_very_long_text", "test_a_queue_at_work", "test_a_report_helper_goals_memory"),
    *("cluster/test_joining", "cluster/test_compose", "cluster/test_outages", "cluster/test_budget_race"),
    *("test_the_audit_finds_harm", "0.1.0-postgresql", "test_a_move_is_whole", "test_work_that_is_sent_back_goes_on"),
)
# These lean most on the database: its locks, its triggers and each page's queries.
PORTABLE = (
    *("receipts/", "api/test_routes", "api/test_exports", "cycle/test_recovery"),
    *("triggers/test_webhooks", "triggers/test_schedules.py", "pages/test_every_page", "pages/test_looking_back"),
    *("pages/test_budgets", "pages/test_rails", "data/test_upkeep", "test_the_example_takes_a_ticket"),
    *("context/test_memory", "test_receipts_form_one_chain", "cycle/test_revise_and_cancel"),
    "test_the_triage_on_two_days",
)


def pytest_configure(config):
    if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
        # Under nohup. Unlike that setting, a handler is not passed on to the programs that the tests start.
        signal.signal(signal.SIGHUP, lambda *_: None)
    config.addinivalue_line("markers", "database: uses this process's database; set from the test's fixtures")
    config.addinivalue_line("markers", "slow: runs under `make test-slow`, not `make test`")
    config.addinivalue_line("markers", "thorough: runs under `make test-thorough`, not `make test-slow`")
    config.addinivalue_line("markers", "portable: runs again under `make test-postgres`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"db", "transactional_db", "live_server"} & {*item.fixturenames} or item.get_closest_marker("django_db"):
            item.add_marker("database")
        for marker, names in (("slow", SLOW), ("portable", PORTABLE)):
            if any(name in item.nodeid.partition("[")[0] for name in names):
                item.add_marker(marker)
        if item.get_closest_marker("slow") and any(name in item.nodeid for name in THOROUGH):
            item.add_marker("thorough")


def pytest_collection_finish():
    # Every module is loaded by now, and each full collection would walk them all.
    gc.freeze()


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
