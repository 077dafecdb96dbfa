"""The real agents renew a dummy subscription in the sandbox. A mock upstream proxy on loopback plays their makers."""

import base64
import json
import ssl
import subprocess
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from harnesses.protocol.containment import Network
from harnesses.protocol.job import Status
from tests.harnesses.support import wait_for
from tests.support import agents, needs
from tests.support.loopback import Double
from tests.support.repos import write
from tests.support.scripted_model import ScriptedModel, Text

pytestmark = pytest.mark.slow

HOSTS = ["platform.claude.com", "auth.openai.com", "chatgpt.com"]


def token(expiry):
    claims = {"exp": expiry, "https://api.openai.com/auth": {"chatgpt_plan_type": "pro", "chatgpt_account_id": "a"}}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


OLD, NEW = token(1), token(2**33)
LOGINS = {
    "claude": (
        ".claude/.credentials.json",
        {"claudeAiOauth": {"accessToken": OLD, "refreshToken": "first", "expiresAt": 1, "scopes": ["user:inference"]}},
    ),
    "codex": (
        ".codex/auth.json",
        {
            "tokens": {"id_token": OLD, "access_token": OLD, "refresh_token": "first", "account_id": "a"},
            "last_refresh": "2020-01-01T00:00:00Z",
        },
    ),
}


class _Maker(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with suppress(OSError), self.server.double.tls.wrap_socket(self.connection.dup(), server_side=True) as inner:
            _Maker(inner, self.client_address, self.server)

    def do_GET(self):
        account = {"id": "a", "workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT"}
        self.answer({"accounts": [account]})

    def do_POST(self):
        asked = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("/token"):
            self.server.double.renewals.append(asked)
            if refuse := self.server.double.refuse:
                return refuse(lambda: self.answer({"error": "invalid_grant"}, 400))
        tokens = {"access_token": NEW, "id_token": NEW, "refresh_token": "second", "scope": "user:inference"}
        return self.answer(tokens | {"expires_in": 36_000})

    def answer(self, fields, status=200):
        body = json.dumps(fields).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def maker(tmp_path):
    certificate, key = tmp_path / "tls/certificate.pem", tmp_path / "tls/key.pem"
    certificate.parent.mkdir()
    names = ",".join(f"DNS:{host}" for host in HOSTS)
    options = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=dummy -addext subjectAltName={names}"
    options += " -addext basicConstraints=CA:FALSE"
    command = [needs.program("openssl"), *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    with Double() as double:
        double.renewals, double.tls = [], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        double.refuse = None
        double.tls.load_cert_chain(certificate, key)
        double.env = dict.fromkeys(("HTTPS_PROXY", "https_proxy"), double.serve(_Maker))
        double.env |= dict.fromkeys(("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"), str(certificate))
        yield double


@pytest.mark.parametrize("which", LOGINS)
def test_a_subscription_is_renewed_once_and_the_operator_gets_the_new_token(execution, boxed, maker, which, tmp_path):
    name, login = LOGINS[which]
    with ScriptedModel([Text("One."), Text("Two.")]) as model:
        fields = agents.REAL[which](model)
        env = {name: value for name, value in fields["env"].items() if not name.endswith("_API_KEY")} | maker.env
        if which == "codex":
            config = model.home / ".codex/config.toml"
            config.write_text(config.read_text().replace('env_key = "OPENAI_API_KEY"', "requires_openai_auth = true"))
        write(model.home, {name: json.dumps(login)})
        network = Network("allowed_hosts", [*HOSTS, f"localhost:{model.url.rpartition(':')[2]}"])
        # Runs of Claude Code start together. Codex has no lock on renewal, so its runs follow each other.
        runs = []
        for private in (tmp_path / "one", tmp_path / "two"):
            private.mkdir()
            spec = replace(boxed, network=network, private=str(private))
            runs.append(execution(**fields | {"env": env}, sandbox=spec).start())
            if which == "codex":
                runs[-1].result()
        for result in (run.result() for run in runs):
            assert result.status == Status.FINISHED, result.detail
        saved = (model.home / name).read_text()
    assert [b"first" in renewal for renewal in maker.renewals] == [True]
    assert '"second"' in saved and NEW in saved


def test_claude_code_goes_on_if_the_token_of_another_agent_arrives_while_it_renews(execution, boxed, maker):
    name, login = LOGINS["claude"]
    winners = {
        "claudeAiOauth": login["claudeAiOauth"] | {"accessToken": NEW, "refreshToken": "won", "expiresAt": 2**43}
    }

    def refuse(answer):
        write(model.home, {name: json.dumps(winners)})
        wait_for(lambda: NEW in next(Path(boxed.private).rglob(".credentials.json")).read_text())
        answer()

    maker.refuse = refuse
    with ScriptedModel([Text("One.")]) as model:
        fields = agents.REAL["claude"](model)
        env = {name: value for name, value in fields["env"].items() if not name.endswith("_API_KEY")} | maker.env
        write(model.home, {name: json.dumps(login)})
        network = Network("allowed_hosts", [*HOSTS, f"localhost:{model.url.rpartition(':')[2]}"])
        result = execution(**fields | {"env": env}, sandbox=replace(boxed, network=network)).start().result()
        assert (result.status, model.keys) == (Status.FINISHED, {NEW}), result.detail
        assert json.loads((model.home / name).read_text()) == winners
