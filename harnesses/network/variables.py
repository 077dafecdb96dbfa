"""The variables that lead a run's programs to its proxy."""

from collections.abc import Mapping

from harnesses.network.requests import USER

# Yarn 2 and later read only their own variables.
PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY")
LOOPBACK = "localhost,127.0.0.1,::1"


def with_proxy(env: Mapping[str, str], port: int, token: str = "") -> dict[str, str]:
    """Returns `env` with the run's proxy in place of any other, whose address may hold the operator's password."""
    url = f"http://{USER}:{token}@127.0.0.1:{port}" if token else f"http://127.0.0.1:{port}"
    own = dict.fromkeys(PROXY_VARIABLES, url) | {"NO_PROXY": LOOPBACK, "no_proxy": LOOPBACK, "NODE_USE_ENV_PROXY": "1"}
    # Java reads no variable for its proxy. JAVA_TOOL_OPTIONS would add a line to the output of every Java program.
    settings = {"Host": "127.0.0.1", "Port": port} | ({"User": USER, "Password": token} if token else {})
    options = [f"-D{scheme}.proxy{name}={value}" for scheme in ("http", "https") for name, value in settings.items()]
    options.append("-Daether.connector.http.useSystemProperties=true")
    own |= {name: " ".join([env.get(name, ""), *options]).strip() for name in ("MAVEN_OPTS", "GRADLE_OPTS")}
    return {name: value for name, value in env.items() if name.lower() != "all_proxy"} | own
