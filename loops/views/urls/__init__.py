"""The addresses of the dashboard's pages."""

from loops.views.urls import admin, evidence, figures, inbox, loops

urlpatterns = [route for area in (inbox, evidence, figures, loops, admin) for route in area.urlpatterns]
