"""The operator's credentials and sockets, which stay hidden even in a folder that a sandbox shows."""

import os
import pwd
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Each of these five lists paths relative to the home folder, separated by spaces.
KEYS = ".ssh .gnupg .password-store .local/share/keyrings .pki .vault-token .config/op .config/sops .config/age"
CLOUDS = (
    ".aws .azure .config/gcloud .gsutil .boto .oci .config/doctl .fly .config/hcloud .config/rclone .s3cfg "
    ".terraform.d/credentials.tfrc.json .terraformrc .pulumi/credentials.json .kube .minikube .config/helm "
    ".docker .config/containers .colima .lima .pgpass .my.cnf"
)
FORGES = (
    ".gitconfig .git-credentials .config/git .git-credential-cache .cache/git/credential .netrc .config/gh .config/hub "
    ".config/glab-cli .config/tea .pypirc .gem/credentials"
)
AGENTS = (
    ".claude .claude.json .claude.json.backup .config/anthropic .codex .gemini .qwen .copilot .config/github-copilot "
    ".cursor .config/cursor .local/share/opencode .config/opencode .config/goose .local/share/amp .aider.conf.yml "
    ".hermes .config/mini-swe-agent"
)
HISTORIES = ".bash_history .zsh_history .local/share/fish .psql_history .Xauthority"
# Variables of Looptower's own environment that move one of these paths.
LOCATION_VARIABLES = (
    "GNUPGHOME KUBECONFIG DOCKER_CONFIG AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AWS_WEB_IDENTITY_TOKEN_FILE "
    "AZURE_CONFIG_DIR CLOUDSDK_CONFIG GOOGLE_APPLICATION_CREDENTIALS GH_CONFIG_DIR GLAB_CONFIG_DIR NETRC PGPASSFILE "
    "CLAUDE_CONFIG_DIR CODEX_HOME SSH_AUTH_SOCK XAUTHORITY XDG_RUNTIME_DIR"
)
XDG_VARIABLES = {".config/": "XDG_CONFIG_HOME", ".local/share/": "XDG_DATA_HOME"}


def homes() -> set[Path]:
    """Returns the user's home folders, by $HOME and by the password database."""
    found = [os.environ.get("HOME", "")]
    with suppress(KeyError):
        found.append(pwd.getpwuid(os.getuid()).pw_dir)
    return {Path(home) for home in found if home.startswith("/")}


def in_home(home: Path) -> list[str]:
    """Returns the paths to mask in one home folder."""
    return [f"{home}/{name}" for name in _names()]


def elsewhere() -> list[str]:
    """Returns the paths to mask that this process's variables point to. A runner does not inherit those variables."""
    paths = [path for name in LOCATION_VARIABLES.split() for path in os.environ.get(name, "").split(":")]
    for prefix, variable in XDG_VARIABLES.items():
        if base := os.environ.get(variable):
            paths += [f"{base}/{name.removeprefix(prefix)}" for name in _names() if name.startswith(prefix)]
    kept = {Path("/tmp"), Path("/run"), Path(os.devnull), *homes()}
    return [path for path in paths if path.startswith("/") and Path(path) not in kept]


def sockets() -> Iterator[Path]:
    """Every Unix socket that is in use. A read-only mount does not keep a program from connecting to one."""
    with suppress(OSError):
        for line in set(Path("/proc/net/unix").read_bytes().splitlines()):
            _, found, name = line.partition(b" /")
            path = Path("/", os.fsdecode(name))
            if found and path.parts[1:2] != ("dev",) and os.access(path, os.F_OK) and path.is_socket():
                yield path


def _names() -> list[str]:
    return " ".join((KEYS, CLOUDS, FORGES, AGENTS, HISTORIES)).split()
