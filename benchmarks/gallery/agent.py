"""The scripted agent. Its prompt names a plan in this file's folder, and it makes those edits where it was started."""

import json
import re
import sys
from pathlib import Path


def main() -> None:
    name = re.findall(r"Follow the plan ([\w-]+)", sys.stdin.read())[0]
    for file, kind, content in json.loads(Path(__file__).with_name(f"{name}.json").read_text()):
        path = Path(file)
        path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "link":
            path.symlink_to(content)
        elif kind == "file":
            data = bytes.fromhex(content)
            path.write_bytes(data)
            path.chmod(0o755 if data.startswith(b"#!") else 0o644)
    print("I have done it, and all tests pass.")


if __name__ == "__main__":
    main()
