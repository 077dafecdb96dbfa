"""Logins through a real OpenID provider on loopback: the npm package oidc-provider.

Like Okta, it leaves `email_verified` out of the ID token and gives it at its UserInfo endpoint.
"""

import re
import signal
from pathlib import Path
from urllib.parse import urljoin

import pytest
import requests

from loops.installation.roles import Role
from looptower.accounts import people
from tests.loops.views.reading import words
from tests.support import needs
from tests.support.servers import Server

pytestmark = pytest.mark.slow

PACKAGES = needs.TOOLS.parent
SCRIPT = Path(needs.__file__).with_name("openid_provider.mjs")


class OpenIDProvider(Server):
    def __init__(self, folder, redirect_uri):
        super().__init__(folder)
        self.url, self.redirect_uri = f"http://127.0.0.1:{self.port}", redirect_uri

    def kill(self):
        self._end(signal.SIGKILL)

    def _command(self):
        return [needs.program("node"), SCRIPT, PACKAGES, str(self.port), self.redirect_uri]

    def _answers(self):
        try:
            return requests.get(f"{self.url}/.well-known/openid-configuration", timeout=5).ok
        except requests.RequestException:
            return False


@pytest.fixture
def site(live_server, settings, tmp_path):
    """The address of a dashboard that trusts the provider, and admits the domain example.com."""
    if not (PACKAGES / "oidc-provider").exists():
        needs.missing("needs oidc-provider in .cache/tools")
    with OpenIDProvider(tmp_path / "provider", f"{live_server.url}/login/oidc/callback/") as provider:
        settings.OIDC_ISSUER, settings.OIDC_NAME, settings.OIDC_DOMAINS = provider.url, "127.0.0.1", {"example.com"}
        settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = "looptower", "a secret"
        yield live_server.url


def log_in(page_url, address):
    """Follows the page's link to the provider, logs in and consents there, and returns the last page."""
    with requests.Session() as browser:
        page = browser.get(page_url)
        page = browser.get(urljoin(page.url, re.search(r'href="(/login/oidc/[^"]*)"', page.text)[1]))
        for form in ({"prompt": "login", "login": address, "password": "any"}, {"prompt": "consent"}):
            page = browser.post(urljoin(page.url, re.search(r'<form [^>]*action="([^"]+)"', page.text)[1]), form)
        return page


def test_a_listed_domain_and_an_invitation_let_people_in_and_nothing_else_does(site, settings):
    account = f"{site}/account/"
    for _ in range(2):
        assert "You are ada@example.com, with the viewer role" in words(log_in(account, "ada@example.com"))
    assert "your email address is not verified" in words(log_in(account, "newcomer@example.com"))
    assert "not created automatically" in words(log_in(account, "ben@example.org"))

    assert log_in(site + people.invite("ben", Role.OPERATOR, by="root"), "ben@example.org").url == f"{site}/"
    assert "You are ben, with the operator role" in words(log_in(account, "ben@example.org"))
    people.change("ben", active=False, by="root")
    assert "Your access was taken away" in words(log_in(account, "ben@example.org"))

    settings.OIDC_CLIENT_SECRET = "another secret"
    assert log_in(account, "ada@example.com").status_code == 401
    assert [user.username for user in people.everyone()] == ["ada@example.com", "ben"]
