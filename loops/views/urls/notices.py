"""The record of notices."""

from django.urls import path

from loops.views import notices

urlpatterns = [
    path("admin/notices/", notices.index, name="notices"),
]
