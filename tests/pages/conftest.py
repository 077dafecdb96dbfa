import pytest
from django.test import Client

from tests.support.tower import FIX


@pytest.fixture
def visitor(tower):
    """Makes a client that is logged in with a role."""

    def make(role, name=None, **options):
        client = Client(**options)
        client.force_login(tower.user(role, name))
        return client

    return make


@pytest.fixture
def operator(visitor):
    return visitor("operator", "ben")


@pytest.fixture
def approval(tower):
    """An item whose scripted agent claimed success in vain, and then made the fix."""
    return tower.item(tower.run("echo All done.", FIX))
