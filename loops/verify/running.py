"""Runs a loop's commands on one commit, in a clean checkout. It stores nothing in the database."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from harnesses.commands import Outcome
from loops import isolation, junit, secrets
from loops.definitions.schema import Check, Definition
from loops.git import leavings
from loops.git.artifacts import Work
from loops.git.errors import GitError
from loops.git.mirrors import Mirror
from loops.git.pristine import Pristine, turn_at
from loops.models import CheckResult, LoopRevision
from loops.shell import Shell, Witness, ending
from loops.verify.judging import NO_PROGRAM, Run, judge
from receipts.canonical import canonical, digest

Variant = CheckResult.Variant

# Of each group of tests, this many are kept by name.
MOST_TESTS = 200


@dataclass(frozen=True)
class Pass:
    """One commit to run the commands on."""

    variant: CheckResult.Variant
    work: Work
    # For a report, its digest.
    tree: str
    # Whether it has the base's protected paths, so that every test of the base must still run.
    strict: bool = True
    report: str = ""


@dataclass
class Bench:
    revision: LoopRevision
    mirror: Mirror
    folder: Path
    witness: Witness
    # Each pass gets a checkout and a setup of its own.
    is_replay: bool = False
    # Its checkout is kept for the goal's next artifact.
    is_needed_again: bool = False
    # Patterns for the files that the checks wrote at the base, once they have run there.
    leavings: list[str] = field(default_factory=list)

    def __enter__(self) -> Self:
        definition = self.revision.definition
        recipe = digest(canonical(definition.model_dump(mode="json", include={"setup", "env", "secrets", "sandbox"})))
        self._turn = turn_at(self.folder)
        self._turn.acquire()
        self._pristine = Pristine(self.folder, self.mirror, recipe, definition.setup)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        """This can take seconds, so hand the results over first. Upkeep sees to what it fails to remove."""
        try:
            with suppress(OSError, GitError):
                if self.is_needed_again and self._may_reuse and not error:
                    self._pristine.put_away(is_sealed=bool(isolation.here(self.revision.definition).command))
                else:
                    self._pristine.remove()
        finally:
            self._turn.release()

    def check_out_ahead(self, base: Work) -> None:
        """Runs no command, since one might clash with the agent's over a port or a database."""
        self.is_needed_again = True
        if self._may_reuse and not (self.revision.definition.setup or self.folder.exists()):
            self._pristine.create(base, lambda: True)

    def run(self, target: Pass, at_base: Mapping[str, CheckResult]) -> list[CheckResult]:
        """Every attempt of every command, in order."""
        definition, pristine, failed_setup = self.revision.definition, self._pristine, None
        if not definition.commands:
            return []
        shell = Shell(self.revision, pristine.checkout, pristine.private, self.witness, target.report)

        def set_up() -> bool:
            nonlocal failed_setup
            failed_setup = shell.set_up(target.variant)
            return failed_setup is None

        if not (self._may_reuse and pristine.reuse(target.work)):
            pristine.create(target.work, set_up)
        elif definition.setup:
            self.witness.record("setup", where=target.variant, status="reused")
        before = leavings.listing(pristine.checkout) if target.variant == Variant.BASE else None
        results = [
            result
            for check in definition.commands
            for result in self._attempts(shell, check, target, at_base.get(check.name), failed_setup)
        ]
        if before is not None:
            self.leavings = leavings.written(before, leavings.listing(pristine.checkout))
        return results

    @property
    def _may_reuse(self) -> bool:
        return self.revision.definition.reuse_setup and not self.is_replay

    def _attempts(
        self, shell: Shell, check: Check, target: Pass, base: CheckResult | None, failed_setup: Outcome | None
    ) -> Iterator[CheckResult]:
        definition, base_run = self.revision.definition, _as_run(base) if base else None
        for attempt in range(1, check.reruns + 2):
            if outcome := failed_setup:
                run = Run(outcome.exit_code, ending("Setup", outcome, definition.setup_timeout), outcome.output, True)
            else:
                outcome, run = _run(shell, check)
            judged, seconds = judge(check, run, base_run, strict=target.strict), round(outcome.seconds, 2)
            self.witness.record("check", name=check.name, variant=target.variant, status=judged.status, seconds=seconds)
            yield CheckResult(
                name=check.name,
                variant=target.variant,
                attempt=attempt,
                commit=target.work.commit,
                tree=target.tree,
                recipe=recipe(definition, check),
                status=judged.status,
                tolerated=judged.tolerated,
                detail=secrets.redact(judged.detail),
                fingerprint=judged.fingerprint,
                exit_code=outcome.exit_code,
                output=outcome.output,
                tests=judged.tests and judged.tests.summary(MOST_TESTS),
                cases=run.cases if target.variant == Variant.BASE else None,
                sandbox=outcome.sandbox,
                seconds=seconds,
            )
            if judged.status != "failed" or failed_setup:
                return


def recipe(definition: Definition, check: Check) -> str:
    """Results for one tree can stand in for each other only if this is the same."""
    before = definition.commands[: definition.commands.index(check)] if check.run else []
    shared = definition.model_dump(mode="json", include={"setup", "services", "env", "secrets", "sandbox"})
    shared |= {} if definition.reuse_setup else {"reuse_setup": False}
    shared |= {"output": "report"} if definition.output == "report" else {}
    return digest(
        canonical([shared, [each.model_dump(mode="json", exclude={"enforces"}) for each in (*before, check)]])
    )


def _run(shell: Shell, check: Check) -> tuple[Outcome, Run]:
    fault = ""
    try:
        if check.junit:
            junit.clear(shell.checkout, check.junit)
    except junit.BadReport as error:
        fault = str(error)
    outcome = shell.check(check)
    could_not_run = outcome.exit_code in NO_PROGRAM or (outcome.exit_code is None and not outcome.timed_out)
    run = Run(outcome.exit_code, ending("It", outcome, check.timeout), outcome.output, could_not_run, None, fault)
    if not check.junit or fault:
        return outcome, run
    try:
        cases, redact = junit.read(shell.checkout, check.junit), secrets.redactor()
    except junit.BadReport as error:
        return outcome, replace(run, report_fault=str(error))
    return outcome, replace(
        run, cases={redact(test): junit.Case(case.status, redact(case.message)) for test, case in cases.items()}
    )


def _as_run(base: CheckResult) -> Run:
    cases = base.cases and {test: junit.Case(*case) for test, case in base.cases.items()}
    return Run(base.exit_code, base.detail, base.output, base.status == "error", cases)
