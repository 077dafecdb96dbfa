"""docker-compose.yml, without a container engine: Compose reads it, and its commands run as plain processes."""

import os
import re
import subprocess
import tempfile

import pytest
from ruamel.yaml import YAML

from tests.end_to_end.cluster.support import add_loop, dispatch
from tests.support import needs
from tests.support.installation import LOOPTOWER, free_port

pytestmark = [pytest.mark.slow, pytest.mark.thorough]

FILE = needs.ROOT / "docker-compose.yml"
SECRETS = {"LOOPTOWER_KEY": "k" * 64, "POSTGRES_PASSWORD": "p" * 64, "REDIS_PASSWORD": "r" * 64}


def config(variables):
    # An empty file keeps a developer's own .env out. Compose 1 refuses /dev/null for that.
    with tempfile.NamedTemporaryFile() as empty:
        command = [needs.program("docker-compose"), "--env-file", empty.name, "--file", FILE, "config"]
        return subprocess.run(command, env={"PATH": os.environ["PATH"]} | variables, capture_output=True, text=True)


def test_compose_accepts_the_file_and_no_two_hosts_share_a_volume():
    done = config(SECRETS)
    assert done.returncode == 0, done.stderr
    services = YAML(typ="safe").load(done.stdout)["services"]
    assert sorted(services) == ["beat", "execute", "postgres", "redis", "verify", "web"]
    assert all(service["healthcheck"]["test"] for service in services.values())
    volumes = [str(volume) for service in services.values() for volume in service.get("volumes", [])]
    assert len(set(volumes)) == len(volumes) == 5


@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_has_a_default(name):
    done = config(SECRETS | {name: ""})
    assert (done.returncode != 0, name in done.stderr) == (True, True)


def test_its_commands_start_together_before_the_database_and_finish_a_goal(cluster, postgres, tmp_path):
    needs.program("curl")
    port = free_port()
    text = re.sub(r"\b8000\b", str(port), FILE.read_text()).replace("0.0.0.0", "127.0.0.1")
    services = {name: each for name, each in YAML(typ="safe").load(text)["services"].items() if "build" in each}
    hosts = {name: cluster.host(name) for name in services}
    site = hosts["web"]
    site.port = port

    def is_healthy(name):
        env = hosts[name].env | {"PATH": f"{LOOPTOWER.parent}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run(services[name]["healthcheck"]["test"][1:], env=env, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return done.returncode == 0

    assert not is_healthy("beat")
    postgres.stop()
    running = {}
    for name, service in services.items():
        assert service["command"][0] == "looptower"
        assert cluster.env.keys() <= service["environment"].keys()
        running[name] = hosts[name].start(*service["command"][1:])
    site.wait_for(lambda: all("Waiting up to" in process.output for process in running.values()))
    postgres.start()
    site.wait_for(site.is_healthy, timeout=120)
    assert [name for name in services if not is_healthy(name)] == []
    assert site.request("GET", re.search(r"/welcome/\S+", running["web"].output)[0]).status == 200

    site.add_harness("scripted", ["touch", "done"])
    add_loop(site, tmp_path)
    site.wait_for_state(dispatch(site), "awaiting_approval")

    for name in ("verify", "web", "beat", "execute"):
        running[name].terminate()
        assert (running[name].wait(60), "Traceback" in running[name].output) == (0, False), running[name].output
        if name == "verify":
            assert [is_healthy(each) for each in ("verify", "web", "execute")] == [False, False, True]
