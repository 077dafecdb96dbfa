"""The `forge` section, which names the code host (GitHub) for pull requests, and types that queues share with it."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, PrivateAttr, model_validator

from harnesses import url_safety
from loops.definitions import field_types, servers
from loops.trackers.registry import FORGE, TRACKERS

# Matches a git URL or an scp-style address, and captures its "owner/name".
REPOSITORY_ADDRESS = re.compile(r"(?i)(?:(?:https?|ssh|git)://[^/]+/|(?:[\w.-]+@)?[\w.-]+:/?)([^/]+/[^/?#]+)")


def project_in(typed: str) -> str:
    """Returns the project in a pasted address of a tracker's project or a repository, or else the text itself."""
    typed = typed.strip()
    for tracker in TRACKERS.values():
        if project := tracker.project_in(typed):
            return project.removesuffix(".git")
    found = REPOSITORY_ADDRESS.match(typed)
    return found[1].removesuffix(".git") if found else typed


def _api_url(url: str) -> str:
    if url and (fault := url_safety.fault(url, example=servers.PUBLIC_API)):
        raise ValueError(fault[0].lower() + fault[1:].rstrip("."))
    return url.rstrip("/")


Project = Annotated[str, AfterValidator(project_in)]
ApiUrl = Annotated[field_types.Text, AfterValidator(_api_url)]


class ApiSection(BaseModel):
    """A section whose token goes to an API: the one in its `api_url`, or else the one that the loop implies."""

    _implied: servers.ImpliedApi = PrivateAttr(default=servers.ImpliedApi())

    @property
    def implied(self) -> servers.ImpliedApi:
        return self._implied

    def imply(self, implied: servers.ImpliedApi) -> None:
        """Gives the section its API. The definition that holds the section calls this as it is built."""
        self._implied = implied

    @model_validator(mode="before")
    @classmethod
    def _keep_the_projects_server(cls, data: Any) -> Any:
        """Fills in `api_url` if `project` was pasted as an address on a GitHub Enterprise server."""
        if not isinstance(data, dict) or data.get("api_url"):
            return data
        tracker = TRACKERS.get(field_types.word(data, "queue"))
        if tracker and not tracker.is_forge:
            return data
        server = servers.server_of(str(data.get("project", "")).strip())
        if server and not server.is_alias and server.api_url != servers.PUBLIC_API:
            return data | {"api_url": server.api_url}
        return data


class Forge(ApiSection):
    """Where pull requests go, and the token that git signs in with."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    secret: field_types.SecretName
    project: Project = ""
    api_url: ApiUrl = ""


def faults(data: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yields the key path and message of each conflict among the raw `publish`, `forge` and `follow_reviews`."""
    forge = data.get("forge")
    triggers = data.get("triggers")
    mode = field_types.word(data, "publish")
    entries = [each for each in triggers if isinstance(each, dict)] if isinstance(triggers, list) else []
    queues = {field_types.word(each, "queue") for each in entries} - {""}
    hooks = {field_types.word(each, "webhook") for each in entries} - {""}
    if isinstance(forge, dict) and (project := str(forge.get("project", "")).strip()):
        if fault := FORGE.project_fault(project_in(project)):
            yield ("forge", "project"), f"forge.project: {fault}"
    elif isinstance(forge, dict) and FORGE.project_fault(project_in(str(data.get("repository", "")))):
        yield ("forge",), "forge.project: is required, since the repository's address does not give an owner/name"
    has_queue_on_forge = any(TRACKERS[name].is_forge for name in queues & TRACKERS.keys())
    if mode == "pull_request" and not (forge or has_queue_on_forge):
        yield ("publish",), f"publish: a pull request needs `forge`, with the secret that holds a {FORGE.token_title}"
    if mode == "comment" and not (queues or (forge and "github" in hooks)):
        yield ("publish",), "publish: a comment needs an item to go on: add a queue, or a GitHub webhook and `forge`"
    follows_reviews = field_types.word(data, "follow_reviews") in ("true", "yes", "on", "y", "t", "1")
    if follows_reviews and mode != "pull_request":
        yield ("follow_reviews",), "follow_reviews: needs `publish: pull_request`"
