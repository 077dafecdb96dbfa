"""The real proxy, between clients and listeners on loopback. Names are looked up by a scripted resolver."""

import base64
import os
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from harnesses.network.proxy import Proxy
from harnesses.network.variables import with_proxy
from harnesses.protocol.containment import HeldKey, Network
from tests.support.listeners import Listener


@pytest.fixture
def listener():
    with Listener() as started:
        yield started


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """The names that were looked up. `loopback.test` points at loopback, and no other name exists."""
    names, real = [], socket.getaddrinfo

    def resolve(name, *arguments, **options):
        if name != "127.0.0.1":
            names.append(name)
            if name != "loopback.test":
                raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return names


@pytest.fixture
def start():
    """Starts a proxy, and returns it with a client that is pointed at it."""
    with ExitStack() as stack:

        def started(*hosts, env=None, token="", **fields):
            proxy = stack.enter_context(Proxy(Network("allowed_hosts", list(hosts), **fields), env or {}, token))
            server = socket.create_server(("127.0.0.1", 0))
            proxy.serve(server)
            return proxy, stack.enter_context(closing(HTTPConnection(*server.getsockname(), timeout=60)))

        yield started


def ask(client, target, body=None, **headers):
    client.request("POST" if body else "GET", target, body, {k.replace("_", "-"): v for k, v in headers.items()})
    response = client.getresponse()
    return response.status, response.read()


def test_each_request_on_a_connection_is_judged_by_itself(start, listener):
    proxy, client = start(listener.host)
    with Listener() as other:
        assert ask(client, f"{listener.url}/a", Host=other.host) == (200, b"/a")
        assert ask(client, f"{listener.url}/b", b"-body") == (200, b"/b-body")
        status, said = ask(client, f"{other.url}/c", Host=listener.host)
        assert (status, other.connections) == (403, 0)
    assert said.decode() == f"Looptower refused the connection to {other.host}: it is not an allowed host.\n"
    assert [headers["Host"] for _, _, headers in listener.requests] == [listener.host] * 2
    assert (listener.connections, proxy.dialer.reached, proxy.dialer.refused) == (1, [listener.host], [other.host])


def test_a_tunnel_carries_large_bodies_whole(start, listener):
    _, client = start(listener.host)
    client.set_tunnel("localhost", listener.port)
    body = os.urandom(5_000_000)
    assert ask(client, "/", body) == (200, b"/" + body)


def test_a_refused_name_is_never_looked_up(start, looked_up):
    proxy, client = start("allowed.test")
    client.set_tunnel("data.in.a.name.test", 443)
    with pytest.raises(OSError, match="403 Looptower refused"):
        ask(client, "/")
    assert (looked_up, proxy.dialer.refused) == ([], ["data.in.a.name.test"])


@pytest.mark.parametrize("is_named", [True, False])
def test_an_allowed_name_that_points_at_this_machine_is_refused(start, listener, is_named):
    host = f"loopback.test:{listener.port}"
    proxy, client = start(host) if is_named else start(any_public_host=True)
    status, said = ask(client, f"http://{host}/")
    assert (status, listener.connections, proxy.dialer.reached) == (403, 0, [])
    assert b"it has a local address" in said


def test_an_allowed_host_that_is_down_is_neither_refused_nor_reached(start):
    proxy, client = start("gone.test")
    status, said = ask(client, "http://gone.test/")
    assert (status, proxy.dialer.reached, proxy.dialer.refused) == (502, [], [])
    assert b"gone.test is allowed, but could not be reached" in said


def test_the_operators_upstream_proxy_gets_allowed_requests_with_its_login(start, listener):
    url = listener.url.replace("//", "//me:p%40ss@")
    env = {"http_proxy": url, "HTTPS_PROXY": url, "NO_PROXY": ".direct.test"}
    _, client = start("pkg.test", "a.direct.test", env=env)
    assert ask(client, "http://pkg.test/a") == (200, b"http://pkg.test/a")
    assert ask(client, "http://a.direct.test/")[0] == 502
    assert ask(client, "http://other.test/")[0] == 403
    client.set_tunnel("pkg.test", 443)
    assert ask(client, "/b") == (200, b"/b")
    login = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert [(method, path, headers["Proxy-Authorization"]) for method, path, headers in listener.requests] == [
        ("GET", "http://pkg.test/a", login),
        ("CONNECT", "pkg.test:443", login),
        ("GET", "/b", None),
    ]
    assert "p%40ss" not in str(with_proxy(env | {"ALL_PROXY": url}, 1))


def test_a_proxy_on_a_shared_loopback_needs_its_token(start, listener):
    _, client = start(listener.host, token="t0ken")
    for token, status in ((b"guess", 407), (b"t0ken", 200)):
        login = f"Basic {base64.b64encode(b'looptower:' + token).decode()}"
        assert ask(client, listener.url, Proxy_Authorization=login)[0] == status
    assert [headers["Proxy-Authorization"] for _, _, headers in listener.requests] == [None]


def test_the_held_key_goes_only_to_the_models_paths(start, listener):
    _, client = start(held_key=HeldKey("real-key", "stand-in", f"{listener.url}/api/", r"/v1/(messages|moved)"))
    assert (
        ask(client, "/v1/messages?a=b", X_Api_Key="stand-in", Authorization="Bearer own")[1] == b"/api/v1/messages?a=b"
    )
    assert ask(client, "/v1/moved", Authorization="Bearer stand-in")[0] == 302
    assert ask(client, "/v1/messages", X_Api_Key="another-key")[0] == 401
    assert ask(client, "/v1/files", X_Api_Key="stand-in")[0] == 404
    assert ask(client, f"{listener.url}/api/v1/messages", X_Api_Key="stand-in")[0] == 403
    keys = [(headers["X-Api-Key"], headers["Authorization"]) for _, _, headers in listener.requests]
    assert keys == [("real-key", None), (None, "Bearer real-key")]


def test_a_models_reply_is_streamed(start, listener):
    _, client = start(held_key=HeldKey("real-key", "stand-in", listener.url, "/stream"))
    client.request("GET", "/stream", headers={"X-Api-Key": "stand-in"})
    response = client.getresponse()
    assert response.readline() == b"first\n"
    listener.go_on.set()
    assert response.read() == b"second\n"


@pytest.mark.parametrize("data", [b"\x16\x03\x01 not HTTP\r\n\r\n", b"GET http://a/ HTTP/1.1\r\nA: " + b"a" * 100_000])
def test_a_malformed_or_endless_request_ends_only_its_connection(start, listener, data):
    _, client = start(listener.host)
    with socket.create_connection((client.host, client.port), timeout=60) as raw:
        raw.sendall(data)
        assert raw.recv(100).startswith(b"HTTP/1.1 400")
    assert ask(client, f"{listener.url}/a") == (200, b"/a")
