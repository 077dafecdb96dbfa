"""The product's settings, in a throwaway home. With TEST_DATABASE_URL, on a throwaway database of that server."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("LOOPTOWER_")] + ["DATABASE_URL", "BROKER_URL"]:
    os.environ.pop(name, None)
os.environ["LOOPTOWER_HOME"] = tempfile.mkdtemp(prefix="looptower-test-")
atexit.register(shutil.rmtree, os.environ["LOOPTOWER_HOME"], ignore_errors=True)
os.environ["DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")

from looptower.settings import *  # noqa: E402, F403
from looptower.settings import DATABASES, HOME  # noqa: E402

if not os.environ.pop("DATABASE_URL"):
    # A file, as in production: threads share it, and locking is real.
    DATABASES["default"]["TEST"] = {"NAME": str(HOME / "test.sqlite3")}
# Tests that run in this process find due work through the sweep, so nothing reads these messages.
CELERY_BROKER_URL = "memory://"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
