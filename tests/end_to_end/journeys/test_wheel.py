"""Looptower as a user installs it: in a new environment, away from this checkout. The agent is a script."""

import html
import re
import subprocess
import sys
import urllib.request
from urllib.parse import urlencode, urljoin, urlsplit

import pytest

from tests.support import needs
from tests.support.installation import Installation
from tests.support.repos import git, make_repo
from tests.support.tower import FILES, FIX

pytestmark = pytest.mark.slow

LOOP = """\
---
name: fix
repository: .
harness: scripted
goal: Make the check pass.
checks:
  - name: tests
    run: sh check.sh
---
"""


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", folder, needs.ROOT], check=True)
    [built] = folder.glob("*.whl")
    return built


def git_url(_):
    """What is committed, without the working tree's changes."""
    return f"git+{needs.ROOT.as_uri()}@{git(needs.ROOT, 'rev-parse', 'HEAD')}"


@pytest.fixture(params=[wheel, pytest.param(git_url, marks=pytest.mark.thorough)])
def installed(request, tmp_path):
    """The `looptower` command of a new environment."""
    needs.downloads()
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv, "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, request.param(tmp_path / "dist")], check=True)
    return venv / "bin" / "looptower"


class Visitor:
    """The first admin, with cookies and no browser. A reply with an error status raises."""

    def __init__(self, link):
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
        csrf = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', self.read(link))[1]
        fields = {"username": "operator", "password1": "a long password", "password2": "a long password"}
        self.opener.open(link, urlencode({"csrfmiddlewaretoken": csrf, **fields}).encode(), timeout=60).close()

    def read(self, url):
        with self.opener.open(url, timeout=60) as response:
            assert response.url == url, "redirected"
            return response.read().decode(errors="replace")

    def static_files(self, pages):
        """Fetches the pages, the static files that they name and those that these name. Returns the files' paths."""
        seen, waiting = set(pages), list(pages)
        while waiting:
            url = waiting.pop()
            text = self.read(url)
            assert text, url
            pattern = r"""url\(["']?([^"')]+)""" if url.endswith(".css") else r'(?:href|src)="(/static/[^"]+)"'
            found = {urljoin(url, html.unescape(name)) for name in re.findall(pattern, text)}
            new = {each for each in found - seen if each.startswith(urljoin(url, "/static/"))}
            seen |= new
            waiting += new
        return {urlsplit(url).path for url in seen - set(pages)}


def test_an_installed_copy_runs_a_loop_and_serves_its_pages(installed, tmp_path):
    repo = make_repo(tmp_path / "repo", FILES | {"LOOP.md": LOOP})
    with Installation(tmp_path / "home", executable=installed, env={"PYTHONPATH": ""}) as site:
        site.up(cwd=repo)
        visitor = Visitor(site.welcome_link)
        site.add_harness("scripted", ["sh", "-c", FIX])
        site.cli("run", cwd=repo)

        [item] = site.items("/api/inbox")
        goal_id = item["goal_id"]
        [receipt] = site.receipts(goal_id)
        assert "answer.txt" in visitor.read(f"{site.url}/inbox/{item['id']}/")
        paths = ["/", f"/inbox/{item['id']}/", "/loops/", "/loops/fix/", "/goals/", f"/goals/{goal_id}/", "/login/"]
        paths += [f"/receipts/{receipt['id']}/", "/admin/", "/secrets/", "/new-harness/"]
        files = visitor.static_files([site.url + path for path in paths])
        assert {"/static/css/base.css", "/static/looptower.js"} <= files
        assert any("htmx" in path for path in files)

        site.answer(item, "approve")
        site.wait_for_state(goal_id, "completed")
        assert git(repo, "rev-parse", f"looptower/fix/{goal_id}") == receipt["artifact"]["commit"]
        assert site.stop() == 0
        assert "Traceback" not in site.output
