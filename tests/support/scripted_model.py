"""A scripted stand-in for four model APIs, on loopback. No real model is involved.

with ScriptedModel([ToolCall("Bash", {"command": "make fix"}), Text("Done.")]) as model:
    ...  # Run Claude Code with `model.env`, then look at `model.requests`.
"""

import json
import tempfile
import threading
from http.server import BaseHTTPRequestHandler

from tests.support import certificates
from tests.support.loopback import Double
from tests.support.model_apis import (
    APIS,
    USAGE,
    HttpError,
    McpCall,
    ReadFile,
    Shell,
    Text,
    ToolCall,
    UseSkill,
    WriteFile,
)

__all__ = [
    "USAGE",
    "HttpError",
    "McpCall",
    "ReadFile",
    "ScriptedModel",
    "Shell",
    "Text",
    "ToolCall",
    "UseSkill",
    "WriteFile",
    "text_of",
]


class ScriptedModel(Double):
    """Gives the script's replies in order, then repeats the last.

    A reply is a `Text`, a `ToolCall`, a step that any program can take (`Shell`, `ReadFile`, `WriteFile`, `UseSkill`,
    `McpCall`), a list of those, an `HttpError`, or a function from the request's body to one of them.
    `requests` has the bodies that the script answered.
    `keys` has every key that a request carried.
    `home` is a throwaway folder for the program.
    With `tls`, the model serves HTTPS, and `authority` is the file of the certificate that a client must trust.
    """

    def __init__(self, script, *, tls=False, address="127.0.0.1"):
        super().__init__()
        self._is_tls, self._address = tls, address
        self.keys = set()
        self.script = list(script)
        self.requests = []
        self._lock = threading.Lock()

    def __enter__(self):
        context = None
        if self._is_tls:
            folder = self.enter_context(tempfile.TemporaryDirectory())
            self.authority, context = certificates.for_loopback(folder, self._address)
        self.url = self.serve(_Handler, context, self._address)
        self.env = {
            "ANTHROPIC_BASE_URL": self.url,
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
        carried = (self.headers[name] for name in ("Authorization", "X-Api-Key", "Api-Key"))
        self.server.double.keys.update(key.removeprefix("Bearer ") for key in carried if key)
        api = next((api for ending, api in APIS.items() if self.path.partition("?")[0].endswith(ending)), None)
        if api is None:
            return self._fail(HttpError(404))
        request = json.loads(body)
        reply = self.server.double.reply_to(request)
        if isinstance(reply, HttpError):
            return self._fail(reply)
        blocks = [
            each.call(request) if hasattr(each, "call") else each
            for each in (reply if isinstance(reply, list) else [reply])
        ]
        return self._send(200, {"Content-Type": "text/event-stream"}, "".join(api(request, blocks)))

    def do_GET(self):
        self._fail(HttpError(404))

    def _fail(self, error):
        kinds = {401: "authentication", 403: "permission", 429: "rate_limit", 529: "overloaded"}
        body = {"type": "error", "error": {"type": f"{kinds.get(error.status, 'api')}_error", "message": error.message}}
        if error.kind:
            body["error"] |= {"type": error.kind, "code": error.kind}
        self._send(error.status, {"Content-Type": "application/json", **error.headers}, json.dumps(body))

    def _send(self, status, headers, body):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
