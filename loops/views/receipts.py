"""One receipt: of an iteration, or of a person's answer."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from loops import goals
from loops.models import Escalation, Iteration
from loops.views import evidence
from loops.views.access import Request, page
from receipts import chain
from receipts.models import Receipt


@page
def show(request: Request, id: str) -> HttpResponse:
    receipt = get_object_or_404(Receipt, pk=id)
    judged = receipt.body["iteration"]
    iteration = judged and Iteration.objects.select_related("artifact").get(pk=judged["id"])
    approval = iteration and iteration.escalations.filter(action=Escalation.Action.APPROVE).first()
    context = {
        "receipt": receipt,
        "body": receipt.body,
        "goal": goals.find(receipt.goal),
        "iteration": iteration,
        "evidence": iteration and evidence.of(iteration),
        "approval": approval,
        "intact": chain.is_intact(receipt),
        "previous": Receipt.objects.filter(chain=receipt.chain, position=receipt.position - 1).first(),
    }
    return render(request, "receipts/receipt.html", context)
