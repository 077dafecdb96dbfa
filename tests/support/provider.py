"""A test double of an OpenID Connect provider on loopback, which logs in whoever `claims` names."""

import base64
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # What the UserInfo endpoint answers. With None, the provider has no such endpoint.
        self.userinfo = None
        self.key = self.signing_key = ECKey.generate_key("P-256", {"kid": "one"})
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def authorize(self, address, claims):
        """What the browser does there. Returns the address that it is sent back to."""
        self.asked, self.claims = dict(parse_qsl(urlsplit(address).query)), claims
        return f"{self.asked['redirect_uri']}?code=once&state={self.asked['state']}"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        url = self.server.url
        places = {name: f"{url}/{name}" for name in ("authorization_endpoint", "token_endpoint", "jwks_uri")}
        discovery = places | {"issuer": url, "id_token_signing_alg_values_supported": ["ES256"]}
        if self.server.userinfo is not None:
            discovery["userinfo_endpoint"] = f"{url}/userinfo"
        replies = {"/jwks_uri": {"keys": [self.server.key.as_dict(private=False)]}, "/userinfo": self.server.userinfo}
        self.reply(replies.get(self.path, discovery))

    def do_POST(self):
        server, form = self.server, dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        if challenge.decode() != server.asked["code_challenge"]:
            return self.reply({"error": "invalid_grant"}, 400)
        now = int(time.time())
        claims = {"iss": server.url, "aud": "looptower", "iat": now, "exp": now + 60, "nonce": server.asked["nonce"]}
        token = jwt.encode({"alg": "ES256", "kid": "one"}, claims | server.claims, server.signing_key)
        return self.reply({"access_token": "unused", "token_type": "Bearer", "id_token": token})
