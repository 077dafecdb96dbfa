"""For iterations that were made or moved in time behind the controller's back."""

from importlib import import_module

from django.apps import apps

from loops.models import Booked, Spent


def recount():
    Booked.objects.all().delete()
    Spent.objects.all().delete()
    import_module("loops.migrations.0006_count_tallies").count_what_is_there(apps, None)
