import os
import re
import signal
import socket
import stat
import time

import psutil
import pytest

from tests.support.installation import free_port

pytestmark = pytest.mark.slow


def child(site, word):
    """The live child of `up` that has this word among its arguments."""
    for process in psutil.Process(site.server.pid).children():
        try:
            if word in process.cmdline():
                return process
        except psutil.Error:
            continue
    return None


def dispatch(site, goal):
    return site.api("POST", "/api/loops/finish/dispatch", {"goal": goal}).json()["goal_id"]


def state(site, goal_id):
    return site.api("GET", f"/api/goals/{goal_id}").json()["state"]


def receipts(site, goal_id):
    return site.api("GET", f"/api/goals/{goal_id}/receipts").json()["items"]


def test_a_first_start_needs_no_settings_and_keeps_the_home_to_itself(fresh, tmp_path):
    # Neither a repository's own `loops` package nor another project's variables may be picked up.
    (tmp_path / "loops").mkdir()
    (tmp_path / "loops" / "__init__.py").write_text("raise SystemExit('the wrong loops')")
    (tmp_path / "claude").write_text("#!/bin/sh\n")
    (tmp_path / "claude").chmod(0o755)
    fresh.env |= {
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "CELERY_BROKER_URL": "memory://",
        "DJANGO_SETTINGS_MODULE": "another.settings",
    }
    fresh.up(cwd=tmp_path)

    link = re.search(rf"{fresh.url}(/welcome/\S+)", fresh.output)[1]
    assert fresh.request("GET", link).status == 200
    assert f"LOOPTOWER_HOME={fresh.home} " in fresh.output
    assert stat.S_IMODE((fresh.home / "keys" / "root.key").stat().st_mode) == 0o600
    assert stat.S_IMODE(fresh.home.stat().st_mode) == 0o700
    assert fresh.api("GET", "/api/harnesses/claude").json()["kind"] == "claude-code"

    second = fresh.cli("up", "--port", free_port(), check=False)
    assert second.returncode == 1
    assert f"already running at {fresh.url} (pid {fresh.server.pid})" in second.stderr

    fresh.server.send_signal(signal.SIGTERM)
    assert fresh.server.wait(60) == 0
    assert fresh.processes() == []
    assert not re.search("WARNING|ERROR|Traceback", fresh.output)


def test_a_port_in_use_is_named_before_anything_is_made(fresh):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for command in ("up", "web"):
            done = fresh.cli(command, "--port", port, check=False)
            assert done.returncode == 1
            assert f"Port {port} on 127.0.0.1 is already in use" in done.stderr
    assert [path.name for path in fresh.home.iterdir() if path.suffix != ".lock"] == []


def test_ctrl_c_stores_an_agents_work_and_the_next_start_goes_on_from_it(site, repo, tmp_path):
    site.cli("apply", repo / "LOOP.md")
    site.up()
    goal = dispatch(site, f"hold {tmp_path}")
    site.wait_for((tmp_path / "working").exists)

    site.server.ctrl_c()
    site.wait_for(lambda: "Stopping" in site.output)
    while site.server.poll() is None:
        site.server.send_signal(signal.SIGINT)
        time.sleep(0.1)
    assert "Ended 1 agent and stored the work" in site.output
    assert site.server.returncode == 0
    assert site.processes() == []

    site.up()
    site.wait_for(lambda: state(site, goal) == "awaiting_approval")
    first, second = receipts(site, goal)
    assert first["execution"]["status"] == "interrupted"
    assert "half done" in site.api("GET", f"/api/iterations/{first['iteration']['id']}/patch").text
    assert second["decision"] == "complete"


def test_an_agent_outlives_a_killed_up_and_is_not_run_again(site, repo, tmp_path):
    site.cli("apply", repo / "LOOP.md")
    site.up()
    goal = dispatch(site, f"hold {tmp_path}")
    site.wait_for((tmp_path / "working").exists)
    children = psutil.Process(site.server.pid).children()

    site.server.kill()
    site.server.wait()
    site.up()
    assert not set(children) & set(site.processes())

    (tmp_path / "go").touch()
    site.wait_for(lambda: state(site, goal) == "awaiting_approval")
    assert [receipt["execution"]["status"] for receipt in receipts(site, goal)] == ["finished"]

    site.server.send_signal(signal.SIGHUP)
    assert site.server.wait(60) == 0
    assert site.processes() == []


def test_dead_and_stalled_children_are_replaced_and_broken_messages_dropped(site, repo):
    site.cli("apply", repo / "LOOP.md")
    site.up()
    broken = {"1_a": b"", "2_b": b'{"body": "e3', "3_c": b"\xff\x00", "4_d": b"{}", "5_e": b"[1]"}
    for name, content in broken.items():
        (site.home / "broker" / f"{name}.control.msg").write_bytes(content)
    site.wait_for(lambda: site.output.count("Dropped the unreadable message") == len(broken))
    assert "Starting another" not in site.output

    old = {word: child(site, word) for word in ("execute", "verify", "beat", "web")}
    [request_handler] = old["web"].children()
    old["execute"].kill()
    for process in (old["verify"], old["beat"], request_handler):
        process.suspend()
    site.wait_for(lambda: all(child(site, word) not in (None, process) for word, process in old.items()), timeout=120)
    assert "The execute worker was ended by signal 9" in site.output
    assert site.output.count("has stalled") == 3

    done = site.cli("dispatch", "finish", "--wait")
    assert "complete (verified)" in done.stdout
    assert f"inbox, at {site.url}/" in done.stdout
    site.wait_for(site.is_healthy)
    assert site.stop() == 0
    assert site.processes() == []


def test_web_beat_and_workers_also_run_apart(site):
    site.port = free_port()
    parts = [site.start("web", "--port", site.port), site.start("beat"), site.start("worker")]
    site.wait_for(site.is_healthy, timeout=120)
    assert f"{site.url}/welcome/" in parts[0].output
    for part in parts:
        part.terminate()
    assert [part.wait(60) for part in parts] == [0, 0, 0]
    assert site.processes() == []
