"""Converts the WORKFLOW.md of Symphony, OpenAI's agent orchestrator, to a LOOP.md, and notes what it left out."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from loops.definitions import field_types, forges, parser, servers, templates
from loops.definitions.durations import format_duration
from loops.definitions.errors import MAX_MISTAKES, DefinitionError, Diagnostic, quoted
from loops.definitions.schema import Limits
from loops.definitions.symphony import hooks, workflow_file
from loops.definitions.symphony.workflow_file import REMOVED, Workflow
from loops.trackers.registry import FORGE, TRACKERS

# For each tracker: Symphony's keys for the project, the token and the API's address, and its default terminal states.
PROVIDERS = {
    "linear": ("project_slug", "api_key", "endpoint", ("Closed", "Cancelled", "Canceled", "Duplicate", "Done")),
    "github": ("repo", "token", "api_url", ()),
}
# Notes about Symphony's settings for a tracker that are not in the file.
OUTSIDE_SETTINGS = {"linear": "If you set LINEAR_ASSIGNEE, this loop takes MORE issues: add `labels`"}
ISSUE_FIELDS = (
    *("id", "identifier", "title", "description", "priority", "state", "branch_name", "url", "labels", "blocked_by"),
    *("created_at", "updated_at", "assignee_id", "native_ref", "dispatchable"),
)
BLOCKER_FIELDS = ("id", "identifier", "state")
# Placeholders that the operator must replace or delete. The two commands always fail.
NO_REPOSITORY, NO_PROJECT = "/REPLACE/repository", "REPLACE/project"
NO_CHECK = "echo 'Replace this check in LOOP.md with the command that runs your tests.' >&2; exit 127"
UNFINISHED = "echo 'Finish what import-symphony listed, then delete this gate from LOOP.md.' >&2; exit 1"
COMMENTS = {
    "checks": "Replace this with the command that runs your tests. It cannot pass as it is.",
    "preflight": "Keeps any agent from starting. Delete it once the file is finished.",
    "limits": "For each issue. When one is used up, Looptower asks you.",
    "triggers": "To move an issue, add `on_start` and `on_publish`, each with a Linear state or a GitHub label.",
}
BELONGS_TO_HARNESS = (
    "belongs to the harness: give the `codex` harness its `command` (a list, read by no shell) and `model`"
)
# Why a key, or all below it, has no effect, and what to do instead.
LEFT_OUT = {
    "tracker.terminal_states": "an issue that leaves `states` stops its goal and keeps the work; no list is needed",
    "workspace": "Looptower keeps each goal's checkout under LOOPTOWER_HOME",
    "hooks.timeout_ms": "no hook became `setup`. If you add one, set `setup_timeout`",
    "hooks.before_run": "no hook runs only before the agent in its checkout. Put preparation in `setup`, servers in "
    "`services` and a condition in a rail with `at: start`. Looptower fetches and merges the base itself",
    "hooks.after_run": "nothing runs in the agent's checkout after it. Put tests in `checks`, and a report in a rail "
    "with `at: before_done`, which gets a clean checkout and blocks if it fails. Looptower commits and pushes itself",
    "hooks.before_remove": "Looptower removes checkouts itself. To clean up elsewhere, add a rail with `at: teardown`, "
    "which runs in a clean checkout when the goal ends, without `setup` or a remote",
    "agent.max_concurrent_agents_by_state": "`concurrency` is for the whole loop. Make a loop for each state",
    "agent.max_retry_backoff_ms": "retries follow LOOPTOWER_RETRY_WAIT, and end at the goal's limits",
    **dict.fromkeys(("codex.command", "codex.model"), BELONGS_TO_HARNESS),
    "codex.approval_policy": "Looptower answers Codex's approvals. To refuse commands, add a rail with `deny_commands`",
    **dict.fromkeys(
        ("codex.thread_sandbox", "codex.turn_sandbox_policy"),
        "Codex's own sandbox is off, and Looptower's is used in its place",
    ),
    "codex.read_timeout_ms": "there is no such setting; `limits.silence` bounds every wait for Codex",
    "server": "use `looptower up --host HOST --port PORT`",
    "worker": "run `looptower worker` on each further machine, and set the harness's `capacity`",
    "observability": "the dashboard is always on",
}
UNKNOWN_KEY_NOTE = (
    "Symphony ignores it too. If you run a fork that reads it, look for its match among the keys of LOOP.md"
)
# A key under `tracker` that narrows the queue, in Symphony or in a fork of it.
FILTER = re.compile(r"tracker\..*(assignee|label|filter|team|quer|milestone|author|exclude|(dispatch|start)\w*_states)")
# Signs that a prompt has the agent use the tracker or the remote itself, which Looptower does for it. "orkpad" matches
# Symphony's "Workpad" comment, with a capital or without.
AGENT_USES_TRACKER = re.compile(
    r"linear_graphql|github_api|Linear MCP|\bgh (pr|api|issue)\b|\bgit (push|pull|fetch)\b|orkpad"
)


@dataclass(frozen=True)
class Imported:
    """The text of the new LOOP.md, and the notes for the operator."""

    text: str
    # The notes under each heading, each with its line in WORKFLOW.md.
    notes: dict[str, list[Diagnostic]]


def convert(content: bytes) -> Imported:
    """Converts the content of a WORKFLOW.md. Raises DefinitionError or TooLarge.

    The resulting text always parses, and starts no agent until it is edited.
    """
    return _Import(workflow_file.read(content)).result()


class _Import:
    """One conversion. Each setting is removed from `unused` as it is read, and those that remain are reported.

    `mistakes` make the import fail. The other lists are notes: `wider` says where the loop would take more issues than
    Symphony did, `to_do` what the operator must finish, `left_out` what is not carried over, and `differs` what works
    differently.
    """

    def __init__(self, workflow: Workflow) -> None:
        self.workflow, self.unused = workflow, dict(workflow.settings)
        self.mistakes: list[Diagnostic] = []
        self.wider: list[Diagnostic] = []
        self.to_do: list[Diagnostic] = []
        self.left_out: list[Diagnostic] = []
        self.differs: list[Diagnostic] = []

    def result(self) -> Imported:
        self._add_note(
            self.to_do, "", "Add a check: only checks complete a goal. Replace the placeholder under `checks`"
        )
        queue = self._queue()
        hook = hooks.split(self._text("hooks.after_create"))
        repository, base = self._repository(hook, queue)
        server = servers.server_of(repository)
        is_on_forge = TRACKERS[queue["queue"]].is_forge
        if is_on_forge and not queue["api_url"] and server and server.api_url != servers.PUBLIC_API:
            # Symphony's default is github.com, where a loop's would be the repository's server.
            queue["api_url"] = servers.PUBLIC_API
        keys = {
            "name": _name(repository),
            "repository": repository,
            "base": base,
            "harness": "codex",
            "context": "resume",
            "concurrency": self._number("agent.max_concurrent_agents", 10, 1, 1000),
            **self._setup(hook),
            **self._publishing(repository, queue),
            "checks": [{"name": "tests", "run": NO_CHECK}],
            "preflight": [{"name": "unfinished-import", "run": UNFINISHED}],
            "limits": self._limits(),
            "triggers": [queue],
        }
        self._read_prompt()
        self._report_unused()
        if self.mistakes:
            raise DefinitionError(self.mistakes)
        self._add_note(
            self.to_do, "", "Last, delete the `unfinished-import` gate under `preflight`, which stops any start"
        )
        text = f"---\n{_dumped(keys)}---\n{self.workflow.prompt}".rstrip() + "\n"
        try:
            parser.parse(text)
        except DefinitionError as error:
            raise DefinitionError(Diagnostic(None, f"in LOOP.md, {each.message}") for each in error.problems) from None
        notes = {
            "WARNING: THIS LOOP WOULD TAKE MORE ISSUES THAN SYMPHONY DID": self.wider,
            "Before the loop can run": self.to_do,
            "Not carried over": sorted(self.left_out, key=lambda note: note.line or 0),
            "What works differently": self.differs,
        }
        return Imported(text, {heading: found for heading, found in notes.items() if found})

    def _queue(self) -> dict[str, Any]:
        kind = self._text("tracker.kind").lower()
        if kind not in PROVIDERS:
            why = f"Looptower has no queue for {quoted(kind)}" if kind else "is required"
            self._add_note(self.mistakes, "tracker.kind", f"{why}; linear and github can be imported")
            raise DefinitionError(self.mistakes[:1])
        project, token, address = map(self._provider_key, PROVIDERS[kind][:3])
        written = self._text(token)
        store = f"Store the {TRACKERS[kind].token_title}"
        if written == REMOVED:
            store = f"is a token written into the file, and is not repeated here. {store}"
        elif written:
            store += f" that is in {written}"
        self._add_note(self.to_do, token if written else "", f"{store} {_where_to_store(f'{kind}-token')}")
        interval = self._number("polling.interval_ms", 30_000, 1000, field_types.MAX_SECONDS * 1000)
        return {
            "name": "issues",
            "queue": kind,
            "project": self._project(project, kind),
            "labels": self._labels(kind),
            "states": self._states(kind),
            "secret": f"{kind}-token",
            "api_url": self._valid(address, forges.ApiUrl, self._text(address)),
            "poll": format_duration(interval / 1000),
        }

    def _provider_key(self, name: str) -> str:
        """Returns the key under which the file has a tracker setting: `tracker.provider.NAME` or the older form."""
        current, older = f"tracker.provider.{name}", f"tracker.{name}"
        if current not in self.unused:
            return older if older in self.unused else current
        if self.unused.pop(older, None):
            self._add_note(self.left_out, older, f"{current} is used instead")
        return current

    def _project(self, key: str, kind: str) -> str:
        project = forges.project_in(self._text(key))
        if project.startswith("$"):
            self._add_note(self.to_do, key, f"comes from the environment. Write it in place of {NO_PROJECT}")
            return NO_PROJECT
        if fault := TRACKERS[kind].project_fault(project) if project else "is required":
            self._add_note(self.mistakes, key, fault)
        return project

    def _labels(self, kind: str) -> list[str]:
        key = "tracker.required_labels"
        labels = self._list(key, ())
        if "" in labels:
            why = "has a blank entry, with which Symphony takes no issue at all. It is dropped, so check `labels`"
            self._add_note(self.wider, key, why)
        if not any(labels):
            self._add_note(self.differs, "", "No label is required: as in Symphony, every issue in `states` is taken")
        if kind in OUTSIDE_SETTINGS:
            self._add_note(self.differs, "", OUTSIDE_SETTINGS[kind])
        return [label for label in labels if label]

    def _states(self, kind: str) -> list[str]:
        key = "tracker.active_states"
        terminal_key = "tracker.terminal_states"
        is_given = terminal_key in self.unused
        terminal = {state.lower() for state in self._list(terminal_key, PROVIDERS[kind][3])}
        active = [state for state in self._list(key, TRACKERS[kind].default_states) if state]
        states = [state for state in active if state.lower() not in terminal]
        if is_given and states == active:
            self._add_note(self.left_out, terminal_key, LEFT_OUT[terminal_key])
        if not states:
            self._add_note(self.mistakes, key, "has no state that is not also terminal, so no issue would be taken")
        elif fault := TRACKERS[kind].states_fault(states):
            self._add_note(self.mistakes, key, f"{fault}. Use required_labels for anything finer")
        elif later := [state for state in states if re.search("merg|rework|review", state.lower())]:
            why = "would be taken as new work, as the agent cannot merge or read reviews. Take that out of `states`"
            self._add_note(
                self.to_do, key, f"an issue in {' or '.join(map(quoted, later))} {why}, and see `follow_reviews`"
            )
        return states

    def _repository(self, hook: hooks.Hook, queue: dict[str, Any]) -> tuple[str, str]:
        key = "hooks.after_create"
        repository, base = (hook.clone.repository, hook.clone.base) if hook.clone else ("", "")
        if re.search(r"[$`{]", base):
            self._add_note(
                self.to_do, key, "takes its branch from a variable. Set `base`, or goals start from the default"
            )
            base = ""
        if not repository and TRACKERS[queue["queue"]].is_forge:
            repository = f"{_site(queue['api_url'])}/{queue['project']}.git"
            if hook.clone:
                self._add_note(self.to_do, key, "clones an address that only a shell can work out. Check `repository`")
        if not repository:
            why = f"no `git clone` of a fixed address was found. Write your repository in place of {NO_REPOSITORY}"
            self._add_note(self.to_do, key, why)
        repository = self._valid(key, field_types.Repository, repository or NO_REPOSITORY)
        return repository, self._valid(key, field_types.Base, base)

    def _setup(self, hook: hooks.Hook) -> dict[str, str]:
        key = "hooks.after_create"
        if hook.dropped:
            why = "Looptower makes the checkout, with one branch and no remote. Check `base`, and see `branch`"
            self._add_note(self.left_out, key, f"{', '.join(hook.dropped)}: {why}")
        if hook.clone and hook.clone.folder not in hooks.HERE:
            why = "but Looptower works at the repository's top. Correct the paths in `setup` and the prompt"
            self._add_note(self.to_do, key, f"clones into {quoted(hook.clone.folder)}, {why}")
        if not hook.setup:
            if not hook.clone and key in self.workflow.settings:
                self._add_note(
                    self.left_out, key, "Looptower makes the checkout. Put what installs dependencies in `setup`"
                )
            return {}
        if REMOVED in hook.setup:
            why = "Store it on the Secrets page or with `looptower secret set`, name it under `secrets` and use that"
            self._add_note(self.to_do, key, f"holds a token, which reads {REMOVED} in `setup`. {why}")
        why = (
            "is now `setup`, so read it. It also runs in each checkout for checks, in the sandbox, with no login "
            "shell or remote. Give it variables by `env` and `secrets`, and enough `setup_timeout` for a cold cache"
        )
        self._add_note(self.to_do, key, why)
        timeout = self._number("hooks.timeout_ms", 60_000, 1, field_types.MAX_SECONDS * 1000)
        return {"setup": hook.setup, "setup_timeout": format_duration(timeout / 1000)}

    def _publishing(self, repository: str, queue: dict[str, Any]) -> dict[str, Any]:
        found = re.match(r"(?:\w+://)?(?:[^/@]+@)?([^/:]+)", repository)
        host = found[1].lower() if found else ""
        project = forges.project_in(repository)
        is_on_forge = TRACKERS[queue["queue"]].is_forge
        is_own = is_on_forge and host == urlsplit(_site(queue["api_url"])).hostname
        if FORGE.project_fault(project) or not (is_own or host == "github.com"):
            why = "Work is published as a branch. For a repository on GitHub, set `publish: pull_request` and `forge`"
            self._add_note(self.differs, "", why)
            return {"publish": "branch"}
        # A token is valid on one server only, so a GitHub queue on another server cannot share its secret.
        secret = "github-token" if is_own or not is_on_forge else "forge-token"
        if not is_own:
            self._add_note(self.to_do, "", f"Store a GitHub token for pull requests {_where_to_store(secret)}")
        forge = {"secret": secret, "project": project, "api_url": queue["api_url"] if is_own else ""}
        return {"publish": "pull_request", "forge": forge}

    def _limits(self) -> dict[str, Any]:
        turns = self._number("agent.max_turns", 20, 1, 10_000)
        default = Limits()
        why = f"is no total in Symphony, which starts another session. Here {turns} iterations are all an issue gets"
        self._add_note(self.differs, "agent.max_turns", why)
        added = (
            f"Looptower adds limits: {format_duration(default.time)}, ${default.cost} and {default.tokens:,} tokens an "
            f"issue, {format_duration(default.iteration_time)} a run, a daily budget, and the harness's `capacity`. "
            "See `limits` and `budget`"
        )
        self._add_note(self.differs, "", added)
        most = field_types.MAX_SECONDS * 1000
        turn, stall = "codex.turn_timeout_ms", "codex.stall_timeout_ms"
        waits = {turn: self._number(turn, 3_600_000, 1, most), stall: self._number(stall, 300_000, 0, most)}
        silence = min(filter(None, waits.values()))
        for key, wait in waits.items():
            if wait > silence and key in self.workflow.settings:
                self._add_note(self.left_out, key, "`limits.silence` is the shorter of the turn and stall timeouts")
        return {"iterations": turns, "silence": format_duration(silence / 1000)}

    def _read_prompt(self) -> None:
        prompt, first = self.workflow.prompt, self.workflow.prompt_line
        mistakes = templates.find_mistakes(prompt)
        self.mistakes += [Diagnostic(first + (each.line or 1) - 1, f"prompt: {each.message}") for each in mistakes]
        if not mistakes:
            self.to_do += [Diagnostic(first + line, f"prompt: {why}") for line, why in _unknown_fields(prompt)]
        lines = list(enumerate(prompt.split("\n"), first))
        if removed := [number for number, line in lines if REMOVED in line]:
            self.to_do.append(
                Diagnostic(removed[0], f"prompt: each token in it now reads {REMOVED}. The agent gets none")
            )
        why = (
            "The agent has no tracker tools, token or remote: Looptower comments on the issue and publishes the work. "
            "Take such steps out of the prompt, and move issues with `on_start` and `on_publish`"
        )
        self.to_do.append(
            Diagnostic(next((number for number, line in lines if AGENT_USES_TRACKER.search(line)), None), why)
        )
        if not prompt:
            self._add_note(self.differs, "", "The prompt is empty, so the agent gets the issue's title and description")
        self._add_note(
            self.differs, "", "An issue is done when its checks pass, and a new loop publishes once you approve"
        )

    def _report_unused(self) -> None:
        reported = set()
        for key, setting in self.unused.items():
            known = next((each for each in LEFT_OUT if f"{key}.".startswith(f"{each}.")), "")
            name = ".".join(key.split(".")[: 3 if key.startswith("tracker.provider.") else 2])
            if name in reported:
                continue
            reported.add(name)
            if FILTER.match(name) and setting.value:
                why = "a queue cannot filter by this key. Label the issues that are meant, and name it in `labels`"
                self.wider.append(Diagnostic(setting.line, f"{name}: {why}"))
            else:
                self.left_out.append(Diagnostic(setting.line, f"{name}: {LEFT_OUT.get(known, UNKNOWN_KEY_NOTE)}"))

    def _take(self, key: str, expected: str) -> str | list[str] | None:
        """Removes the setting from `unused` and returns its value. `expected` says what is valid, for a message."""
        if nested := [each for each in self.unused if each.startswith(f"{key}.")]:
            self.mistakes.append(
                Diagnostic(self.unused[nested[0]].line, f"{key}: must be {expected}, not `key: value`")
            )
        return self.unused.pop(key).value if key in self.unused else None

    def _text(self, key: str) -> str:
        if isinstance(value := self._take(key, "one value"), list):
            self._add_note(self.mistakes, key, "must be one value, not a list")
        return value if isinstance(value, str) else ""

    def _list(self, key: str, default: tuple[str, ...]) -> list[str]:
        value = self._take(key, "a list of names")
        if isinstance(value, str):
            return [each.strip() for each in re.split("[,\n]", value.rstrip(","))]
        return list(default if value is None else value)

    def _number(self, key: str, default: int, least: int, most: int) -> int:
        """Takes a whole number, and brings it into the range. If `least` is 0, zero or less turns the setting off."""
        text = self._text(key) or str(default)
        if not (whole := re.fullmatch(r"([+-]?[0-9]{1,18}(?:_[0-9]{3}){0,5})(?:\.0{1,2})?", text)):
            self._add_note(self.mistakes, key, f"must be a whole number, in digits only, not {quoted(text)}")
            return default
        number = max(int(whole[1]), 0)
        if least and not number:
            self._add_note(self.mistakes, key, "must be more than zero")
        elif not least <= number <= most:
            self._add_note(self.differs, key, f"is changed to the nearest that Looptower takes, from {least} to {most}")
        return min(max(number, least), most)

    def _valid(self, key: str, kind: Any, text: str) -> str:
        """Returns the text as the pydantic type `kind` accepts it, or records a mistake and returns ""."""
        try:
            return str(TypeAdapter(kind).validate_python(text))
        except ValidationError as error:
            self._add_note(self.mistakes, key, str(error.errors()[0]["ctx"]["error"]))
            return ""

    def _add_note(self, notes: list[Diagnostic], key: str, message: str) -> None:
        """Appends the message to one of the lists, with the name and line of the setting that it is about, if any."""
        setting = self.workflow.settings.get(key)
        notes.append(Diagnostic(setting.line if setting else None, f"{key}: {message}" if key else message))


def _unknown_fields(prompt: str) -> Iterator[tuple[int, str]]:
    """Yields the line, counted from 0, and a message for each use of a field that an issue or a blocker lacks.

    The parser does not check these, so they would fail only when the prompt is rendered.
    """
    known = dict.fromkeys(re.findall(r"\bfor +(\w+) +in +issue\.blocked_by", prompt), BLOCKER_FIELDS)
    uses = templates.LIQUID.from_string(prompt).analyze(include_partials=False).variables
    for name, fields in {**known, "issue": ISSUE_FIELDS}.items():
        wrong = [use for use in uses.get(name, []) if use.segments[1:] and use.segments[1] not in fields]
        for use in wrong[:MAX_MISTAKES]:
            why = f"{name} has no field {quoted(use.segments[1])}, so this cannot be rendered"
            yield prompt.count("\n", 0, use.span.index), f"{why}. It has {', '.join(fields)}"


def _where_to_store(secret: str) -> str:
    return f"on the page /new-secret/?name={secret}, or with: looptower secret set {secret}"


def _site(api_url: str) -> str:
    """Returns the address of the site that hosts the repositories of a GitHub API."""
    parts = urlsplit(api_url or servers.PUBLIC_API)
    return f"{parts.scheme}://{parts.netloc.removeprefix('api.')}"


def _name(repository: str) -> str:
    last = re.split("[/:]", repository.rstrip("/"))[-1].removesuffix(".git") if repository != NO_REPOSITORY else ""
    return "-".join([*re.findall(r"[a-z0-9]+", last.lower()[: field_types.MAX_NAME - 7]), "issues"])


def _dumped(keys: dict[str, Any]) -> str:
    yaml = YAML(pure=True)
    out = io.StringIO()
    yaml.width = 10 * parser.MAX_BYTES
    yaml.indent(mapping=2, sequence=4, offset=2)
    for key, value in _styled(keys).items():
        if key in COMMENTS:
            out.write(f"\n# {COMMENTS[key]}\n")
        yaml.dump({key: value}, out)
    return out.getvalue()


def _styled(value: Any) -> Any:
    """Prepares a value for YAML: it drops empty keys, makes scripts blocks, and escapes unprintable characters."""
    if isinstance(value, dict):
        return {key: _styled(each) for key, each in value.items() if each}
    if isinstance(value, list):
        return list(map(_styled, value))
    if isinstance(value, str) and not value.isprintable():
        is_script = value.replace("\n", "").isprintable()
        return LiteralScalarString(value + "\n") if is_script else DoubleQuotedScalarString(value)
    return value
