"""Django's pooled PostgreSQL backend, made quick to notice that the server has gone, and that it is back."""

import atexit
import time
from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import ConnectionPool, PoolTimeout

# Seconds to wait for a connection from a server that is up.
CONNECT_TIMEOUT_SECONDS = 30.0


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        pool = self.pool
        if pool is None:
            return super().get_new_connection(conn_params)
        deadline = time.monotonic() + CONNECT_TIMEOUT_SECONDS
        while True:
            try:
                if connection := self._take(pool, conn_params):
                    return connection
            except PoolTimeout:
                # The pool cannot tell a busy server from one that is down or refuses us. This raises the real cause.
                psycopg.connect(**conn_params).close()
            if time.monotonic() > deadline:
                raise PoolTimeout(f"no connection became free in {CONNECT_TIMEOUT_SECONDS:g} s")

    def _take(self, pool: ConnectionPool[Any], conn_params: dict[str, Any]) -> Any:
        """Returns a working connection from the pool. If it is broken, empties the pool and returns None."""
        connection = super().get_new_connection(conn_params)
        try:
            pool.check_connection(connection)
        except psycopg.Error:
            # A restart of the server breaks every connection. The pool's own check would find that out one by one, with
            # longer and longer waits in between.
            pool.putconn(connection)
            pool.drain()
            return None
        return connection


@atexit.register
def close_pools() -> None:
    """Closes the connection pools, whose threads survive neither a fork nor the interpreter's exit.

    The next query opens a new pool.
    """
    pools = DatabaseWrapper._connection_pools  # type: ignore[attr-defined]
    while pools:
        pools.popitem()[1].close(timeout=1)
