"""The keys that say what a run may reach, read and use."""

import pytest

from loops.definitions.parser import parse
from loops.definitions.schema import Definition
from tests.loops.definitions.sample import assert_refused, source
from tests.loops.definitions.test_parser import STORED

GB = 1024**3

pytestmark = pytest.mark.filterwarnings("error")


def read(keys):
    """Parses the keys, and makes sure that the definition is the same after it has been stored."""
    definition = parse(source(keys)).definition
    assert Definition.model_validate(definition.model_dump(mode="json")) == definition
    return definition


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("", ()),
        ("[]", ()),
        ("Open", "open"),
        ("[none]", "none"),
        ("a.example.com, B.example.com. a.example.com", ("a.example.com", "b.example.com")),
        ('["*.example.org", localhost:11434]', ("*.example.org", "localhost:11434")),
        ("\n  - 127.0.0.1:5432\n  - pkg.example.com:8443\n  -", ("localhost:5432", "pkg.example.com:8443")),
    ],
)
def test_the_network_is_a_word_or_hosts(typed, meant):
    assert read(f"network: {typed}").network == meant


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("", ()),
        ("~/data sets", ("~/data sets",)),
        ("[~/datasets, /opt/models]", ("~/datasets", "/opt/models")),
        ("\n  - /srv/Smith, Jones\n  - ~/", ("/srv/Smith, Jones", "~/")),
    ],
)
def test_readable_is_one_path_or_several(typed, meant):
    assert read(f"readable: {typed}").readable == meant


@pytest.mark.parametrize("key", ["memory", "disk"])
@pytest.mark.parametrize("typed", ["1.5GB", "1.5 gb", "1.5\xa0GiB", "1.5Gi", "1536m", "1536 MB", "1610612736"])
def test_a_size_has_many_spellings(key, typed):
    assert getattr(read(f"limits: {{{key}: {typed}}}").limits, key) == 1.5 * GB


def test_the_caps_leave_the_goals_limits_as_they_were():
    limits = read("limits: {memory: 8GB, processes: 2000, disk: 20GB}").limits
    assert limits == read("").limits.model_copy(update={"memory": 8 * GB, "processes": 2000, "disk": 20 * GB})


def test_a_definition_that_was_stored_without_these_keys_gets_the_defaults():
    definition = Definition.model_validate(STORED)
    assert (definition.network, definition.readable) == ((), ())
    assert (definition.limits.memory, definition.limits.processes, definition.limits.disk) == (None, None, None)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("network: false", "write `network: open`, `network: none`, or only hosts"),
        ("network: null", "'null' is not a host"),
        ("network: [open, a.example.com]", "'open' is not a host"),
        ("network: [localhost]", "name the port too"),
        ("network: [localhost: 11434]", "a list of hosts"),
        ("network: https://pkg.example.com/simple", "with no scheme, login or path"),
        ("network: https://me:hunter22@pkg.example.com", "network: an entry cannot be used"),
        ("network: '*.org'", "must stand before a domain"),
        (f"network: [{', '.join(f'localhost:{port}' for port in range(1, 52))}]", "50 local ports"),
        ("readable: ~", "nothing or the whole home"),
        ("readable: ~/a, ~/b", "several paths"),
        ("readable: ~/data/*.csv", "is a pattern"),
        ("readable: $HOME/data", "starts with / or ~/"),
        ("readable: ~/data/../.ssh", "without `..`"),
        ("limits: {memory: 8}", "limits.memory: must be from 16MB to 1024TB, with its unit"),
        ("limits: {memory: '1,5GB'}", "with no comma"),
        ("limits: {disk: 50%}", "limits.disk: must be a size"),
        ("limits: {processes: 0}", "limits.processes: must be at least 8"),
        ("limits: {processes: 2k}", "in digits only"),
        ("memory: 8GB", "belongs under limits"),
        ("disk: 8GB", "belongs under limits"),
        ("budget: {day: {memory: 8GB}}", "belongs under limits"),
    ],
)
def test_a_mistake_is_named_with_its_line(keys, words):
    assert_refused(source(keys), 8, words)
