"""Hosts that share a database, a broker and a root key, and no home. Every agent here is a script."""

import json
import secrets
from contextlib import ExitStack, suppress

import psutil

from tests.support.installation import Installation, free_port
from tests.support.repos import make_repo


class Cluster(ExitStack):
    def __init__(self, folder, database, broker):
        super().__init__()
        self.folder = folder
        self.env = {"DATABASE_URL": database, "BROKER_URL": broker, "LOOPTOWER_KEY": secrets.token_hex(32)}

    def host(self, name, *commands):
        """A new host that runs these commands."""
        host = self.enter_context(Installation(self.folder / name, env=self.env | {"LOOPTOWER_HOST": name}))
        self.callback(kill, host)
        for command in commands:
            host.start(*command.split())
        return host

    def front(self):
        """The host with the web process and Beat, once the workers are there too."""
        port = free_port()
        site = self.host("front", "beat", f"web --port {port}")
        site.port = port
        site.wait_for(site.is_healthy, timeout=120)
        return site


def kill(host):
    """As if it lost power: no process sees another end."""
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for process in host.processes():
            with suppress(psutil.NoSuchProcess):
                act(process)


def add_loop(site, folder, name="fix", check="test -f done", **keys):
    """A loop for the harness `scripted`, on a repository that every host can fetch."""
    repo = folder / "repo"
    if not repo.exists():
        make_repo(repo, {"README": "Nothing is done yet.\n"})
    keys = {
        "name": name,
        "repository": repo.as_uri(),
        "harness": "scripted",
        "goal": "Make the check pass.",
        # The scripts report to their test through files outside the checkout.
        "sandbox": "none",
        "checks": [{"name": "done", "run": check}],
    } | keys
    source = "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in keys.items()), "---"])
    reply = site.api("POST", "/api/loops", {"source": source})
    assert reply.status == 200, reply.text


def dispatch(site, loop="fix", **body):
    reply = site.api("POST", f"/api/loops/{loop}/dispatch", body)
    assert reply.status == 202, reply.text
    return reply.json()["goal_id"]


def lines(path):
    return path.read_text().splitlines() if path.exists() else []
