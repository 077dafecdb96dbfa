"""Takes out of Django's admin what has a page of its own, or must not be edited."""

import django_celery_beat.admin  # noqa: F401 (both register the models that are taken out below)
from django.apps import apps
from django.contrib import admin

# Beat's one schedule comes from the settings, and editing it would only stop the tick. Users and groups would offer
# flags and permissions that are no role.
admin.site.unregister(
    [
        model
        for app in ("django_celery_beat", "auth")
        for model in apps.get_app_config(app).get_models()
        if admin.site.is_registered(model)
    ]
)
