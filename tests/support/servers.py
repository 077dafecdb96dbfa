"""Real PostgreSQL and Redis servers of a test's own, each on a free loopback port.

with Postgres(tmp_path / "postgres") as postgres, Redis(tmp_path / "redis") as redis:
    env = {"DATABASE_URL": postgres.new_database(), "BROKER_URL": redis.url}

Entering starts a server. After `stop` or `kill`, `start` brings it back at the same address.

As a program, this runs its arguments as a command with TEST_DATABASE_URL set.
"""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psycopg
import redis

from tests.support import needs
from tests.support.installation import free_port


class Server:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = self.folder / "server.log"
        self.port = free_port()
        self._process = None
        self._options = {"cwd": self.folder}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Returns once it answers."""
        if self._process:
            return
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command(), stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._options
            )
        deadline = time.monotonic() + 60
        while not self._answers():
            assert self._process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.05)

    def _end(self, number):
        if self._process:
            self._process.send_signal(number)
            self._process.wait(60)
            self._process = None


class Postgres(Server):
    def __init__(self, folder):
        # Debian keeps the server's programs off PATH.
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        self._bin = Path(found or needs.missing("needs PostgreSQL's initdb")).resolve().parent
        super().__init__(folder)
        self.url = self._url("postgres")
        self._data, self._borrowed = self.folder / "data", None
        if os.geteuid() == 0:
            # PostgreSQL refuses root, and no other user can enter root's test folders.
            nobody = pwd.getpwnam("nobody")
            self._borrowed = Path(tempfile.mkdtemp(prefix="looptower-postgres-"))
            os.chown(self._borrowed, nobody.pw_uid, nobody.pw_gid)
            self._data = self._borrowed / "data"
            self._options = {"cwd": self._borrowed, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __exit__(self, *_):
        self.kill()
        if self._borrowed:
            shutil.rmtree(self._borrowed)

    def new_database(self):
        """The URL of an empty database."""
        name = f"looptower_{uuid.uuid4().hex[:12]}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def stop(self):
        """A fast shutdown, as a service manager does it."""
        self._end(signal.SIGINT)

    def kill(self):
        """An immediate shutdown: the next start recovers from the log, as after a crash."""
        self._end(signal.SIGQUIT)

    def _url(self, name):
        return f"postgres://looptower@127.0.0.1:{self.port}/{name}"

    def _command(self):
        if not self._data.exists():
            flags = ["--username=looptower", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
            made = subprocess.run([self._bin / "initdb", *flags, self._data], capture_output=True, **self._options)
            assert made.returncode == 0, made.stderr
        return [self._bin / "postgres", "-D", self._data, "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-N300"]

    def _answers(self):
        try:
            psycopg.connect(self.url, connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True


class Redis(Server):
    """It saves nothing, so every start is empty."""

    def __init__(self, folder):
        self._program = needs.program("redis-server")
        super().__init__(folder)
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    def flush(self):
        with redis.Redis.from_url(self.url) as client:
            client.flushall()

    def _command(self):
        return [self._program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--appendonly", "no"]

    def _answers(self):
        try:
            with redis.Redis.from_url(self.url, socket_timeout=2) as client:
                return client.ping()
        except redis.RedisError:
            return False


def run_with_postgres(command):
    if os.environ.get("TEST_DATABASE_URL"):
        return subprocess.call(command)
    with tempfile.TemporaryDirectory() as folder, Postgres(folder) as postgres:
        return subprocess.call(command, env=os.environ | {"TEST_DATABASE_URL": postgres.url})


if __name__ == "__main__":
    sys.exit(run_with_postgres(sys.argv[1:]))
