"""Real projects' sources, downloaded from PyPI when a test needs them."""

import subprocess
import sys

from tests.support import needs

SHA256 = {
    ("marshmallow", "3.23.1"): "3a8dfda6edd8dcdbf216c0ede1d1e78d230a6dc9c5a088f58c4083b974a0d468",
    ("pluggy", "1.5.0"): "2cffa88e94fdc978c4c574f15f9e59b7f4201d439195c3715ca9e2486f1d0cf1",
    ("sqlparse", "0.5.0"): "714d0a4932c059d16189f58ef5411ec2287a4360f17cdd0edd2d09d4c5087c93",
    ("sqlparse", "0.5.1"): "bb6b4df465655ef332548e24f08e205afc81b9ab86cb1c45657a7ff173a3a00e",
    ("sqlparse", "0.5.2"): "9e37b35e16d1cc652a2545f0997c1deb23ea28fa1f3eefe609eee3063c3b105f",
    ("sqlparse", "0.5.3"): "09f67787f56a0b16ecdbde1bfc7f5d9c3371ca683cfeaa8e6ff60b4807ec9272",
}


def download(name, version, folder):
    """Unpacks that release's sdist in the folder, and returns the project's root."""
    needs.downloads()
    pin = folder / "pin.txt"
    pin.write_text(f"{name}=={version} --hash=sha256:{SHA256[name, version]}\n")
    options = ["--quiet", "--no-deps", "--no-binary", name, "--dest", folder, "-r", pin]
    subprocess.run([sys.executable, "-m", "pip", "download", *options], check=True)
    subprocess.run(["tar", "--no-same-owner", "-xzf", f"{name}-{version}.tar.gz"], cwd=folder, check=True)
    return folder / f"{name}-{version}"
