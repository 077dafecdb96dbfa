"""A check that runs the operator's own shell command."""

from loops.definitions import field_types
from loops.definitions.check_kinds.kind import ScriptKind
from loops.definitions.section import Section


class CommandKeys(Section):
    run: field_types.Script = ""


class Command(ScriptKind[CommandKeys]):
    keys, key, noun = CommandKeys, "run", "a command"

    def script(self, check: CommandKeys) -> str:
        return check.run
