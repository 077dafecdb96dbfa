import shutil

import pytest

from tests.end_to_end.cluster.support import add_loop, dispatch, kill, lines

pytestmark = pytest.mark.slow


def test_one_host_executes_another_verifies_and_takes_over_when_the_first_is_lost(cluster, tmp_path):
    alpha, beta = cluster.host("alpha", "worker --role execute"), cluster.host("beta", "worker --role verify")
    site, runs, checks = cluster.front(), tmp_path / "runs", tmp_path / "checks"
    script = f"""
        pwd >> {runs}
        case $LOOPTOWER_ITERATION in
        1) touch half ;;
        2) touch lost; sleep 600 ;;
        *) test -f half && test ! -f lost && touch done ;;
        esac
    """
    site.add_harness("scripted", ["sh", "-c", script])
    add_loop(site, tmp_path, check=f"pwd >> {checks}; test -f done", limits={"iteration_time": "15s"})
    goal = dispatch(site)
    site.wait_for(lambda: len(lines(runs)) == 2)

    kill(alpha)
    shutil.rmtree(alpha.home)
    beta.start("worker", "--role", "execute")

    [item] = site.wait_for(lambda: site.items("/api/inbox"), timeout=120)
    assert (item["kind"], len(lines(runs))) == ("uncertain", 2)
    site.answer(item, "continue", limits={"cost": 20, "tokens": "40M"})
    site.wait_for_state(goal, "awaiting_approval")

    def hosts(log):
        return [folder.removeprefix(f"{tmp_path.resolve()}/").partition("/")[0] for folder in lines(log)]

    assert site.decisions(goal) == [("continue", "checks_failed"), ("escalate", "uncertain"), ("complete", "verified")]
    assert (hosts(runs), set(hosts(checks))) == (["alpha", "alpha", "beta"], {"beta"})
