import pytest

from harnesses.sandbox.interface import Probe
from harnesses.sandbox.remedies import APPARMOR_SETTING, System, remedy_for

ABSENT = Probe(installed=False, problem="it is not installed")
BROKEN = Probe(problem="it cannot start")
UBUNTU = {"families": ("ubuntu", "debian")}
RESTRICTED = UBUNTU | {"forbidding_setting": APPARMOR_SETTING}


@pytest.mark.parametrize(
    ("probe", "facts", "command"),
    [
        (ABSENT, UBUNTU, "`sudo apt install bubblewrap`"),
        (ABSENT, UBUNTU | {"is_root": True}, "`apt install bubblewrap`"),
        (ABSENT, UBUNTU | {"is_container": True}, "`apt install bubblewrap` to the container's image"),
        (ABSENT, {"families": ("rocky", "rhel", "fedora")}, "`sudo dnf install bubblewrap`"),
        (ABSENT, {"families": ("manjaro", "arch")}, "`sudo pacman -S bubblewrap`"),
        (ABSENT, {"families": ("nixos",)}, "your system's package manager"),
        (ABSENT, {"families": ("macos",)}, "`npm install -g @anthropic-ai/sandbox-runtime@"),
        (BROKEN, RESTRICTED, "| sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap`"),
        (BROKEN, {"is_container": True}, "--security-opt systempaths=unconfined"),
        (BROKEN, RESTRICTED | {"is_container": True}, f"`echo {APPARMOR_SETTING}=0 | sudo tee"),
        (BROKEN, {"forbidding_setting": "user.max_user_namespaces"}, "user.max_user_namespaces=15000"),
        (BROKEN, UBUNTU, "It needs user namespaces"),
    ],
)
def test_each_system_gets_its_own_command(probe, facts, command):
    assert command in remedy_for(probe, System("A system", **facts))
