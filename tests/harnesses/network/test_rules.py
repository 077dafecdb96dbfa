"""The rules for names and addresses, as pure functions. No connection is made."""

import pytest

from harnesses.network.rules import Rules, Scope, scope_of
from harnesses.protocol.containment import Network
from harnesses.text.hosts import Host

ADDRESSES = {
    Scope.LOCAL: "127.0.0.1 127.9.9.9 0.0.0.0 169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 192.0.0.192 "
    "224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00:ec2::254 fd20:ce::254 ::ffff:127.0.0.1 ::ffff:a9fe:a9fe "
    "64:ff9b::a9fe:a9fe 2002:7f00:1:: ::127.0.0.1",
    Scope.PRIVATE: "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 fd12::1 ::ffff:10.0.0.1 64:ff9b::a00:1",
    Scope.PUBLIC: "198.51.100.7 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:198.51.100.7 64:ff9b::c633:6407",
}


@pytest.mark.parametrize("scope", ADDRESSES)
def test_each_address_has_its_scope(scope):
    addresses = ADDRESSES[scope].split()
    assert {address: scope_of(address) for address in addresses} == dict.fromkeys(addresses, scope)


def test_the_machines_own_addresses_are_local():
    own = ["198.51.100.7", "10.0.0.1", "fe80::1%eth0"]
    assert {scope_of(each, own) for each in ("198.51.100.7", "::ffff:10.0.0.1")} == {Scope.LOCAL}
    assert scope_of("198.51.100.8", own) is Scope.PUBLIC


NAMED = ["mirror.example", "localhost:11434", "10.0.0.5:8081"]


@pytest.mark.parametrize(
    ("host", "usually", "at_a_trusted_base"),
    [
        ("mirror.example:443", Scope.PRIVATE, Scope.PRIVATE),
        ("localhost:11434", Scope.LOCAL, Scope.LOCAL),
        ("10.0.0.5:8081", Scope.LOCAL, Scope.LOCAL),
        ("learned.example:443", Scope.PUBLIC, Scope.PUBLIC),
        ("other.example:443", None, Scope.PUBLIC),
        ("pruned.example:443", None, None),
        ("localhost:6379", None, None),
    ],
)
def test_a_name_is_allowed_only_as_near_as_its_source_is_trusted(host, usually, at_a_trusted_base):
    for is_trusted, scope in ((False, usually), (True, at_a_trusted_base)):
        network = Network("allowed_hosts", NAMED, ["learned.example"], is_trusted, ["pruned.example"])
        assert Rules(network).scope_for(Host.parse(host)) is scope


def test_an_empty_list_allows_nothing():
    assert Rules(Network("allowed_hosts")).scope_for(Host("example.org", 443)) is None
