"""Leads an agent through one OpenSpec change, from the proposal to the archive, with the real program."""

from collections.abc import Sequence
from contextlib import suppress

from loops.procedures.interface import AgentCheckout, CouldNotRun, Progress
from loops.procedures.openspec import program
from loops.procedures.openspec.files import CHANGES, CONFIGS, ROOT, SPECS, ChangeFiles
from loops.procedures.openspec.program import Failed, ask
from loops.procedures.openspec.review import Assessment, unassessed_progress
from loops.text import clip, listed


class OpenSpec:
    """The procedure for `procedure: openspec`. `Procedure` describes its methods."""

    folder = ROOT
    conclusion = "archive"

    def readiness(self, checkout: AgentCheckout) -> str:
        version = program.version(checkout)
        files = ChangeFiles(checkout, "preflight")
        if problems := files.safety_problems():
            raise CouldNotRun(problems[0])
        if "store" in files.settings() and not any((checkout.folder / path).exists() for path in (SPECS, CHANGES)):
            raise CouldNotRun("This repository keeps its specs in an OpenSpec store, where a goal cannot change them.")
        _try_to_create(files)
        found = f"OpenSpec {version} is installed, and changes follow the schema {files.schema()}."
        return f"{found} {program.REQUIREMENTS}"

    def begin(self, checkout: AgentCheckout, name: str) -> None:
        files = ChangeFiles(checkout, name)
        if files.metadata in files.sizes or files.archived or files.irregular or files.has_too_many_entries:
            return
        # The CLI refuses a change whose folder exists, so the first files are made in a copy and brought over.
        is_first = all(checkout.before(path) is None and path not in files.sizes for path in CONFIGS)
        first_files = [files.metadata, CONFIGS[0]] if is_first else [files.metadata]
        answers = program.run(checkout, f"{ask('new', 'new', 'change', name)} && {program.keep(*first_files)}")
        # A failure is ignored here, because only `assess` can tell whether the agent's files are to blame.
        with suppress(Failed):
            answers["new"]

    def assess(self, checkout: AgentCheckout, name: str, changed: Sequence[str]) -> Progress:
        files = ChangeFiles(checkout, name)
        if problems := files.safety_problems(changed) or files.tampering_problems(changed):
            return unassessed_progress(files, problems + files.out_of_scope_edits(changed))
        if files.metadata not in files.sizes:
            _try_to_create(files)
            raise CouldNotRun(f"{files.metadata} could not be written.")
        try:
            return Assessment(files, changed).progress()
        except Failed as error:
            return unassessed_progress(
                files, [f"OpenSpec could not read {files.change}. {error}", *files.out_of_scope_edits(changed)]
            )

    def conclude(self, checkout: AgentCheckout, name: str) -> None:
        try:
            files = _safe_files(checkout, name)
            if not files.archived:
                program.run(checkout, program.in_checkout(ask("archive", "archive", name, "-y")))["archive"]
                files = _safe_files(checkout, name)
            _check_archived(files)
        except Failed as error:
            reason = str(error).replace(f"{checkout.folder}/", "")
            raise CouldNotRun(f"OpenSpec could not archive {name}. {clip(reason, 600)}") from error


def _try_to_create(files: ChangeFiles) -> None:
    """Raises CouldNotRun unless the CLI can create the change in a temporary copy."""
    try:
        program.run(files.checkout, ask("new", "new", "change", files.name))["new"]
    except Failed as error:
        raise CouldNotRun(f"OpenSpec cannot make a change in this repository. {clip(str(error), 600)}") from error


def _safe_files(checkout: AgentCheckout, name: str) -> ChangeFiles:
    """Surveys the change's files. Raises Failed if the CLI must not be given them."""
    files = ChangeFiles(checkout, name)
    if problems := files.safety_problems():
        raise Failed(problems[0])
    return files


def _check_archived(files: ChangeFiles) -> None:
    """Raises Failed unless the change is archived exactly once, and its new specs pass strict validation."""
    if len(files.archived) != 1 or files.under(files.change):
        raise Failed("The change is not in the archive once, and only there.")
    # Only new specs are validated. Older ones may already have had faults, and the trial archive in `Assessment` has
    # shown that they gain none.
    touched = files.capabilities(files.archived[0])
    if new := [each for each in touched if files.checkout.before(f"{SPECS}/{each}/spec.md") is None]:
        steps = program.take(SPECS), program.set_aside("after", new), program.validate_set_aside("specs")
        faults = program.faults(program.run(files.checkout, *steps)["specs"])
        if bad := [each for each in new if faults.get(f"after/{each}", True)]:
            raise Failed(f"These specs are missing, or fail strict validation: {listed(bad)}.")
