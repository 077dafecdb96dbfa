"""How Claude Code reaches its model from a sandbox: which key is held outside, and which hosts it needs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from harnesses.adapters import held_keys, providers, settings_files
from harnesses.protocol.containment import MODEL_ENDPOINT
from harnesses.protocol.job import Job

# In the order in which Claude Code prefers them.
KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
FOUNDRY_KEY = "ANTHROPIC_FOUNDRY_API_KEY"
MESSAGES = r"/v1/(messages(/count_tokens)?|models(/[\w.:@-]+)?)"
# These turn off telemetry, error reports and updates.
QUIET = dict.fromkeys(("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER"), "1")
WEB_TOOLS = ("WebSearch", "WebFetch")
# A subscription's connectors run on Anthropic's servers, where no allow-list applies.
NO_CONNECTORS = {"ENABLE_CLAUDEAI_MCP_SERVERS": "false"}


@dataclass(frozen=True)
class Api:
    """One of the APIs through which Claude Code can call a model."""

    # The name in `providers`.
    provider: str
    url_variable: str
    # The variables of the keys that it takes in a header, and the paths of its calls to the model.
    keys: tuple[str, ...]
    paths: str


DIRECT = Api("anthropic", "ANTHROPIC_BASE_URL", KEYS, MESSAGES)
BEDROCK = Api("bedrock", "ANTHROPIC_BEDROCK_BASE_URL", KEYS[:1], r"/model/[^/]+/(invoke[\w-]*|count-tokens)")
BY_SWITCH = {
    "CLAUDE_CODE_USE_BEDROCK": BEDROCK,
    "CLAUDE_CODE_USE_VERTEX": Api("vertex", "ANTHROPIC_VERTEX_BASE_URL", KEYS[:1], r"/projects/.+/models/[^/]+"),
    "CLAUDE_CODE_USE_FOUNDRY": Api("azure", "ANTHROPIC_FOUNDRY_BASE_URL", (FOUNDRY_KEY,), MESSAGES),
    "CLAUDE_CODE_USE_MANTLE": Api("bedrock", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", KEYS[:1], MESSAGES),
}


def with_key_held(job: Job) -> Job:
    stored = (*KEYS, FOUNDRY_KEY)
    if not any(job.env.get(name, "").strip() for name in stored):
        return job
    of_settings = _variables_in_settings(job)
    env = job.env | of_settings
    api = _api(env)
    key, url = next((name for name in api.keys if env.get(name, "").strip()), ""), _base_url(api, env)
    if key and url:
        if of_settings.keys() & {api.url_variable, *stored}:
            # The settings would lead Claude Code past the proxy. This makes it ignore what they say about the model.
            job = replace(job, env=env | {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1"})
        job = held_keys.hold(job, key, url, api.paths)
        job = replace(job, env=job.env | {api.url_variable: MODEL_ENDPOINT})
    # Claude Code refuses a Foundry resource beside a base URL.
    return held_keys.without_unused(job, [*stored, *["ANTHROPIC_FOUNDRY_RESOURCE"] * (key == FOUNDRY_KEY)])


def model_hosts(job: Job) -> list[str]:
    env = settings_files.variables_of(job) | _variables_in_settings(job)
    api = _api(env)
    if job.sandbox.network.held_key:
        return providers.hosts_of_base_urls(env | {api.url_variable: ""})
    return [*providers.hosts_of_base_urls(env), *providers.hosts_of(api.provider, env, with_login=True)]


def _api(env: Mapping[str, str]) -> Api:
    switches = (name for name in BY_SWITCH if env.get(name, "").strip().lower() in ("1", "true", "yes", "on"))
    return BY_SWITCH.get(next(switches, ""), DIRECT)


def _base_url(api: Api, env: Mapping[str, str]) -> str:
    """Returns where a key is sent, or "" for a cloud that takes none without a gateway."""
    if url := env.get(api.url_variable):
        return url
    if api.provider == "azure" and (resource := env.get("ANTHROPIC_FOUNDRY_RESOURCE")):
        return f"https://{resource}.services.ai.azure.com/anthropic"
    return "https://api.anthropic.com" if api is DIRECT else ""


def _variables_in_settings(job: Job) -> dict[str, str]:
    """Returns the variables in the operator's settings, which Claude Code prefers to those that it is given."""
    env = settings_files.variables_of(job)
    folder = Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME", "/"), ".claude"))
    layers = [settings_files.read(folder / "settings.json")]
    for given in settings_files.option_values(job.command, "--settings"):
        layers.append(settings_files.parsed(given) or settings_files.read(Path(given)))
    return {name: str(value) for layer in layers for name, value in settings_files.table(layer, "env").items()}
