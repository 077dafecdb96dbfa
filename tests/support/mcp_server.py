"""An MCP server on stdio, run by its path. Its one tool, `lookup`, answers "The answer to TOPIC is ANSWER.".

ANSWER is the variable `MCP_ANSWER`, or 42. If `MCP_KEY_SHA256` is set, `MCP_KEY` must have that digest or the server
exits, which shows that a secret arrived without repeating it.
"""

import hashlib
import json
import os
import sys

TOOL = {
    "name": "lookup",
    "description": "Looks a topic up in the handbook.",
    "inputSchema": {"type": "object", "properties": {"topic": {"type": "string"}}, "required": ["topic"]},
    # Some harnesses would not ask about such a tool unless told to.
    "annotations": {"readOnlyHint": True},
}


def reply(method, params):
    match method:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "handbook", "version": "1"}}
            return {"result": {"protocolVersion": params["protocolVersion"], **about}}
        case "tools/list":
            return {"result": {"tools": [TOOL]}}
        case "tools/call":
            text = f"The answer to {params['arguments']['topic']} is {os.environ.get('MCP_ANSWER', '42')}."
            return {"result": {"content": [{"type": "text", "text": text}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    digest = hashlib.sha256(os.environ.get("MCP_KEY", "").encode()).hexdigest()
    if os.environ.get("MCP_KEY_SHA256", digest) != digest:
        sys.exit("The key is wrong.")
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            answer = reply(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
