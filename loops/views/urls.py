from django.urls import path

from loops.views import artifacts, budgets, goals, inbox, loops, receipts, status, transcripts

urlpatterns = [
    path("", inbox.index, name="inbox"),
    path("inbox/news/", inbox.news, name="inbox-news"),
    path("inbox/<int:pk>/", inbox.show, name="item"),
    path("inbox/<int:pk>/answer/", inbox.answer, name="item-answer"),
    path("loops/", loops.index, name="loops"),
    path("loops/<slug:name>/", loops.show, name="loop"),
    path("loops/<slug:name>/dispatch/", loops.dispatch, name="loop-dispatch"),
    path("goals/", goals.index, name="goals"),
    path("goals/<slug:id>/", goals.show, name="goal"),
    path("goals/<slug:id>/text/", goals.whole_text, name="goal-text"),
    path("goals/<slug:id>/revise/", goals.revise, name="goal-revise"),
    path("goals/<slug:id>/cancel/", goals.cancel, name="goal-cancel"),
    path("goals/<slug:id>/transcript/", transcripts.more, name="goal-transcript"),
    path("iterations/<slug:id>/prompt/", transcripts.prompt, name="iteration-prompt"),
    path("receipts/<slug:id>/", receipts.show, name="receipt"),
    path("artifacts/<int:pk>/patch/", artifacts.patch, name="artifact-patch"),
    path("artifacts/<int:pk>/files/<int:index>/", artifacts.lines, name="artifact-lines"),
    path("budgets/", budgets.index, name="budgets"),
    path("budgets/set/", budgets.set_limits, name="budgets-set"),
    path("status/", status.show, name="status"),
]
