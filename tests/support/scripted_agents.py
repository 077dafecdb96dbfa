"""Scripted agents, run by their path: `KIND SCRIPT_FILE [OPTIONS]`. Each run takes steps up to one with `text`.

A step is an object with `command` (a shell command), `text` or `status` (an HTTP status from the model).
Over ACP it can also have `error` (the reply), or `stderr` (a line, after which the agent waits).
"""

import json
import subprocess
import sys
import time
from pathlib import Path

kind, file, *options = sys.argv[1:]


def say(**message):
    print(json.dumps(message), flush=True)


def steps():
    while True:
        script = json.loads(Path(file).read_text())
        Path(file).write_text(json.dumps(script[1:] or script))
        yield script[0]
        if "command" not in script[0]:
            return


def shell(command):
    return subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=False).stdout


def command():
    for step in steps():
        if "status" in step:
            wait = int(step["headers"].get("Retry-After", 1))
            return say(looptower={401: "credentials_refused", 429: "rate_limited"}[step["status"]], retry_after=wait)
        say(looptower="usage", input_tokens=110, output_tokens=20, cache_read_tokens=30, model="gpt-5")
        print(step["text"] if "text" in step else shell(step["command"]), flush=True)
    return None


def acp_turn():
    def update(**fields):
        say(jsonrpc="2.0", method="session/update", params={"sessionId": "one", "update": fields})

    for number, step in enumerate(steps(), 1):
        if "stderr" in step:
            print(step["stderr"], file=sys.stderr, flush=True)
            time.sleep(600)
        if "error" in step:
            return step
        if "status" in step:
            return {"error": {"code": -32000 if step["status"] == 401 else step["status"], "message": "Scripted error"}}
        if "text" in step:
            for word in step["text"].splitlines(keepends=True):
                update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": word})
            usage = {"inputTokens": 140, "cachedReadTokens": 30, "outputTokens": 20, "totalTokens": 160}
            return {"result": {"stopReason": "end_turn", "usage": {key: each * number for key, each in usage.items()}}}
        call = {"toolCallId": f"call-{number}", "title": "shell", "kind": "execute", "rawInput": step}
        update(sessionUpdate="tool_call", **call)
        is_allowed = "--never-asks" in options
        if not is_allowed:
            offered = [{"optionId": each, "name": each, "kind": each} for each in OFFERED]
            params = {"sessionId": "one", "toolCall": call, "options": offered}
            say(jsonrpc="2.0", id=number, method="session/request_permission", params=params)
            is_allowed = json.loads(sys.stdin.readline())["result"]["outcome"]["optionId"] == "allow_once"
        ending = {"status": "completed", "rawOutput": shell(step["command"])} if is_allowed else {"status": "failed"}
        update(sessionUpdate="tool_call_update", toolCallId=call["toolCallId"], **ending)
        if not is_allowed and "--stops-when-refused" in options:
            return {"result": {"stopReason": "end_turn"}}
    return None


def acp():
    while line := sys.stdin.readline():
        request = json.loads(line)
        results = {"initialize": {"protocolVersion": 1}, "session/new": {"sessionId": "one"}}
        reply = acp_turn() if request["method"] == "session/prompt" else {"result": results[request["method"]]}
        say(jsonrpc="2.0", id=request["id"], **reply)


OFFERED = ("allow_always", "allow_once", "reject_once")
{"command": command, "acp": acp}[kind]()
