"""Allowing, pruning and restoring a loop's hosts."""

from django.contrib import messages
from django.http import HttpResponse

from loops.administration import loop_hosts, revisions
from loops.errors import UserError
from loops.views.access import Request, admin_action
from loops.views.return_address import back


@admin_action
def change(request: Request, name: str) -> HttpResponse:
    """Takes the host in the field `prune`, or else the one in `allow`."""
    loop, by = revisions.find(name), request.caller.name
    try:
        if "prune" in request.POST:
            row = loop_hosts.prune(loop, request.POST["prune"], by=by)
            messages.success(request, f"Pruned {row.host}. No later run of {loop.name} reaches it.")
        else:
            row = loop_hosts.allow(loop, request.POST.get("allow", ""), by=by)
            messages.success(request, f"Allowed {row.host}, from the next run of {loop.name} on.")
    except UserError as problem:
        messages.warning(request, str(problem).replace("`", ""))
        return back(request, loop.get_absolute_url())
    return back(request, f"{loop.get_absolute_url()}#hosts")
