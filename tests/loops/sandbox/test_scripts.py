"""What a sandbox shows to a script that a command runs."""

import tempfile
from pathlib import Path

from harnesses.launch import shell_command
from harnesses.protocol.job import SandboxSpec
from tests.support.repos import write


def test_a_script_finds_its_temporary_paths_unless_they_are_masked_or_a_run_wrote_it(bubblewrap):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        root = Path(name)
        write(root, {f"{each}/file": f"saw-{each}\n" for each in ("tool", "masked", "a", "b")})
        scripts = {"own/run.sh": "tool masked", "checkout/run.sh": "a", "state/run.sh": "b"}
        write(root, {path: "".join(f"cat {root}/{e}/file\n" for e in names.split()) for path, names in scripts.items()})
        spec = SandboxSpec(
            f"{root}/private",
            backend=bubblewrap,
            masked=[f"{root}/masked"],
            writable=[f"{root}/state"],
        )
        script = "; ".join(f"sh {root}/{path}" for path in scripts)
        outcome = shell_command.run(shell_command.Command(script, f"{root}/checkout", 60, sandbox=spec))
    assert [word for word in outcome.output.split() if word.startswith("saw-")] == ["saw-tool"], outcome.output
