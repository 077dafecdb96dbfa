"""What an admin configures."""

from django.urls import path

from loops.views import installation

urlpatterns = [
    path("harnesses/", installation.harnesses, name="harnesses"),
    path("harnesses/<slug:name>/", installation.harness, name="harness"),
    path("harnesses/<slug:name>/test/", installation.test_harness, name="harness-test"),
    path("harnesses/<slug:name>/release/", installation.release_harness, name="harness-release"),
    path("changes/", installation.changes, name="changes"),
]
