"""What makes a fork safe on macOS, observed on the system that runs the tests."""

import json
import subprocess
import sys

import pytest

from looptower.processes import web as web_process
from tests.support.installation import free_port

pytestmark = pytest.mark.slow

# Python imports this as it starts. It notes each fork, and whether the environment then answers a look-up of proxies.
OBSERVER = """
import json, os, sys, threading, urllib.request

def note(**facts):
    with open(os.environ["FORKS_LOG"], "a") as log:
        print(json.dumps(facts), file=log)

def on_event(event, arguments):
    if event == "import" and arguments[0] == "looptower.wsgi":
        note(has_proxy_variable=bool(urllib.request.getproxies_environment()))

def before_fork():
    note(threads=threading.active_count(), has_used_database="django.db.backends.sqlite3.base" in sys.modules)

os.register_at_fork(before=before_fork)
sys.addaudithook(on_event)
"""
AS_ON_MACOS = """
import sys, types
from looptower import cli
from looptower.processes import forks
forks.sys = types.SimpleNamespace(**vars(sys) | {"platform": "darwin"})
cli.main()
"""


@pytest.fixture
def noted(site, tmp_path):
    (tmp_path / "observer").mkdir()
    (tmp_path / "observer/sitecustomize.py").write_text(OBSERVER)
    log = tmp_path / "forks.log"
    site.env = {name: value for name, value in site.env.items() if not name.lower().endswith("_proxy")}
    site.env |= {"PYTHONPATH": str(tmp_path / "observer"), "FORKS_LOG": str(log)}
    return lambda key: [facts[key] for facts in map(json.loads, log.read_text().splitlines()) if key in facts]


def test_up_and_its_children_fork_with_no_thread_and_never_ask_the_system_for_proxies(site, noted):
    site.up()
    assert set(noted("threads")) == {1}
    assert noted("has_proxy_variable") == [True]
    site.server.kill()
    site.wait_for(lambda: site.processes() == [])


def test_on_macos_a_web_process_forks_only_as_a_program_that_has_not_used_the_database(site, noted):
    site.port = free_port()
    web = site.start("web", "--port", site.port, through=[sys.executable, "-c", AS_ON_MACOS])
    site.wait_for(web_process.Address("127.0.0.1", site.port).answers)
    assert (noted("threads"), noted("has_used_database")) == ([1], [False])
    assert f"{site.url}/welcome/" in web.output
    web.terminate()
    assert web.wait(60) == 0


def test_a_runner_with_a_thread_runs_a_rails_script_without_a_fork(tmp_path):
    script = """
import os, threading, time
from harnesses.launch import forkserver, shell_command
from harnesses.protocol.job import SandboxSpec
forkserver._forks_without_server = True
os.register_at_fork(before=lambda: print("forked with", threading.active_count(), flush=True))
command = shell_command.Command("echo ran", os.getcwd(), 60, {}, [], SandboxSpec(os.path.abspath("private")))
print(shell_command.run(command).output.strip(), flush=True)
threading.Thread(target=time.sleep, args=[60], daemon=True).start()
print(shell_command.run(command).output.strip(), flush=True)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["forked with 1", "ran", "ran"], done.stderr
