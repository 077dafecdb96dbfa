"""The form that chooses a new loop's repository and agent, and then shows the LOOP.md that is proposed for it."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from harnesses.models import Harness
from loops.administration import new_loops
from loops.errors import UserError
from loops.views import loop_editor
from loops.views.access import Request, admin_page

FIELDS = ("repository", "harness", "name", "example")
# The form's values wait under this session key while the admin adds an agent. They stay out of the address, since a git
# URL may hold a password.
DRAFT = "new loop"


@admin_page
def choose(request: Request) -> HttpResponse:
    """Shows and takes the form for a new loop. It also takes the editor's form, so that every step has one address."""
    if request.method != "POST":
        draft = request.session.pop(DRAFT, {})
        return _present(request, {name: request.GET.get(name, draft.get(name, "")) for name in FIELDS})
    if "source" in request.POST:
        return loop_editor.submit(request, None)
    typed = {name: request.POST.get(name, "") for name in FIELDS}
    if "add_agent" in request.POST:
        request.session[DRAFT] = typed
        return redirect(f"{reverse('harness-new')}?next={reverse('new-loop')}")
    try:
        proposal = new_loops.propose(
            typed["repository"], typed["harness"], name=typed["name"], example=typed["example"]
        )
    except UserError as problem:
        return _present(request, typed, problem)
    return loop_editor.present(request, None, proposal.text, 0, notes=proposal.notes)


def _present(request: Request, typed: dict[str, str], problem: UserError | None = None) -> HttpResponse:
    context = {
        "examples": new_loops.known_examples().values(),
        "harnesses": Harness.objects.all(),
        "typed": typed,
        "problem": problem,
    }
    return render(request, "loops/new.html", context, status=problem.status if problem else 200)
