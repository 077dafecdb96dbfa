"""Diffs, reports and receipts."""

from django.urls import path

from loops.views import artifacts, receipts

urlpatterns = [
    path("goals/<slug:id>/changes/", artifacts.changes, name="goal-changes"),
    path("receipts/", receipts.index, name="receipts"),
    path("receipts/<slug:id>/", receipts.show, name="receipt"),
    path("artifacts/<int:pk>/patch/", artifacts.patch, name="artifact-patch"),
    path("artifacts/<int:pk>/report/", artifacts.report, name="artifact-report"),
    path("artifacts/<int:pk>/files/<int:index>/", artifacts.lines, name="artifact-lines"),
]
