"""The addresses of the dashboard's pages."""

from loops.views.urls import admin, evidence, figures, inbox, loops, notices

urlpatterns = [route for area in (inbox, evidence, figures, loops, admin, notices) for route in area.urlpatterns]
