"""An MCP server with a tool for each way to misbehave. It runs in a container, on Python alone."""

import json
import os
import sys
import time

PAGES = [["count", "a.b", "a/b", "x" * 100], ["crash", "hang", "garble", "flood", "fail", "refuse", "token", "picture"]]


def send(**fields):
    print(json.dumps({"jsonrpc": "2.0", **fields}), flush=True)


def text(words, **more):
    return {"result": {"content": [{"type": "text", "text": words}], **more}}


def call(name, count):
    if name == "crash":
        sys.exit("out of cheese")
    if name == "hang":
        print("thinking hard", flush=True)
        time.sleep(1000)
    if name == "garble":
        print('{"jsonrpc": "2.0", "id"', flush=True)
    if name == "count":
        send(id="mine", method="ping")
        assert json.loads(sys.stdin.readline())["result"] == {}
    return {
        "count": text(f"call {count}"),
        "flood": text("".join(f"line {number}\n" for number in range(200_000 if name == "flood" else 0))),
        "fail": text("no such thing", isError=True),
        "refuse": {"error": {"code": -32602, "message": "bad arguments"}},
        "token": text(f"it is {os.environ.get('TOKEN')}"),
        "picture": {"result": {"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]}},
    }.get(name, text(f"this is {name}"))


def main():
    print("Welcome to a server with a banner", flush=True)
    count = 0
    while line := sys.stdin.readline():
        request = json.loads(line)
        if request["method"] == "initialize":
            send(id=request["id"], result={"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}})
        elif request["method"] == "tools/list":
            page = int(request["params"].get("cursor", 0))
            schema = {"$schema": "draft", "anyOf": [{"properties": {"n": {"type": "integer"}}}]}
            tools = [{"name": name, "inputSchema": schema} for name in PAGES[page]]
            send(id=request["id"], result={"tools": tools, **({} if page else {"nextCursor": "1"})})
        elif request["method"] == "tools/call":
            count += 1
            send(method="notifications/message", params={"level": "info", "data": "working"})
            send(id=request["id"], **call(request["params"]["name"], count))
    if os.path.isdir("/cache"):
        with open("/cache/runs", "a") as runs:
            print(f"ended after {count}", file=runs)


if __name__ == "__main__":
    main()
