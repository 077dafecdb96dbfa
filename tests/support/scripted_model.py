"""A scripted stand-in for Anthropic's Messages API, on loopback. No real model is involved.

with ScriptedModel([ToolCall("Bash", {"command": "make fix"}), Text("Done.")]) as model:
    ...  # Run Claude Code with `model.env`, then look at `model.requests`.
"""

import json
import tempfile
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# What every reply says that it used.
USAGE = {"input_tokens": 100, "output_tokens": 20, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 10}


@dataclass
class Text:
    """Ends the turn. An empty text ends it with no message at all."""

    text: str


@dataclass
class ToolCall:
    name: str
    input: dict


@dataclass
class HttpError:
    status: int
    message: str = "Scripted error"
    headers: dict = field(default_factory=dict)


class ScriptedModel:
    """Gives the script's replies in order, then repeats the last.

    A reply is a `Text`, a `ToolCall`, a list of those, an `HttpError`, or a function from the request's body to one
    of them. `requests` has the bodies that the script answered. `home` is a throwaway folder for the program.
    """

    def __init__(self, script):
        self.script = list(script)
        self.requests = []
        self._lock = threading.Lock()

    def __enter__(self):
        self._home = tempfile.TemporaryDirectory(prefix="scripted-model-", ignore_cleanup_errors=True)
        self.home = Path(self._home.name)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        self.env = {
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{self._server.server_port}",
            "ANTHROPIC_API_KEY": "dummy-key-for-the-scripted-model",
            "HOME": str(self.home),
            "CLAUDE_CONFIG_DIR": str(self.home / ".claude"),
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_TELEMETRY": "1",
        }
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._home.cleanup()

    def reply_to(self, request):
        # The program's side requests, such as for a title, offer no tools.
        if not request.get("tools"):
            return Text("Scripted")
        with self._lock:
            reply = self.script[min(len(self.requests), len(self.script) - 1)]
            self.requests.append(request)
        return reply(request) if callable(reply) else reply


def text_of(request):
    """All the text in a request's conversation, tool results included."""

    def texts(content):
        if isinstance(content, str):
            return [content]
        return [text for block in content for text in texts(block.get("text") or block.get("content") or [])]

    return "\n".join(texts(request["messages"]))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.partition("?")[0] != "/v1/messages":
            return self._fail(HttpError(404))
        request = json.loads(body)
        reply = self.server.model.reply_to(request)
        if isinstance(reply, HttpError):
            return self._fail(reply)
        events = _events(request["model"], reply if isinstance(reply, list) else [reply])
        stream = "".join(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n" for kind, data in events)
        return self._send(200, {"Content-Type": "text/event-stream"}, stream)

    def _fail(self, error):
        kinds = {401: "authentication", 403: "permission", 429: "rate_limit", 529: "overloaded"}
        body = {"type": "error", "error": {"type": f"{kinds.get(error.status, 'api')}_error", "message": error.message}}
        self._send(error.status, {"Content-Type": "application/json", **error.headers}, json.dumps(body))

    def _send(self, status, headers, body):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def _events(model, blocks):
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield "message_start", {"message": {**message, "usage": {**USAGE, "output_tokens": 1}}}
    for index, block in enumerate(block for block in blocks if block != Text("")):
        if isinstance(block, Text):
            start, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": block.text}
        else:
            start = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": block.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block.input)}
        yield "content_block_start", {"index": index, "content_block": start}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    reason = "tool_use" if any(isinstance(block, ToolCall) for block in blocks) else "end_turn"
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": {"output_tokens": USAGE["output_tokens"]}}
    yield "message_stop", {}
