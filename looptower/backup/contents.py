"""Tells a database that has data from one that was only set up.

It uses no models, so it works on a database of any version.
"""

from collections.abc import Collection
from typing import Any

from loops.text import listed
from looptower.bootstrap import KNOWN_AGENTS

# Goals, receipts and tokens cannot exist without one of these.
TABLES = {"loops_loop": "loops", "auth_user": "users", "loops_secret": "secrets", "harnesses_harness": "harnesses"}


def data_in(cursor: Any, tables: Collection[str]) -> str:
    """Returns what the database holds, in words such as "loops and users", or "" if it has only what `up` adds."""
    found = []
    for table, word in TABLES.items():
        if table in tables:
            is_harnesses = word == "harnesses"
            cursor.execute(f"SELECT name FROM {table}" if is_harnesses else f"SELECT id FROM {table} LIMIT 1")
            if any(value not in KNOWN_AGENTS for (value,) in cursor.fetchall()):
                found.append(word)
    return listed(found)
