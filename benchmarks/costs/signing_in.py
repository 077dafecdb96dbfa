"""Prints the cookie of a signed-in admin."""

import json

from looptower import bootstrap

bootstrap.open_database()

from django.conf import settings  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402
from django.test import Client  # noqa: E402

client, name = Client(), settings.SESSION_COOKIE_NAME
client.force_login(User.objects.get(username="test-admin"), "django.contrib.auth.backends.ModelBackend")
print(json.dumps(f"{name}={client.cookies[name].value}"))
