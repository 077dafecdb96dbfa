"""The addresses of the pages for harnesses, secrets and the audit log."""

from django.urls import path

from loops.views import harness_editing, installation, secrets

urlpatterns = [
    path("harnesses/", installation.harnesses, name="harnesses"),
    path("harnesses/<slug:name>/", installation.harness, name="harness"),
    path("harnesses/<slug:name>/test/", installation.test_harness, name="harness-test"),
    path("harnesses/<slug:name>/release/", installation.release_harness, name="harness-release"),
    path("harnesses/<slug:name>/edit/", harness_editing.edit, name="harness-edit"),
    path("harnesses/<slug:name>/delete/", harness_editing.delete, name="harness-delete"),
    path("new-harness/", harness_editing.new, name="harness-new"),
    path("secrets/", secrets.index, name="secrets"),
    path("secrets/<slug:name>/", secrets.replace, name="secret"),
    path("secrets/<slug:name>/delete/", secrets.delete, name="secret-delete"),
    path("new-secret/", secrets.new, name="secret-new"),
    path("changes/", installation.changes, name="changes"),
]
