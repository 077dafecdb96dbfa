"""What the keys of LOOP.md mean, and its JSON Schema. The manual's tables are made from the same schema."""

from collections.abc import Iterator
from typing import Any

from loops.definitions.durations import format_duration
from loops.definitions.schema import Definition

Schema = dict[str, Any]

MEANINGS = {
    "name": "The loop's name",
    "repository": "A git URL, an address such as `git@host:path`, or a local path",
    "base": "The branch, tag or commit that goals start from, if not the default branch",
    "harness": "The name of a configured harness",
    "fallback": "A harness that takes over when the first is stuck or unavailable",
    "goal": "The standing goal, used when a dispatch gives none",
    "setup": "A shell command that runs in each new checkout",
    "setup_timeout": "How long `setup` may take",
    "reuse_setup": "An earlier `setup` may serve to find a failure sooner. Other verdicts need a fresh one",
    "services": "A shell command that starts what a run needs, before each agent or check run",
    "env": "Variables for setup, services and checks. The agent does not get them",
    "secrets": "Like `env`, but filled from stored secrets: `NPM_TOKEN: npm-token`",
    "checks": "Commands and reviewers that judge an artifact. At least one",
    "protect": "Gitignore patterns that add to or lift the default protected paths",
    "allow_protected_changes": "A result that needs protected changes goes straight to approval, flagged",
    "only_if_failing": "Start no agent if the commands already pass at the base",
    "allow_no_change": "Passing checks complete the goal even if nothing changed",
    "output": "Whether the result is a commit or a document",
    "procedure": "`openspec` leads the agent through an OpenSpec change",
    "guides": "Files at the base that go into the prompt",
    "skills": "Folders at the base, each with a `SKILL.md`",
    "mcp_servers": "MCP servers for the agent, by name",
    "memory": "Notes pass from goal to goal",
    "spawn": "The loops for which the agent may propose helper goals",
    "context": "`resume` continues the agent's conversation from one iteration to the next",
    "sandbox": "`auto` uses the sandbox where it works",
    "concurrency": "How many of this loop's goals run at once",
    "limits": "What one goal may use",
    "limits.iterations": "The goal's iterations. The default is 20 with `procedure: openspec`",
    "limits.time": "The goal's working time. Waiting does not count",
    "limits.iteration_time": "One run of the agent",
    "limits.silence": "How long the agent may give no output",
    "limits.tokens": "The goal's tokens, cached ones included. Write `500000`, `500,000` or `500k`",
    "limits.cost": "The goal's money, in US dollars, with no comma",
    "limits.repeats": "How often the same failure may occur before the goal stops",
    "limits.repeated_calls": "How often a run may repeat itself before the supervisor ends it",
    "budget": "What the loop may use in a day and in a month",
    "preflight": "The repository's own read-only gates",
    "rails": "Rules that Looptower enforces on calls, changes and publishing",
    "triggers": "Schedules, webhooks and queues that start goals",
    "publish": "Where the approved result goes. For a report the default is `notice`",
    "branch": "A template for the name of the goal's own branch",
    "forge": "The GitHub token and project for git, pull requests and CI logs",
    "follow_reviews": "Changes that are requested on its pull request revise the goal",
    "notify": "Stored secrets that hold the Apprise URLs for notices",
}
# A value is text until its key gives it a type, so `run: true` is as good as `run: "true"`.
ANY_SCALAR = ["string", "number", "boolean"]


def json_schema() -> Schema:
    """Returns the JSON Schema of LOOP.md's front matter, for editors.

    It covers only the usual spelling of each key and value. `looptower apply` checks the rules between keys.
    """
    schema = Definition.model_json_schema()
    del schema["properties"]["prompt"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | _simplified(schema, schema.pop("$defs"), "")


def keys(schema: Schema, within: str = "") -> Iterator[tuple[str, Schema, bool]]:
    """Yields each key's dotted name, its schema and whether it is required, followed by the keys below it."""
    below = schema.get("items") or schema.get("additionalProperties")
    if isinstance(below, dict) and "properties" not in schema:
        yield from keys(below, within)
    for name, each in schema.get("properties", {}).items():
        yield within + name, each, name in schema.get("required", ())
        yield from keys(each, f"{within}{name}.")


def _simplified(schema: Schema, named: Schema, path: str) -> Schema:
    """Simplifies a schema from pydantic: it inlines references, drops nulls and writes defaults as a person would."""
    if "$ref" in schema:
        return _simplified(named[schema["$ref"].rpartition("/")[2]], named, path)
    choices = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    if len(choices) == 1:
        return _simplified(choices[0], named, path)
    plain = {key: value for key, value in schema.items() if key not in ("title", "description", "default")}
    if choices:
        plain["anyOf"] = [_simplified(each, named, "") for each in choices]
    if "enum" in plain:
        plain["enum"] = [*filter(None, plain["enum"])]
    elif plain.get("type") == "string" and "format" not in plain:
        plain["type"] = ANY_SCALAR
    for key in ("items", "additionalProperties"):
        if isinstance(plain.get(key), dict):
            plain[key] = _simplified(plain[key], named, path)
    if "properties" in plain:
        plain["properties"] = {
            name: _schema_of_key(each, named, path + name) for name, each in plain["properties"].items()
        }
    return plain


def _schema_of_key(schema: Schema, named: Schema, path: str) -> Schema:
    """Returns one key's simplified schema, with its default and its meaning. A top-level key must be in MEANINGS."""
    plain = _simplified(schema, named, f"{path}.")
    default = schema.get("default")
    if isinstance(default, str | int | float) and default != "":
        plain["default"] = format_duration(default) if isinstance(default, float) else default
    if path in MEANINGS or "." not in path:
        return plain | {"description": MEANINGS[path]}
    return plain
