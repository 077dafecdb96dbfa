"""From a signed delivery to the agent's first instruction, beside a round trip through an idle Celery worker."""

import hmac
import json
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.costs import bare, rig
from benchmarks.costs.figures import Figure

SECRET = "the-secret-of-the-benchmark"
WARM_UP, DELIVERIES = 2, 5


def measure(folder: Path, rounds: int) -> Iterator[Figure]:
    repository = rig.repository(folder / "repository", 100)
    with rig.running(folder) as site:
        site.must("PUT", "/api/secrets/hook", {"value": SECRET})
        triggers = [{"name": "push", "webhook": "github", "secret": "hook"}]
        site.add_loop("hook", repository, "date +%s.%N", "true", allow_no_change=True, triggers=triggers)
        site.must("POST", "/api/loops/hook/autonomy", {"level": "scheduled", "reason": "A benchmark."})
        ours = [_deliver(site, number) for number in range(WARM_UP + DELIVERIES * rounds)][WARM_UP:]
    trips = []
    with bare.workers(str(folder / "broker"), 1, folder / "pipe") as sender:
        for _ in ours:
            time.sleep(0.13)
            trips.append(1000 * bare.round_trip(sender, folder / "pipe"))
    yield Figure("Webhook to agent start on 100 files, beside a Celery round trip", "ms", ours, trips, most=300)


def _deliver(site: rig.Site, number: int) -> float:
    site.wait_until_quiet()
    body = json.dumps({"number": number}).encode()
    signature = f"sha256={hmac.new(SECRET.encode(), body, 'sha256').hexdigest()}"
    headers = {"X-Hub-Signature-256": signature, "X-GitHub-Event": "push", "X-GitHub-Delivery": str(number)}
    began = time.time()
    assert site.request("POST", "/hooks/hook/push", body, headers).status == 202
    time.sleep(0.7)
    ended = "SELECT ended_with FROM loops_execution WHERE ended_at IS NOT NULL ORDER BY ended_at LIMIT 1 OFFSET ?"
    [(result,)] = site.wait_for(lambda: site.ask(ended, number))
    site.wait_until_at_rest()
    return 1000 * (float(json.loads(result)["message"]) - began)
