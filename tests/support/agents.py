"""A harness of each kind that follows a script: real programs against a scripted model, and scripted agents."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path

from harnesses.models import Harness
from loops.installation import secrets
from tests.support import needs, uhp_server
from tests.support.scripted_model import ScriptedModel

KEY = "dummy-key-for-the-scripted-model"
CODEX_CONFIG = """
model = "gpt-5"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, apps = false }

[model_providers.scripted]
name = "scripted"
base_url = "URL/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
"""


def _local(model):
    return {"HOME": str(model.home), "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}


def claude(model):
    return {"kind": "claude-code", "command": [needs.program("claude")], "env": model.env}


def codex(model):
    (model.home / ".codex").mkdir(exist_ok=True)
    (model.home / ".codex/config.toml").write_text(CODEX_CONFIG.replace("URL", model.url))
    return {"kind": "codex", "command": [needs.program("codex")], "env": _local(model) | {"OPENAI_API_KEY": KEY}}


def opencode(model):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1", "apiKey": KEY},
        "models": {"gpt-5": {"cost": {"input": 1000, "output": 1000, "cache_read": 1000}}},
    }
    config = {"provider": {"scripted": provider}, "model": "scripted/gpt-5", "enabled_providers": ["scripted"]}
    off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE")
    env = {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "OPENCODE_PURE": "1"}
    env |= {f"OPENCODE_DISABLE_{name}": "1" for name in off}
    return {"kind": "acp", "command": [needs.program("opencode")], "env": _local(model) | env}


REAL = {"claude": claude, "codex": codex, "opencode": opencode}


class Agents(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def add(self, which, *script, name="agent", options=(), **keys):
        """Saves the harness, and returns its model or its server."""
        behind = None
        if which in REAL:
            behind = self.enter_context(ScriptedModel(script))
            fields = REAL[which](behind)
        elif which == "uhp":
            behind = self.enter_context(uhp_server.UhpServer(script, **keys))
            secrets.store("uhp-token", uhp_server.TOKEN)
            fields = {"kind": "uhp", "url": behind.url, "secret": "uhp-token", "harness_id": uhp_server.HARNESS}
        else:
            file = self.folder / f"script-of-{name}" / "steps.json"
            file.parent.mkdir(exist_ok=True)
            file.write_text(json.dumps([vars(step) for step in script]))
            command = [sys.executable, "-S", str(Path(__file__).with_name("scripted_agents.py")), which, str(file)]
            fields = {"kind": which, "command": [*command, *options], "writable": [str(file.parent)]}
        Harness.objects.update_or_create(name=name, defaults=fields)[0].full_clean()
        return behind
