"""The way back in when every admin has lost their password."""

import re

import pytest

pytestmark = pytest.mark.slow


def test_the_command_asks_and_prints_only_the_link(site):
    address = {"LOOPTOWER_URL": "https://loops.example.com"}
    declined = site.cli("reset-password", "test-admin", stdin="n\n", check=False)
    assert (declined.returncode, "join" in declined.stdout) == (1, False)
    assert "can log in as test-admin" in declined.stderr
    made = site.cli("reset-password", "test-admin", "--yes", env=address)
    assert re.fullmatch(r"https://loops\.example\.com/join/[\w-]+/\n", made.stdout)
