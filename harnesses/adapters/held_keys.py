"""Takes a model's API key out of a job, for the run's proxy to hold."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from urllib.parse import urlsplit

from harnesses.adapters import providers
from harnesses.process.process_tree import CouldNotStart
from harnesses.protocol.containment import HeldKey
from harnesses.protocol.job import Job

# A shorter key, such as the `ollama` that a local server takes, is not looked for in other variables.
SHORTEST_SECRET = 16
# Programs tell the kind of a key by its start.
KIND_OF_KEY = re.compile(r"sk-ant-(api|oat)\d\d-|sk-|")


def hold(job: Job, variable: str, url: str, paths: str) -> Job:
    """Returns the job with a placeholder wherever it had the key in `variable`, and the key in its `Network`."""
    key = job.env[variable].strip()
    placeholder = f"{KIND_OF_KEY.match(key)[0]}looptower-{os.urandom(20).hex()}"  # type: ignore[index]
    job = _replaced(replace(job, env=job.env | {variable: placeholder}), key, placeholder)
    network = replace(job.sandbox.network, held_key=HeldKey(key, placeholder, url.strip(), paths))
    return replace(job, sandbox=replace(job.sandbox, network=network))


def without_unused(job: Job, variables: Collection[str]) -> Job:
    """Returns the job without the keys in these variables, unless the held key's placeholder is there."""
    held = job.sandbox.network.held_key
    unused = [name for name in variables if name in job.env and not (held and job.env[name] == held.placeholder)]
    return replace(job, env={name: value for name, value in job.env.items() if name not in unused})


def check(job: Job) -> None:
    """Raises CouldNotStart if the proxy could not send the job's held key."""
    if not (held := job.sandbox.network.held_key):
        return
    if not providers.host_of(held.url) or "@" in urlsplit(held.url).netloc:
        raise CouldNotStart("The model's base URL must be an http:// or https:// address with no login in it.")
    if not re.fullmatch("[ -~]+", held.key):
        raise CouldNotStart("The model's API key has a line break or another character that no key has.")


def _replaced(job: Job, key: str, placeholder: str) -> Job:
    """Replaces the key in all that enters the agent's sandbox, which its MCP servers and services share."""
    if len(key) < SHORTEST_SECRET:
        return job

    def words(command: list[str]) -> list[str]:
        return [word.replace(key, placeholder) for word in command]

    def variables(env: Mapping[str, str]) -> dict[str, str]:
        return {name: value.replace(key, placeholder) for name, value in env.items()}

    servers = [replace(each, command=words(each.command), env=variables(each.env)) for each in job.context.mcp_servers]
    services = job.sandbox.services
    return replace(
        job,
        command=words(job.command),
        env=variables(job.env),
        context=replace(job.context, mcp_servers=servers),
        sandbox=replace(job.sandbox, services=services and replace(services, env=variables(services.env))),
    )
