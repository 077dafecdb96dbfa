"""The hosts of well-known model providers, and the hosts that an agent's variables name or imply."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from harnesses.adapters import clouds
from harnesses.protocol.containment import MODEL_ENDPOINT
from harnesses.text.hosts import LOCALHOST, Host

URL_VARIABLE = re.compile(r"(\w+_)?(BASE_URL|API_BASE|API_URL|ENDPOINT)|AWS_ENDPOINT_URL\w*")
OLLAMA_PORT = 11434


@dataclass(frozen=True)
class Provider:
    """Each field is a list that is separated by spaces."""

    # What agents call it in their settings, and before the slash in a model's name.
    names: str
    hosts: str
    # The variables for its API key.
    keys: str = ""
    # The further hosts that a subscription needs, for the model and to renew its login.
    login_hosts: str = ""

    def is_implied_by(self, env: Mapping[str, str]) -> bool:
        """Whether `env` has its key, and no base URL that leads the key elsewhere."""
        stems = [key.removesuffix("_API_KEY") for key in self.keys.split() if env.get(key)]
        urls = [name for name, value in env.items() if value and URL_VARIABLE.fullmatch(name)]
        return any(not any(f"{stem}_" in name for name in urls) for stem in stems)


PROVIDERS = (
    Provider(
        "anthropic", "api.anthropic.com", "ANTHROPIC_API_KEY", "platform.claude.com console.anthropic.com claude.ai"
    ),
    Provider("openai openai-codex", "api.openai.com", "OPENAI_API_KEY", "chatgpt.com auth.openai.com"),
    Provider(
        "google gemini",
        "generativelanguage.googleapis.com",
        "GEMINI_API_KEY GOOGLE_API_KEY GOOGLE_GENERATIVE_AI_API_KEY",
        "cloudcode-pa.googleapis.com oauth2.googleapis.com",
    ),
    Provider("alibaba", "dashscope-intl.aliyuncs.com dashscope.aliyuncs.com", "DASHSCOPE_API_KEY"),
    Provider("alibaba-cn", "dashscope.aliyuncs.com"),
    Provider("qwen-oauth", "portal.qwen.ai dashscope.aliyuncs.com", login_hosts="chat.qwen.ai"),
    Provider("cerebras", "api.cerebras.ai", "CEREBRAS_API_KEY"),
    Provider("cohere", "api.cohere.com", "COHERE_API_KEY"),
    Provider("deepinfra", "api.deepinfra.com", "DEEPINFRA_API_KEY"),
    Provider("deepseek", "api.deepseek.com", "DEEPSEEK_API_KEY"),
    Provider("fireworks-ai", "api.fireworks.ai", "FIREWORKS_API_KEY"),
    Provider("github-copilot copilot", "api.githubcopilot.com"),
    Provider("groq", "api.groq.com", "GROQ_API_KEY"),
    Provider("huggingface", "router.huggingface.co", "HF_TOKEN"),
    Provider("kimi-coding kimi-code-plan-global kimi-code-plan-cn", "api.kimi.com api.kimi.ai", "KIMI_API_KEY"),
    Provider("minimax minimax-coding-plan", "api.minimax.io", "MINIMAX_API_KEY"),
    Provider("mistral", "api.mistral.ai", "MISTRAL_API_KEY"),
    Provider("moonshotai", "api.moonshot.ai", "MOONSHOT_API_KEY"),
    Provider("nous", "inference-api.nousresearch.com", "NOUS_API_KEY", "portal.nousresearch.com"),
    Provider("nvidia", "integrate.api.nvidia.com", "NVIDIA_API_KEY"),
    Provider("ollama-cloud", "ollama.com", "OLLAMA_API_KEY"),
    Provider("opencode opencode-go opencode-zen", "opencode.ai", "OPENCODE_API_KEY"),
    Provider("openrouter", "openrouter.ai", "OPENROUTER_API_KEY"),
    Provider("perplexity", "api.perplexity.ai", "PERPLEXITY_API_KEY"),
    Provider("togetherai", "api.together.xyz", "TOGETHER_API_KEY"),
    Provider("vercel", "ai-gateway.vercel.sh", "AI_GATEWAY_API_KEY"),
    Provider("xai", "api.x.ai", "XAI_API_KEY"),
    Provider("zai zai-coding-plan", "api.z.ai", "ZHIPU_API_KEY ZAI_API_KEY"),
    Provider("ollama", f"localhost:{OLLAMA_PORT}"),
    Provider("lmstudio", "localhost:1234"),
)
CLOUDS = {
    **dict.fromkeys(("amazon-bedrock", "bedrock"), clouds.bedrock),
    **dict.fromkeys(("google-vertex", "google-vertex-anthropic", "vertex"), clouds.vertex),
    "azure": clouds.azure,
}
# A cloud's variable that is set only for its models.
CLOUD_VARIABLES = {
    "AWS_BEARER_TOKEN_BEDROCK": "bedrock",
    "GOOGLE_GENAI_USE_VERTEXAI": "vertex",
    "GOOGLE_VERTEX_PROJECT": "vertex",
    "AZURE_RESOURCE_NAME": "azure",
}


def hosts_of(name: str, env: Mapping[str, str], *, with_login: bool = False) -> list[str]:
    """Returns the hosts of the provider with this name, or none if it is unknown."""
    if name in CLOUDS:
        return CLOUDS[name](env)
    found = (each for each in PROVIDERS if name in each.names.split())
    return [host for each in found for host in f"{each.hosts} {each.login_hosts * with_login}".split()]


def hosts_of_keys(env: Mapping[str, str]) -> list[str]:
    """Returns the hosts of the providers whose keys are in `env`."""
    hosts = [host for each in PROVIDERS if each.is_implied_by(env) for host in each.hosts.split()]
    return hosts + [host for name, cloud in CLOUD_VARIABLES.items() if env.get(name) for host in CLOUDS[cloud](env)]


def hosts_of_base_urls(env: Mapping[str, str]) -> list[str]:
    urls = [value for name, value in env.items() if URL_VARIABLE.fullmatch(name)]
    if ollama := env.get("OLLAMA_HOST", "").strip():
        # Ollama also takes a host alone, or a port alone.
        name, port = re.fullmatch(r"(.*?)(?::(\d+))?", ollama, re.DOTALL).groups()  # type: ignore[union-attr]
        urls.append(ollama if "://" in ollama else f"http://{name or LOCALHOST}:{port or OLLAMA_PORT}")
    return hosts_of_urls(urls)


def hosts_of_urls(urls: Iterable[object]) -> list[str]:
    """Returns a pattern for the host of each HTTP URL. Anything else is skipped."""
    hosts = (host_of(url) for url in urls if isinstance(url, str) and not url.startswith(MODEL_ENDPOINT))
    return [host.authority for host in hosts if host]


def host_of(url: str) -> Host | None:
    try:
        parts = urlsplit(url.strip())
        host = Host.parse(parts.netloc.rpartition("@")[2], {"http": 80, "https": 443}[parts.scheme])
    except (ValueError, KeyError):
        return None
    return Host(LOCALHOST, host.port) if host.name == "0.0.0.0" else host
