"""Loops and their tabs."""

from django.urls import path

from loops.views import (
    editing,
    firings,
    ladder,
    loop_settings,
    loops,
    memories,
    new_loop,
    pausing,
    preflights,
    queues,
    rails,
    triggers,
)

urlpatterns = [
    path("new-loop/", new_loop.choose, name="new-loop"),
    path("loops/", loops.index, name="loops"),
    path("loops/<slug:name>/", loops.show, name="loop"),
    path("loops/<slug:name>/edit/", editing.edit, name="loop-edit"),
    path("loops/<slug:name>/settings/", loop_settings.show, name="loop-settings"),
    path("loops/<slug:name>/revisions/", editing.history, name="loop-revisions"),
    path("loops/<slug:name>/roll-back/", editing.roll_back, name="loop-roll-back"),
    path("loops/<slug:name>/dispatch/", loops.dispatch, name="loop-dispatch"),
    path("loops/<slug:name>/preflight/", preflights.show, name="loop-preflight"),
    path("loops/<slug:name>/triggers/", triggers.index, name="loop-triggers"),
    path("loops/<slug:name>/triggers/try/", triggers.try_payload, name="loop-try"),
    path("loops/<slug:name>/queue/", queues.index, name="loop-queue"),
    path("loops/<slug:name>/memory/", memories.show, name="loop-memory"),
    path("loops/<slug:name>/memory/save/", memories.save, name="loop-memory-save"),
    path("loops/<slug:name>/rails/", rails.index, name="loop-rails"),
    path("loops/<slug:name>/firings/", firings.index, name="loop-firings"),
    path("loops/<slug:name>/autonomy/", ladder.show, name="loop-autonomy"),
    path("loops/<slug:name>/autonomy/set/", ladder.change, name="loop-level"),
    path("loops/<slug:name>/pause/", pausing.pause, name="loop-pause"),
    path("loops/<slug:name>/resume/", pausing.resume, name="loop-resume"),
    path("firings/<int:pk>/", firings.show, name="firing"),
    path("stop/", pausing.stop_everything, name="stop"),
    path("resume/", pausing.resume_everything, name="resume"),
]
