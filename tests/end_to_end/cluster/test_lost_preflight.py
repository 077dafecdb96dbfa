from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.end_to_end.cluster.support import add_loop, dispatch, kill, lines

pytestmark = pytest.mark.slow


def test_a_dispatch_outlives_the_host_that_began_its_preflight(cluster, tmp_path):
    alpha = cluster.host("alpha", "worker --role execute")
    beta = cluster.host("beta", "worker --role verify")
    site, tries = cluster.front(), tmp_path / "tries"
    site.add_harness("scripted", ["touch", "done"])
    # The second try outlasts a hold, and is still not made a third time.
    gate = f"pwd >> {tries}; case $PWD in */alpha/*) sleep 600 ;; *) sleep 9 ;; esac"
    add_loop(site, tmp_path, preflight=[{"name": "slow", "run": gate, "timeout": "20s"}])

    with ThreadPoolExecutor() as pool:
        goal = pool.submit(dispatch, site)
        site.wait_for(lambda: lines(tries))
        kill(alpha)
        beta.start("worker", "--role", "execute")
        cluster.host("gamma", "worker --role execute")
        site.wait_for_state(goal.result(), "awaiting_approval")
    assert len(lines(tries)) == 2
