import pytest

from tests.end_to_end.cluster.support import Cluster
from tests.support.servers import Postgres, Redis


@pytest.fixture
def postgres(tmp_path):
    with Postgres(tmp_path / "postgres") as server:
        yield server


@pytest.fixture
def redis(tmp_path):
    with Redis(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def cluster(tmp_path, postgres, redis):
    with Cluster(tmp_path, postgres.new_database(), redis.url) as cluster:
        yield cluster
