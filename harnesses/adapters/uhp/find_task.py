"""Searches a server's sessions for a task whose id was lost. A task that is not found may still exist."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from harnesses.adapters.uhp.client import Refusal, Server
from harnesses.adapters.uhp.messages import objects

MAX_PAGES = 100
# If no session's title has the marker, the turns of this many of the newest sessions are read.
MAX_OPENED = 200


def tasks_with(server: Server, marker: str, harness_id: str, session_id: str) -> list[str]:
    """Returns the ids of the responses whose input has the marker. `session_id` is the resumed session's, or ""."""
    if session_id and (found := _in_session(server, session_id, marker)):
        return found
    sessions = list(_sessions(server, harness_id))
    likely = [each for each in sessions if marker[:20] in str(each.get("title"))]
    newest_first = sorted(
        sessions, key=lambda each: str(each.get("updated_at") or each.get("created_at")), reverse=True
    )
    ids = dict.fromkeys(str(each.get("id") or each.get("session_id")) for each in likely or newest_first[:MAX_OPENED])
    return [task for each in ids for task in _in_session(server, each, marker)]


def _sessions(server: Server, harness_id: str) -> Iterator[dict[str, Any]]:
    query = {"limit": "100"} | ({"harness": harness_id} if harness_id else {})
    for _ in range(MAX_PAGES):
        page = server.get("sessions", **query)
        yield from objects(page.get("sessions"))
        cursor = page.get("next_cursor") or page.get("cursor")
        if not cursor or cursor == query.get("cursor"):
            return
        query["cursor"] = str(cursor)


def _in_session(server: Server, session_id: str, marker: str) -> list[str]:
    found = []
    # A session can expire between the listing and this request.
    with suppress(Refusal):
        for turn in objects(server.get("sessions", session_id, "turns").get("turns")):
            task = str(turn.get("id"))
            if marker in json.dumps(turn.get("user") or server.get("responses", task, "input_items")):
                found.append(task)
    return found
