"""Measures what the proxy costs, beside the same work with `network: open`. Needs a sandbox and a package index.

Usage: python -m benchmarks.containment
The two sides take turns, and each figure is a median. The model is a listener on loopback that streams two lines.
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from harnesses.launch.shell_command import Command, Outcome, run
from harnesses.protocol.containment import MODEL_ENDPOINT, HeldKey, Network
from harnesses.protocol.job import SandboxSpec
from harnesses.sandbox.registry import find_sandbox
from tests.support.listeners import Listener

OPEN = Network("open")
FILTERED = Network("allowed_hosts", any_public_host=True)
INSTALLS = {
    "pip install": f"{sys.executable} -m pip install -q --no-compile --target site django numpy requests",
    "npm install": "npm install --silent --no-audit --no-fund typescript@5 eslint@9",
}
# Each call has a new connection and a prompt of 200 kB, and is read to its end.
CALLS = """
import http.client, os, statistics, time
times = []
for _ in range(200):
    began = time.perf_counter()
    connection = http.client.HTTPConnection(os.environ["MODEL"].removeprefix("http://"))
    connection.request("POST", "/stream", bytes(200_000), {"x-api-key": "placeholder"})
    assert connection.getresponse().read() == b"first\\nsecond\\n"
    times.append(time.perf_counter() - began)
    connection.close()
print(statistics.median(times))
"""


def in_sandbox(script: str, network: Network, **env: str) -> Outcome:
    """Runs the script in a new checkout, with empty caches."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "checkout").mkdir()
        spec = SandboxSpec(f"{folder}/private", backend=find_sandbox().choice, network=network)
        outcome = run(Command(script, f"{folder}/checkout", 600, env, sandbox=spec))
    if outcome.exit_code != 0:
        sys.exit(f"`{script}` failed:\n{outcome.output}")
    return outcome


def seconds_of(script: str, network: Network) -> float:
    return in_sandbox(script, network).seconds


def compare(name: str, turns: int, seconds_with: Callable[[Network], float]) -> None:
    seconds_with(OPEN)
    pairs = [(seconds_with(OPEN), seconds_with(FILTERED)) for _ in range(turns)]
    bare, proxied = (1000 * median(side) for side in zip(*pairs, strict=True))
    print(f"| {name} | {bare:,.1f} ms | {proxied:,.1f} ms | {proxied / bare:.2f} | {proxied - bare:+,.1f} ms |")


def main() -> None:
    if problem := find_sandbox().problem:
        sys.exit(f"This needs a sandbox, and {problem}.")
    print("| Work | Open | Through the proxy | Ratio | Difference |")
    compare("Starting a run", 60, partial(seconds_of, ":"))
    with Listener() as model:
        model.go_on.set()
        held = HeldKey("key", "placeholder", model.url, "/stream")

        def call(network: Network) -> float:
            network, url = (OPEN, model.url) if network is OPEN else (replace(network, held_key=held), MODEL_ENDPOINT)
            return float(in_sandbox(f'{sys.executable} -c "$CALLS"', network, CALLS=CALLS, MODEL=url).output)

        compare("A streamed model call", 3, call)
    for name, script in INSTALLS.items():
        compare(name, 5, partial(seconds_of, script))


if __name__ == "__main__":
    main()
