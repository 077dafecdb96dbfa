"""A host has one spelling, and a pattern allows only what it says."""

import random

import pytest

from harnesses.text.hosts import Host, Pattern


@pytest.mark.parametrize(
    ("text", "name", "port"),
    [
        ("Pkg.Example.COM.:443", "pkg.example.com", 443),
        ("127.0.0.1:11434", "localhost", 11434),
        ("[::1]:11434", "localhost", 11434),
        ("[2001:DB8:0::1]:80", "2001:db8::1", 80),
    ],
)
def test_a_host_is_normalised(text, name, port):
    assert Host.parse(text) == Host(name, port)


@pytest.mark.parametrize(
    "text",
    [
        *("", "example.org", "example.org:0", "example.org:65536", "example.org:80:80", "a..example.org:80"),
        *("evil.test\0.example.org:80", "[fe80::1%.example.org]:80", "user@example.org:80", "example.org:80\n"),
        *("2130706433:80", "0x7f.1:80", "127.1:80", "0177.0.0.1:80", "*.example.org:80", "bücher.example:80"),
        *("[example.org]:80", "\N{KELVIN SIGN}.example.org:80", "a" * 64 + ".org:80", "a." * 200 + "org:80"),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused(text):
    with pytest.raises(ValueError, match=r"\w"):
        Host.parse(text)


@pytest.mark.parametrize(
    ("pattern", "allowed", "refused"),
    [
        ("example.org", ["example.org:80", "example.org:443"], ["example.org:22", "a.example.org:443"]),
        ("example.org:8081", ["example.org:8081"], ["example.org:443"]),
        ("*.example.org", ["a.example.org:443", "a.b.example.org:80"], ["example.org:443", "notexample.org:443"]),
        ("localhost:11434", ["127.0.0.1:11434", "[::1]:11434"], ["localhost:6379", "127.0.0.2:11434"]),
    ],
)
def test_a_pattern_allows_only_its_hosts(pattern, allowed, refused):
    matching = [each for each in allowed + refused if Pattern.parse(pattern).matches(Host.parse(each))]
    assert matching == allowed


@pytest.mark.parametrize("text", ["*", "*.com", "*.10.0.0.1", "localhost", "https://example.org", "a.*.org", ""])
def test_a_pattern_that_is_too_wide_or_no_host_is_refused(text):
    with pytest.raises(ValueError, match=r"\w"):
        Pattern.parse(text)


def test_any_text_is_refused_or_gives_a_host_that_reads_back_the_same():
    pieces = ["a", "B", "example", "org", "localhost", "127", "0", "1", "0x", "f", "80", "8081", "::", "::1", "ffff"]
    pieces += [
        ".",
        ".",
        ".",
        ":",
        "[",
        "]",
        "%",
        "@",
        "/",
        "*",
        "-",
        "_",
        " ",
        "\0",
        "\n",
        "é",
        "\N{IDEOGRAPHIC FULL STOP}",
    ]
    chance, accepted = random.Random(17), 0
    for _ in range(20_000):
        try:
            host = Host.parse("".join(chance.choices(pieces, k=chance.randint(1, 7))), 443)
        except ValueError:
            continue
        accepted += 1
        assert Host.parse(host.authority) == host
        assert Pattern.parse(str(host)).matches(host)
        assert set(host.name) <= set("abcdefghijklmnopqrstuvwxyz0123456789.:-_")
    assert accepted > 1000
