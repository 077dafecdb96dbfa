"""The guards, on every route of the dashboard."""

from urllib.parse import unquote

import pytest
from django.template.loader import render_to_string
from django.test import Client
from django.urls import reverse

from loops.views.urls import urlpatterns
from receipts import chain
from tests.pages.reading import HTMX, words

ACTIONS = {
    "item-answer",
    "loop-dispatch",
    "budgets-set",
    "loop-preflight",
    "loop-try",
    "loop-level",
    "loop-pause",
    "loop-resume",
    "resume",
}
FORMS = {"stop", "goal-revise", "goal-cancel"}


@pytest.fixture
def routes(approval):
    trigger = approval.goal.loop.triggers.create(name="removed", active=False)
    arguments = {
        "firing": [trigger.firings.create(key="a", outcome="skipped", reason="removed: it is gone.").pk],
        "item": [approval.pk],
        "loop": ["fix"],
        "goal": [approval.goal_id],
        "iteration": [approval.iteration_id],
        "receipt": [chain.of_goal(approval.goal_id).last().id],
        "artifact": [approval.artifact_id, 0],
    }
    return {
        route.name: reverse(
            route.name, args=arguments.get(route.name.split("-")[0], [])[: len(route.pattern.converters)]
        )
        for route in urlpatterns
    }


def test_every_route_needs_a_login(routes):
    for name, url in routes.items():
        response = Client().post(url) if name in ACTIONS else Client().get(url)
        assert (response.status_code, response.url.split("?")[0]) == (302, "/login/"), name


def test_a_viewer_reads_every_page_and_is_offered_no_form(routes, visitor):
    viewer = visitor("viewer")
    for name in routes.keys() - ACTIONS - FORMS:
        response = viewer.get(routes[name], {"after": 0, "iteration": 1})
        assert response.status_code == 200, name
        body = response.getvalue()
        assert body.count(b"<form") == body.count(b'action="/logout/"'), name


def test_nothing_changes_without_the_role_the_token_and_the_method(routes, visitor, operator, approval):
    fields = {"action": "stop", "version": 1, "revision": 1, "text": "Other"}
    viewer, without_token = visitor("viewer"), visitor("operator", enforce_csrf_checks=True)
    for name in ACTIONS | FORMS:
        refusal = viewer.post(routes[name], fields)
        role = "admin" if name in ("budgets-set", "loop-level") else "operator"
        assert refusal.status_code == 403 and f"needs the {role} role" in words(refusal)
        refusal = without_token.post(routes[name], fields)
        assert refusal.status_code == 403 and "This form has expired" in words(refusal)
        assert operator.get(routes[name], fields).status_code == (405 if name in ACTIONS else 200)
    for name in routes.keys() - ACTIONS - FORMS:
        assert operator.post(routes[name]).status_code == 405, name
    assert list(approval.goal.loop.goals.values_list("state", "revision")) == [("awaiting_approval", 1)]


def test_a_poll_with_an_expired_login_sends_the_whole_page_to_log_in(db):
    response = Client().get("/status/", headers=HTMX | {"HX-Current-URL": "http://testserver/goals/?state=running"})
    assert response.status_code == 401
    assert unquote(response["HX-Redirect"]) == "/login/?next=/goals/?state=running"


def test_what_does_not_exist_gets_a_styled_404(operator):
    for url in ["/nowhere/", "/inbox/7/", f"/inbox/{10**30}/", "/loops/x/", "/goals/x/", "/receipts/x/"]:
        response = operator.get(url)
        assert response.status_code == 404 and "Go to the inbox" in words(response), url


def test_the_error_page_needs_neither_a_request_nor_the_database():
    assert "Something went wrong" in render_to_string("500.html")


def test_the_admin_is_named_looptower_and_links_back(visitor):
    shown = words(visitor("admin").get("/admin/"))
    assert "Looptower admin" in shown and "Back to the dashboard" in shown
