"""Says how to get a working sandbox on this system, with one command where there is one."""

import os
import platform
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harnesses.sandbox.interface import Probe

SRT_RELEASE = "@anthropic-ai/sandbox-runtime@0.0.78"
# By the ID or ID_LIKE in /etc/os-release.
INSTALL_COMMANDS = {
    "debian": "apt install bubblewrap",
    "fedora": "dnf install bubblewrap",
    "rhel": "dnf install bubblewrap",
    "arch": "pacman -S bubblewrap",
    "suse": "zypper install bubblewrap",
    "alpine": "apk add bubblewrap",
}
APPARMOR_SETTING = "kernel.apparmor_restrict_unprivileged_userns"
# The kernel settings that can forbid user namespaces, each with the value that does so and a value that allows them.
SETTINGS = {
    APPARMOR_SETTING: ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
}
APPARMOR_PROFILE = "abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }"
CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io")
CONTAINER_OPTIONS = " ".join(f"--security-opt {name}=unconfined" for name in ("seccomp", "apparmor", "systempaths"))


@dataclass(frozen=True)
class System:
    """The facts about a host that decide the remedy."""

    name: str
    # "macos", or the ids of the Linux distribution and of those that it derives from.
    families: tuple[str, ...] = ()
    is_container: bool = False
    is_root: bool = False
    # The key in SETTINGS that forbids user namespaces here, if one does.
    forbidding_setting: str = ""

    @classmethod
    def of_this_host(cls) -> Self:
        if sys.platform == "darwin":
            return cls(f"macOS {platform.mac_ver()[0]}", ("macos",))
        release: dict[str, str] = {}
        with suppress(OSError):
            release = platform.freedesktop_os_release()
        return cls(
            release.get("PRETTY_NAME", platform.system()),
            tuple(f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()),
            is_container=any(map(os.path.exists, CONTAINER_MARKS)),
            is_root=os.getuid() == 0,
            forbidding_setting=next((name for name, (bad, _) in SETTINGS.items() if _setting(name) == bad), ""),
        )


def remedy_for(probe: Probe, system: System) -> str:
    """Returns whole sentences on how to mend the failed probe of the system's own back end."""
    if "macos" in system.families:
        install = f"`npm install -g {SRT_RELEASE}`, which needs Node 20.11 or newer"
        if probe.installed:
            return f"Start Looptower outside any other sandbox, with the tested release of srt: {install}."
        return f"Install it with {install}."
    sudo = "" if system.is_root else "sudo "
    if not probe.installed:
        command = next((INSTALL_COMMANDS[each] for each in system.families if each in INSTALL_COMMANDS), "")
        if not command:
            return "Install the package `bubblewrap` with your system's package manager."
        return f"Add `{command}` to the container's image." if system.is_container else f"Run `{sudo}{command}`."
    setting = system.forbidding_setting
    if system.is_container:
        options = (
            f"Start the container with `{CONTAINER_OPTIONS}`. In Compose, list these under `security_opt`, "
            "as Looptower's own file does for its workers."
        )
        return f"{options} On the container's host, also run {_allowing(setting, 'sudo ')}." if setting else options
    if setting == APPARMOR_SETTING:
        file = "/etc/apparmor.d/bwrap"
        command = f"echo '{APPARMOR_PROFILE}' | {sudo}tee {file} && {sudo}apparmor_parser -r {file}"
        return f"AppArmor denies it user namespaces. To allow them for this one program, run `{command}`."
    if setting:
        return f"The kernel forbids user namespaces. Run {_allowing(setting, sudo)}."
    return (
        "It needs user namespaces. Start Looptower outside any other sandbox, "
        "and without systemd's `RestrictNamespaces`, `ProtectKernelTunables` or `SystemCallFilter`."
    )


def _allowing(setting: str, sudo: str) -> str:
    file = "/etc/sysctl.d/60-looptower.conf"
    return f"`echo {setting}={SETTINGS[setting][1]} | {sudo}tee -a {file} && {sudo}sysctl -p {file}`"


def _setting(name: str) -> str:
    try:
        return Path("/proc/sys", *name.split(".")).read_text().strip()
    except OSError:
        return ""
