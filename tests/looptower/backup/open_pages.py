"""Prints, as JSON, the status and text of pages of the installation in LOOPTOWER_HOME, without starting a worker.

python -m tests.looptower.backup.open_pages USER PATH...
"""

import json
import sys

from looptower import bootstrap


def main():
    bootstrap.open_database()
    from django.contrib.auth.models import User
    from django.test import Client

    user, *paths = sys.argv[1:]
    client = Client(headers={"Host": "localhost"})
    client.force_login(User.objects.get(username=user))
    replies = {path: client.get(path) for path in paths}
    json.dump({path: [reply.status_code, reply.text] for path, reply in replies.items()}, sys.stdout)


if __name__ == "__main__":
    main()
