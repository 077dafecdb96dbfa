from dataclasses import replace

import psutil

from harnesses.protocol.containment import Network
from tests.harnesses.support import wait_for
from tests.support.greedy import python

# The proxy refuses the name without looking it up.
ASK = python("""
import contextlib, urllib.request
with contextlib.suppress(OSError):
    urllib.request.urlopen("http://stray.invalid/")
""")


def test_a_refused_host_shows_once_and_while_the_agent_still_runs(execution, boxed, checkout):
    spec = replace(boxed, network=Network("allowed_hosts"))
    run = execution(f"{ASK}; until [ -e go ]; do sleep 0.05; done; {ASK}", sandbox=spec).start()
    wait_for(lambda: run.data("notice"))
    (checkout / "go").touch()
    assert run.result().hosts_refused == ["stray.invalid"]
    assert run.data("notice") == [{"text": "The sandbox refused a connection to stray.invalid."}]


def test_a_killed_runner_leaves_its_network_and_its_refused_hosts(execution, boxed):
    run = execution(f"{ASK}; sleep 50", sandbox=replace(boxed, network=Network("allowed_hosts"))).start()
    wait_for(lambda: run.data("notice"))
    # A runner works in its execution's folder.
    [runner] = [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(run.folder)]
    runner.kill()
    result = run.result()
    assert (result.salvaged, result.network, result.hosts_refused) == (True, "allowed_hosts", ["stray.invalid"])
