"""A test double of a UHP server, on loopback. Its agent is a script, which runs real shell commands."""

import base64
import json
import os
import re
import signal
import subprocess
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

from tests.support.loopback import Double
from tests.support.model_apis import HttpError, Shell

TOKEN, HARNESS = "the-token-of-a-test-double", "chrn_scripted"
EVERYTHING = ("sessions", "cancellation", "idempotency", "files_input", "files_output", "session_listing")
TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 503: "server_error"}


class Dropped(Exception):
    """Closes the connection with no reply."""


def error(status, code, headers=None):
    body = {"type": TYPES.get(status, "invalid_request_error"), "code": code, "message": "Scripted error"}
    return status, {"error": body}, "ErrorEnvelope", headers or {}


class UhpServer(Double):
    """Each task takes the script's next replies, up to a `Text`. An `HttpError` answers the request for a task.

    `hooks` maps `before` and `after` a task is accepted, and `poll`, to a function that runs once at that point.
    `traffic` has each request for a task and each JSON reply, with the name of its schema.
    """

    def __init__(self, script, *, without=(), versions=("2026-08-11", "2026-10-19", "2031-01-01")):
        super().__init__()
        self.script, self.versions = list(script), list(versions)
        self.capabilities = {name: name not in without for name in EVERYTHING}
        self.tasks, self.keys, self.prompts, self.hooks, self.traffic, self.posts = {}, {}, {}, {}, [], []
        self.follows_instructions = self.cites = True
        self._processes, self._lock = {}, threading.Lock()

    def __enter__(self):
        self.url = f"{self.serve(_Handler)}/api/harness"
        return self

    def __exit__(self, *failure):
        for task in list(self.tasks):
            self._cancel(task)
        return super().__exit__(*failure)

    def answer(self, method, path, query, headers, body):
        if path == ["uhp"]:
            found = {"object": "uhp.discovery", "protocol": "uhp", "conformance_class": "core"}
            found |= {"versions": self.versions, "default_version": self.versions[0], "capabilities": self.capabilities}
            return 200, found, "Discovery"
        if headers["Authorization"] != f"Bearer {TOKEN}":
            return error(401, "invalid_credential")
        if headers["UHP-Version"] not in self.versions:
            return error(400, "unsupported_protocol_version")
        return self._write(path, headers, body) if method == "POST" else self._read(path, query)

    def _write(self, path, headers, body):
        match path:
            case ["responses"]:
                return self._accept(headers, body)
            case ["responses", task, "cancel"] if self.capabilities["cancellation"]:
                self._cancel(task)
                return 200, self.tasks[task], "Response"
        return error(404, "not_found")

    def _read(self, path, query):
        match path:
            case ["harnesses", name] if name == HARNESS:
                return 200, {"id": HARNESS, "object": "harness", "name": "Scripted", "base": "script"}, "Harness"
            case ["responses", task] if self._hook("poll") or task in self.tasks:
                return 200, self.tasks[task], "Response"
            case ["sessions"] if self.capabilities["session_listing"]:
                # One to a page, behind an empty page.
                ids, place = (
                    [None, *dict.fromkeys(map(_session, self.tasks.values()))],
                    int(query.get("cursor", [0])[0]),
                )
                sessions = [{"id": each, "object": "session"} for each in ids[place : place + 1] if each]
                cursor = str(place + 1) if ids[place + 1 :] else None
                return 200, {"sessions": sessions, "next_cursor": cursor}, "SessionList"
            case ["sessions", session, "turns"]:
                own = (task for task in self.tasks.values() if _session(task) == session)
                return 200, {"turns": [{**_turn(task), "user": self.prompts[task["id"]]} for task in own]}, None
            case ["sessions", session, "files"]:
                names = (file.name for file in (self.home / session).glob("*.patch"))
                return 200, {"files": [{"id": name, "container_id": session, "filename": name} for name in names]}, None
            case ["containers", session, "files", name, "content"]:
                return 200, (self.home / session / name).read_bytes(), None
        return error(404, "not_found")

    def _hook(self, point):
        self.hooks.pop(point, lambda: None)()

    def _accept(self, headers, body):
        request, key = json.loads(body), headers["Idempotency-Key"]
        self.posts.append((key, body, headers["UHP-Version"]))
        self.traffic.append(("CreateResponseRequest", request))
        self._hook("before")
        with self._lock:
            if isinstance(refusal := self.script[0], HttpError):
                return error(refusal.status, refusal.message, refusal.headers)
            if key in self.keys and self.capabilities["idempotency"]:
                return 200, self.tasks[self.keys[key]], "Response"
            if (previous := request.get("previous_response_id")) and previous not in self.tasks:
                return error(404, "response_not_found")
            task = {"id": f"resp_{uuid.uuid4().hex}", "object": "response", "created_at": int(time.time())}
            task |= {"status": "in_progress", "output": [], "model": "gpt-5", "usage": None}
            task["metadata"] = {"session_id": _session(self.tasks[previous]) if previous else f"ses_{uuid.uuid4().hex}"}
            self.prompts[task["id"]] = request["input"][0]["content"][0]["text"]
            self.tasks[task["id"]], self.keys[key] = task, task["id"]
        threading.Thread(target=self._work, args=[task, request["input"][0]["content"][1:]], daemon=True).start()
        self._hook("after")
        return 200, task, "Response"

    def _work(self, task, attached):
        folder, output = self.home / _session(task), []
        folder.mkdir(exist_ok=True)
        for file in attached:
            (folder / file["filename"]).write_bytes(base64.b64decode(file["file_data"].partition(",")[2]))
        clone, *hand_back = re.findall(r"^    (git .*)", self.prompts[task["id"]], re.MULTILINE) or ["true ."]
        self._shell(task, clone, folder)
        while isinstance(reply := self._next(), Shell) and task["status"] == "in_progress":
            call = {"call_id": uuid.uuid4().hex}
            output.append({"type": "function_call", "name": "bash", "arguments": json.dumps(vars(reply)), **call})
            said = self._shell(task, reply.command, folder / clone.split()[-1])
            output.append({"type": "function_call_output", "output": said, **call})
        if task["status"] != "in_progress":
            return
        for step in hand_back if self.follows_instructions else []:
            self._shell(task, step, folder)
        cited = {"type": "container_file_citation", "container_id": _session(task)}
        cited = [cited | {"file_id": file.name, "filename": file.name} for file in folder.glob("*.patch") if self.cites]
        content = [{"type": "output_text", "text": reply.text, "annotations": cited}]
        requests = len(output) // 2 + 1
        usage = {"input_tokens": 110 * requests, "output_tokens": 20 * requests, "cache_read_tokens": 30 * requests}
        task.update(output=[*output, {"type": "message", "content": content}], usage=usage, status="completed")

    def _next(self):
        return self.script.pop(0) if self.script[1:] else self.script[0]

    def _shell(self, task, command, folder):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        self._processes[task["id"]] = subprocess.Popen(["sh", "-c", command], cwd=folder, **options)
        return self._processes[task["id"]].communicate()[0]

    def _cancel(self, task):
        if self.tasks[task]["status"] == "in_progress":
            self.tasks[task]["status"] = "cancelled"
            with suppress(KeyError, ProcessLookupError):
                os.killpg(self._processes[task].pid, signal.SIGKILL)


def _session(task):
    return task["metadata"]["session_id"]


def _turn(task):
    return {"id": task["id"], "status": task["status"]}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        double, url = self.server.double, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = url.path.removeprefix("/api/harness/v1/").split("/")
        with suppress(Dropped, ConnectionError):
            status, reply, schema, *headers = double.answer(self.command, path, parse_qs(url.query), self.headers, body)
            content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            if schema:
                double.traffic.append((schema, json.loads(content)))
            self.send_response(status)
            for name, value in dict(*headers, **{"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass
