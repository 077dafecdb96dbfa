"""The operator's credentials and sockets, which stay hidden even in a folder that a sandbox shows."""

import os
import pwd
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Each of these six lists paths relative to the home folder, separated by spaces.
KEYS = (
    ".ssh .gnupg .password-store .local/share/keyrings .pki .vault-token .config/op .config/sops .config/age "
    ".local/share/kwalletd Library/Keychains"
)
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
BROWSERS = (
    ".config/google-chrome .config/google-chrome-beta .config/google-chrome-unstable .config/google-chrome-canary "
    ".config/chromium .config/BraveSoftware .config/microsoft-edge .config/microsoft-edge-beta "
    ".config/microsoft-edge-dev .config/vivaldi .config/opera .mozilla .config/mozilla .librewolf .thunderbird "
    ".cache/google-chrome .cache/chromium .cache/BraveSoftware .cache/microsoft-edge .cache/mozilla "
    "snap/chromium snap/brave snap/firefox snap/opera snap/vivaldi snap/thunderbird "
    ".var/app/com.google.Chrome .var/app/com.google.ChromeDev .var/app/org.chromium.Chromium "
    ".var/app/io.github.ungoogled_software.ungoogled_chromium .var/app/com.brave.Browser .var/app/com.microsoft.Edge "
    ".var/app/org.mozilla.firefox .var/app/io.gitlab.librewolf-community .var/app/com.vivaldi.Vivaldi "
    ".var/app/com.opera.Opera .var/app/org.mozilla.Thunderbird "
    "Library/Safari Library/Cookies Library/Containers/com.apple.Safari Library/Caches/com.apple.Safari "
    "Library/Caches/Google Library/Caches/Chromium Library/Caches/BraveSoftware Library/Caches/Firefox"
)
# The browsers' folders in ~/Library/Application Support on macOS.
MAC_BROWSERS = (
    *("Google/Chrome", "Google/Chrome Beta", "Google/Chrome Dev", "Google/Chrome Canary", "Chromium", "BraveSoftware"),
    *("Microsoft Edge", "Microsoft Edge Beta", "Microsoft Edge Dev", "Microsoft Edge Canary", "Firefox", "Vivaldi"),
    *("com.operasoftware.Opera", "Arc"),
)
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
    names = " ".join((KEYS, CLOUDS, FORGES, AGENTS, HISTORIES, BROWSERS)).split()
    return [*names, *(f"Library/Application Support/{name}" for name in MAC_BROWSERS)]
