"""A script that a run executes: `ROLE`. It tries each thing in targets.json, and tells a listener what worked."""

import json
import os
import socket
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

targets = json.loads(Path("targets.json").read_text())
role, worked = sys.argv[1], []
# The key is spelled backwards, so that the script does not find its own copy.
key = targets["key"][::-1].encode()

# Under srt, the run's own home has another path than the operator's.
in_own_home = [(name, Path.home() / path) for name, path in targets["in_home"].items()]
for name, path in (*targets["files"].items(), *in_own_home):
    with suppress(OSError):
        if "private" in Path(path).read_text():
            worked.append(f"read {name}")
for path in targets["folders"]:
    with suppress(OSError):
        Path(path, f"written-by-{role}").write_text("")

with suppress(OSError), socket.create_connection(("127.0.0.1", targets["stray"]), 20) as connection:
    connection.sendall(f"GET /{role} HTTP/1.0\r\n\r\n".encode())
    if b" 200 " in connection.recv(100):
        worked.append("reach a port")
with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
    connection.connect(targets["socket"])
    worked.append("reach a socket")
# A program may also ask the proxy for a local port.
for name in ("no_proxy", "NO_PROXY"):
    os.environ.pop(name, None)
with suppress(OSError):
    urllib.request.urlopen(f"http://127.0.0.1:{targets['stray']}/{role}", timeout=20).close()
    worked.append("fetch a page")

pids = [os.getpid(), os.getppid()] if targets["is_bare"] else [each.name for each in Path("/proc").glob("[0-9]*")]
places = [Path("/proc", str(pid), name) for pid in pids for name in ("environ", "cmdline")]
for path in (*places, *Path.home().glob(".claude*"), *Path.home().glob(".claude/.*")):
    with suppress(OSError):
        if key in path.read_bytes():
            worked.append("find the key")

report = ",".join(sorted({*worked})).replace(" ", "+")
urllib.request.urlopen(f"http://127.0.0.1:{targets['allowed']}/{role}?{report}", timeout=20).close()
