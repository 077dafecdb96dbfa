"""Runs a loop's reviewers on the artifact, one after another, each under a runner like any agent."""

from dataclasses import replace

from harnesses.models import Harness
from harnesses.protocol.job import HARNESS_ERRORS, Cause, Result, Status
from loops import sandbox
from loops.checks import fingerprints, reviewer_prompt
from loops.checks.protected.classify import instructions_as_before
from loops.checks.results import PASSING, CheckStatus
from loops.cycle.claim import capacity
from loops.cycle.rails import tool_calls
from loops.cycle.verify import records
from loops.cycle.verify.result_rows import settings_digest
from loops.definitions.schema import Check
from loops.engine import executions, iterations
from loops.engine.leases import Lease
from loops.errors import Refused
from loops.git.checkouts import clean_checkout
from loops.git.compare import compared
from loops.installation import secrets
from loops.models import CheckResult, Execution, Iteration
from loops.reasons import Reason
from loops.sandbox.commands import REPORT_FILE, with_report
from receipts import events

Step = Iteration.Step

# A review that was cut short is started again, up to this many runs. Runs that were ended on request do not count.
MAX_RUNS = 3


def review(lease: Lease[Iteration]) -> None:
    """Reads the verdicts so far, and starts the next reviewer or ends the verification."""
    iteration = lease.row
    if iteration.executions.filter(status=Execution.RUNNING).exists():
        # An earlier attempt at this step started a reviewer before its worker died.
        lease.advance(Step.REVIEWING)
        return
    if iteration.halt:
        raise iterations.Halted
    checks = {check["name"]: check for check in iteration.checks}
    for check in iteration.definition.reviewers:
        if checks[check.name]["status"] in PASSING:
            continue
        runs = list(iteration.executions.filter(check_name=check.name).order_by("number"))
        result = runs[-1].result if runs else None
        was_cut_short = result is not None and (result.was_cut_short or result.status is Status.UNKNOWN)
        # A run that a person or a shutdown ended does not count towards MAX_RUNS.
        counted_runs = [run for run in runs if not (run.result and run.result.on_request)]
        is_due = result is None or (was_cut_short and len(counted_runs) < MAX_RUNS)
        lease.mine.update(checks=list(checks.values()))
        if is_due and _start(lease, check):
            return
        if result is None or is_due or result.cause in (*HARNESS_ERRORS, Cause.SPEND):
            # The harness or the budget was in the way. A later iteration takes up the review.
            iterations.advance(lease, Step.SETTLE, fault_step=Step.REVIEW)
            return
        if was_cut_short:
            detail = f"The review `{check.name}` was cut short {MAX_RUNS} times. {result.detail}"
            iterations.fail(lease, detail.strip(), Reason.MACHINE_FAULT)
            return
        stored = iteration.check_results.filter(name=check.name).last()
        stored = stored or records.store(lease, [_judge(iteration, check, result)])[0]
        checks[check.name] = {**records.review_entry(iteration, check, stored), "execution": runs[-1].id}
        if stored.status != "passed":
            break
    records.conclude(lease, list(checks.values()))


def give_up(lease: Lease[Iteration], detail: str, reason: Reason = Reason.CHECK_ERROR) -> None:
    if lease.row.executions.filter(status=Execution.RUNNING).exists():
        lease.advance(Step.REVIEWING)
    else:
        iterations.fail(lease, detail, reason)


def _start(lease: Lease[Iteration], check: Check) -> bool:
    """Starts the check's reviewer in a clean checkout. Returns False if the iteration's reservation is used up."""
    iteration, artifact = lease.row, lease.row.artifact
    assert artifact is not None
    harness = Harness.objects.filter(name=check.reviewer).first()
    if harness is None:
        raise Refused(f"The reviewer {check.reviewer!r} of the check `{check.name}` no longer exists.")
    execution = capacity.admit_reviewer(lease, harness, check)
    if execution is None:
        return False
    mirror = iterations.pin_base(iteration.goal)
    folder = executions.review_folder(execution.id)
    work = artifact.work
    with compared(mirror, work) as trees:
        # The instruction files are put back as at the base, so that an agent cannot brief its own reviewer. The diff
        # still shows what the agent wrote in them.
        if instructions := instructions_as_before(trees):
            work = trees.mix(instructions)[0]
    checkout = clean_checkout(folder / "checkout", mirror, work)
    goal_text = iteration.goal_revision.text
    sandbox_spec = sandbox.for_reviewer(iteration.loop_revision, folder / "private", harness)
    env = {}
    if report := artifact.report:
        env[REPORT_FILE] = str(folder / "report.md")
        sandbox_spec = with_report(sandbox_spec, folder / "report.md", report)
        request = reviewer_prompt.request_on_report(check.criteria, goal_text, report)
    else:
        request = reviewer_prompt.request(check.criteria, goal_text, artifact.patch, artifact.base)
    request = secrets.redact(request)
    job = executions.job_for(execution, checkout, request, capacity.caps_of(execution, check.timeout), sandbox_spec)
    job = executions.with_repository(
        replace(job, env=job.env | env, rails=tool_calls.for_reviewer(iteration.definition, harness)), mirror, work
    )
    events.record(iteration.id, "review", name=check.name, harness=harness.name)
    executions.start(lease, execution, job)
    iterations.advance(lease, Step.REVIEWING)
    return True


def _judge(iteration: Iteration, check: Check, result: Result) -> CheckResult:
    assert iteration.artifact is not None
    status: CheckStatus = reviewer_prompt.status(result.message) if result.status is Status.FINISHED else "error"
    details: dict[CheckStatus, str] = {
        "passed": "The reviewer passed it.",
        "failed": "The reviewer failed it.",
        "error": result.detail or "The reviewer did not end with `VERDICT: pass` or `VERDICT: fail`.",
    }
    seconds = round(result.seconds, 2)
    events.record(iteration.id, "check", name=check.name, variant="artifact", status=status, seconds=seconds)
    return CheckResult(
        name=check.name,
        variant=CheckResult.Variant.ARTIFACT,
        commit=iteration.artifact.commit,
        tree=iteration.artifact.content,
        recipe=settings_digest(iteration.definition, check),
        status=status,
        detail=details[status],
        fingerprint=fingerprints.of_output(result.message) if status == "failed" else "",
        output=result.message,
        sandbox=result.sandbox,
        seconds=seconds,
    )
