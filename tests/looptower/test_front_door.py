"""Throttling, the content security policy, a TLS proxy and logs."""

import json
import os
import subprocess
import sys
from datetime import timedelta

import time_machine
from django.contrib.auth.models import User
from django.utils import timezone

BEHIND_A_PROXY = """
import logging, django
django.setup()
from django.test import Client
client = Client(enforce_csrf_checks=True, headers={"Host": "loops.example.com", "X-Forwarded-Proto": "https"})
reply = client.get("/login/")
print(reply.status_code, reply.wsgi_request.is_secure(), reply.cookies["looptower_csrf"]["secure"])
logging.getLogger("loops").warning("A line\\nbreak", extra={"goal": "abc"})
"""


def test_guessing_a_password_locks_that_name_for_a_while(db, client):
    for name in ("ada", "ben"):
        User.objects.create_superuser(name, password="a long night")

    def log_in(name, password="a long night"):
        return client.post("/login/", {"username": name, "password": password}).status_code

    assert [log_in("ada", "guess") for _ in range(5)] == [200] * 4 + [429]
    assert (log_in("ada"), log_in("ben")) == (429, 302)
    client.logout()
    with time_machine.travel(timezone.now() + timedelta(minutes=6)):
        assert log_in("ada") == 302


def test_every_kind_of_reply_has_the_policy(db, client):
    for path in ("/login/", "/admin/login/", "/api/docs", "/api/goals", "/nothing"):
        policy = client.get(path).headers["Content-Security-Policy"]
        assert "default-src 'self'" in policy and "unsafe" not in policy


def test_an_https_address_and_json_logs():
    env = os.environ | {
        "DJANGO_SETTINGS_MODULE": "looptower.settings",
        "LOOPTOWER_URL": "HTTPS://Loops.example.com/",
        "LOOPTOWER_LOG_FORMAT": "json",
    }
    done = subprocess.run([sys.executable, "-c", BEHIND_A_PROXY], env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["200", "True", "True"], done.stderr
    assert (
        json.loads(done.stderr).items() >= {"levelname": "WARNING", "message": "A line\nbreak", "goal": "abc"}.items()
    )
