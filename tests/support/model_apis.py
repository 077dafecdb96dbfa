"""The replies of a scripted model, and how each model API streams them."""

import json
import re
import uuid
from dataclasses import dataclass, field
from shlex import quote

# What every reply says that it used.
USAGE = {"input_tokens": 100, "output_tokens": 20, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 10}
# The other APIs count the cache as input, and know no cache writes.
INPUT, CACHED, OUTPUT = 140, 30, 20
# Each program's shell tool, and its argument for the command.
SHELLS = {"Bash": "command", "bash": "command", "exec_command": "cmd", "run_shell_command": "command"} | {
    "terminal": "command"
}
READERS = {"Read": "file_path", "read": "filePath", "read_file": "file_path"}
WRITERS = {"Write": "file_path", "write": "filePath", "write_file": "file_path"}


@dataclass
class Text:
    """Ends the turn. An empty text ends it with no message at all."""

    text: str


@dataclass
class ToolCall:
    name: str
    input: dict
    # The Responses API groups an MCP server's tools.
    namespace: str = ""


@dataclass
class Shell:
    """A call of whichever shell tool the program offers."""

    command: str

    def call(self, request):
        name = next(name for name in SHELLS if name in _offered(request))
        return ToolCall(name, {SHELLS[name]: self.command})


@dataclass
class ReadFile:
    """With the program's file tool. Codex has none."""

    path: str

    def call(self, request):
        name = next((name for name in READERS if name in _offered(request)), None)
        return ToolCall(name, {READERS[name]: self.path}) if name else Shell(f"cat {quote(self.path)}").call(request)


@dataclass
class WriteFile:
    """Makes a file of whole lines, with the program's file tool."""

    path: str
    content: str

    def call(self, request):
        offered = _offered(request)
        if name := next((name for name in WRITERS if name in offered), None):
            return ToolCall(name, {WRITERS[name]: self.path, "content": self.content})
        lines = "".join(f"+{line}\n" for line in self.content.splitlines())
        patch = f"*** Begin Patch\n*** Add File: {self.path}\n{lines}*** End Patch"
        if "apply_patch" in offered:
            return ToolCall("apply_patch", {"patchText": patch})
        return Shell(f"apply_patch <<'EOF'\n{patch}\nEOF").call(request)


@dataclass
class UseSkill:
    """Opens the skill, or another file of it once it is open, knowing only what the request says."""

    name: str
    file: str = "SKILL.md"

    def call(self, request):
        said, name = json.dumps(request, ensure_ascii=False), re.escape(self.name)
        if "Skill" in _offered(request) and self.file == "SKILL.md":
            return ToolCall("Skill", {"skill": re.search(rf"- ((\w+:)?{name}):", said)[1]})
        if short := re.search(rf"\(file: (r\d+)/{name}/SKILL.md", said):
            root = re.search(rf"`{short[1]}` = `(.*?)`", said)[1]
        else:
            # OpenCode's own `skill` tool would download ripgrep.
            root = re.findall(rf"(?:this skill: |<location>|file: )(/[^<\\]*?)/{name}(?![\w-])", said)[-1]
        return ReadFile(f"{root}/{self.name}/{self.file}").call(request)


@dataclass
class McpCall:
    """A call of an MCP server's tool, by the name that the program gives it."""

    server: str
    tool: str
    input: dict

    def call(self, request):
        offered, group = _offered(request), f"mcp__{self.server}".replace("-", "_")
        if group in offered:
            return ToolCall(self.tool, self.input, group)
        short = f"{self.server}_{self.tool}"
        return ToolCall(short if short in offered else f"mcp__{self.server}__{self.tool}", self.input)


@dataclass
class HttpError:
    status: int
    message: str = "Scripted error"
    headers: dict = field(default_factory=dict)
    # The error's `type` and `code`, where they do not follow from the status.
    kind: str = ""


def _offered(request):
    return re.findall(r'"name": "([\w-]+)"', json.dumps(request["tools"]))


def _named(kind, **data):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n"


def _plain(**data):
    return f"data: {json.dumps(data)}\n\n"


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def messages(request, blocks):
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": request["model"], "content": []}
    yield _named("message_start", message={**message, "usage": {**USAGE, "output_tokens": 1}})
    for index, block in enumerate(block for block in blocks if block != Text("")):
        if isinstance(block, Text):
            start, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": block.text}
        else:
            start = {"type": "tool_use", "id": _id("toolu"), "name": block.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block.input)}
        yield _named("content_block_start", index=index, content_block=start)
        yield _named("content_block_delta", index=index, delta=delta)
        yield _named("content_block_stop", index=index)
    reason = "tool_use" if any(isinstance(block, ToolCall) for block in blocks) else "end_turn"
    yield _named("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": USAGE["output_tokens"]})
    yield _named("message_stop")


def responses(request, blocks):
    response = {"id": _id("resp")}
    yield _named("response.created", response=response)
    for block in blocks:
        if isinstance(block, Text):
            content = [{"type": "output_text", "text": block.text}]
            item = {"type": "message", "role": "assistant", "id": _id("msg"), "content": content}
        else:
            item = {"type": "function_call", "call_id": _id("call"), **_function(block)}
            item |= {"namespace": block.namespace} if block.namespace else {}
        yield _named("response.output_item.done", item=item)
    usage = {"input_tokens": INPUT, "output_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    usage |= {"input_tokens_details": {"cached_tokens": CACHED}, "output_tokens_details": {"reasoning_tokens": 0}}
    yield _named("response.completed", response=response | {"usage": usage})


def chat_completions(request, blocks):
    chunk = {"id": _id("chatcmpl"), "object": "chat.completion.chunk", "created": 1, "model": request["model"]}
    calls = [
        {"index": index, "id": _id("call"), "type": "function", "function": _function(block)}
        for index, block in enumerate(block for block in blocks if isinstance(block, ToolCall))
    ]
    text = "".join(block.text for block in blocks if isinstance(block, Text))
    delta = {"role": "assistant", "content": text, **({"tool_calls": calls} if calls else {})}
    usage = {"prompt_tokens": INPUT, "completion_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    usage |= {"prompt_tokens_details": {"cached_tokens": CACHED}}
    yield _plain(**chunk, choices=[{"index": 0, "delta": delta, "finish_reason": None}])
    ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
    yield _plain(**chunk, choices=[ending], usage=usage)
    yield "data: [DONE]\n\n"


def gemini(request, blocks):
    parts = [
        {"text": block.text} if isinstance(block, Text) else {"functionCall": {"name": block.name, "args": block.input}}
        for block in blocks
    ]
    usage = {"promptTokenCount": INPUT, "candidatesTokenCount": OUTPUT, "totalTokenCount": INPUT + OUTPUT}
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    yield _plain(candidates=[candidate], usageMetadata=usage)


def _function(call):
    return {"name": call.name, "arguments": json.dumps(call.input)}


# By the end of the request's path.
APIS = {
    "/v1/messages": messages,
    "/v1/responses": responses,
    "/v1/chat/completions": chat_completions,
    ":streamGenerateContent": gemini,
}
