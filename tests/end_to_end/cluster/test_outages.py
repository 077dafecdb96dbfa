import psycopg
import pytest

from tests.end_to_end.cluster.support import add_loop, dispatch, lines

pytestmark = [pytest.mark.slow, pytest.mark.thorough]


def test_goals_outlast_the_database_and_the_broker_with_two_beats(cluster, postgres, redis, tmp_path):
    cluster.host("a", "worker --role execute")
    cluster.host("b", "worker --role verify", "beat")
    site, starts, gate = cluster.front(), tmp_path / "starts", tmp_path / "gate"
    script = f"echo $LOOPTOWER_GOAL_ID >> {starts}; until test -e {gate}; do sleep 0.05; done; touch done"
    site.add_harness("scripted", ["sh", "-c", script])
    add_loop(site, tmp_path, concurrency=2)
    goals = [dispatch(site)]
    site.wait_for(lambda: lines(starts))

    postgres.kill()
    reply = site.request("GET", "/healthz")
    assert (reply.status, reply.json()["missing"]) == (503, ["database"])
    gate.touch()
    postgres.start()
    site.wait_for(site.is_healthy)
    site.wait_for_state(goals[0], "awaiting_approval")

    redis.kill()
    goals.append(dispatch(site))
    redis.start()
    site.wait_for_state(goals[1], "awaiting_approval")

    assert lines(starts) == goals
    assert [site.decisions(goal) for goal in goals] == [[("complete", "verified")]] * 2
    # A thread that kept its connection would have a broken one after this, and fail its next task or request.
    with psycopg.connect(cluster.env["DATABASE_URL"]) as database:
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        database.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
    assert [site.request("GET", "/healthz").status for _ in range(20)] == [200] * 20
