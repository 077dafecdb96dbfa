"""Seeded fuzzing of the proxy's request parsing: damaged bytes are refused, or go to the host that was judged."""

import random
from contextlib import suppress

import h11

from harnesses.network import requests
from harnesses.network.http_peer import Refusal
from harnesses.protocol.containment import HeldKey
from harnesses.text.hosts import Host

HELD = HeldKey("real-key", "placeholder", "https://model.example/api", r"/v1/messages(/[\w./%]*)?")
SEEDS = [
    b"CONNECT pkg.example:443 HTTP/1.1\r\nHost: pkg.example:443\r\n\r\n",
    b"GET http://pkg.example/a?b=c HTTP/1.1\r\nHost: other.example\r\nX-Api-Key: placeholder\r\n\r\n",
    b"POST http://[::1]:80/ HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n",
    b"POST /v1/messages/a?beta=true HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer placeholder\r\n\r\n",
]
PIECES = [b"\r\n", b"\n", b"\0", b" ", b"@", b":", b"/", b"/../", b"%2e", b"\\", b"#", b"?", b"[", b"\xff", b"Host: b"]


def damaged(chance):
    data = bytearray(chance.choice(SEEDS))
    for _ in range(chance.randint(0, 3)):
        at = chance.randrange(len(data))
        data[at : at + chance.randint(0, 2)] = chance.choice([*PIECES, chance.randbytes(1)])
    return bytes(data)


def parsed(data):
    connection = h11.Connection(h11.SERVER)
    connection.receive_data(data)
    with suppress(h11.RemoteProtocolError):
        return connection.next_event()


def check(data):
    """Returns what kind of request the bytes are, after checking what would be sent on for them."""
    if not isinstance(request := parsed(data), h11.Request):
        return "malformed"
    try:
        wanted = requests.read(request, HELD, "")
    except Refusal:
        return "refused"
    if isinstance(wanted, Host):
        assert Host.parse(wanted.authority) == wanted
        return "tunnel"
    wire = h11.Connection(h11.CLIENT).send(wanted.head(None))
    sent = parsed(wire)
    headers = dict(sent.headers)
    assert Host.parse(headers[b"host"].decode(), wanted.host.port) == wanted.host
    assert not {b"content-length", b"transfer-encoding"} <= headers.keys()
    assert sent.target.startswith(b"/")
    assert (b"real-key" in wire) == wanted.is_for_model
    if wanted.is_for_model:
        assert wanted.host == Host("model.example", 443)
        assert sent.target.startswith(b"/api/v1/messages")
        assert b".." not in sent.target.partition(b"?")[0]
    return "model" if wanted.is_for_model else "plain"


def test_no_damage_sends_a_request_or_a_key_astray():
    chance = random.Random(17)
    assert {check(damaged(chance)) for _ in range(5000)} == {"malformed", "refused", "tunnel", "plain", "model"}
