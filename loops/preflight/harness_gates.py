"""Whether a harness can be started on this host, and what it can enforce."""

import shlex
import shutil
import tempfile
from collections.abc import Iterator

from django.conf import settings

from harnesses import commands
from harnesses.adapters import ADAPTERS
from harnesses.models import Harness
from loops import heartbeats, secrets
from loops.claim import admission
from loops.definitions.schema import Definition
from loops.models import Heartbeat
from loops.preflight.report import Gate

LOGIN_TIMEOUT = 20.0


def of(definition: Definition) -> Iterator[Gate]:
    for name in dict.fromkeys(definition.harnesses.values()):
        suffix = "" if name == definition.harness else f" of {name}"
        harness = Harness.objects.filter(name=name).first()
        if harness is None:
            yield Gate(f"harness{suffix}", "failed", f"The harness {name!r} no longer exists. Add it, or name another.")
            continue
        yield (program := _program(harness, f"harness{suffix}"))
        if program.status == "passed":
            yield _login(harness, f"login{suffix}")
        if not suffix:
            yield _enforcement(harness, definition)


def _search_path(harness: Harness) -> str | None:
    """That of this host's execute worker, which need not be the caller's."""
    workers = (beat for beat in heartbeats.alive() if (beat.role, beat.host) == (Heartbeat.Role.EXECUTE, settings.HOST))
    return harness.env.get("PATH") or next((beat.search_path for beat in workers), None)


def _program(harness: Harness, name: str) -> Gate:
    program = harness.arguments[0]
    if "/" in program and not program.startswith("/"):
        return Gate(
            name, "warning", f"{harness.name} runs {program} from the checkout, so it cannot be looked for yet."
        )
    if found := shutil.which(program, path=_search_path(harness)):
        return Gate(name, "passed", f"{harness.name} runs {found}.")
    detail = f"The harness {harness.name!r} runs {program!r}, which was not found or is not executable."
    return Gate(name, "failed", f"{detail} Install it, or correct the harness's command.")


def _login(harness: Harness, name: str) -> Gate:
    adapter = ADAPTERS[harness.kind]
    if admission.has_refused_credentials(harness):
        return Gate(
            name, "failed", "Its credentials were refused. Mend them, then answer its inbox item.", blocks=False
        )
    if given := sorted(set(adapter.credentials) & {*harness.env, *harness.secrets}):
        return Gate(name, "passed", f"It signs in with {given[0]}, which only a run can try.")
    if not adapter.login_query:
        return Gate(name, "passed", "This kind of harness has no login to ask about.")
    if secrets.unset(harness.secrets.values()):
        return Gate(name, "warning", "It cannot be asked until its secrets are stored.")
    path = _search_path(harness)
    env = harness.env | secrets.fill(harness.secrets) | ({"PATH": path} if path else {})
    with tempfile.TemporaryDirectory() as folder:
        script = shlex.join([*harness.arguments, *adapter.login_query])
        answer = commands.run(commands.Command(script, folder, LOGIN_TIMEOUT, env)).output
    match adapter.is_logged_in(answer):
        case True:
            return Gate(name, "passed", "It is logged in as the user who runs Looptower.")
        case False:
            how = (
                f"Log in as the user who runs Looptower, or give the harness {adapter.credentials[0]} under `secrets`."
            )
            return Gate(name, "failed", f"{harness.arguments[0]} is not logged in. {how}")
        case _:
            return Gate(name, "warning", "It did not say whether it is logged in.")


def _enforcement(harness: Harness, definition: Definition) -> Gate:
    able = ADAPTERS[harness.kind].capabilities
    gaps = [
        not able.live_usage and "It gives its usage only at the end, so only time bounds a run.",
        definition.context == "resume" and not able.resume and "It cannot resume, so `context: resume` has no effect.",
    ]
    if any(gaps):
        return Gate("enforcement", "warning", " ".join(gap for gap in gaps if gap))
    spend = "tokens" if harness.billing == "flat" else "tokens and money"
    return Gate(
        "enforcement", "passed", f"Time and silence are always enforced during a run; {spend} as it reports them."
    )
