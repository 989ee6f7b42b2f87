"""An MCP server for the notes in /notes. It runs in a container, on Python alone."""

import json
import sys
from pathlib import Path

NOTES = Path("/notes")
TOOLS = {
    "list": ("List the notes.", [], lambda: "\n".join(sorted(path.name for path in NOTES.iterdir()))),
    "read": ("Read a note.", ["name"], lambda name: (NOTES / name).read_text()),
    "write": ("Create or replace a note.", ["name", "text"], lambda name, text: (NOTES / name).write_text(text)),
    "delete": ("Delete a note.", ["name"], lambda name: (NOTES / name).unlink()),
}


def declared(name):
    description, parameters, _ = TOOLS[name]
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in parameters}, "required": parameters}
    return {"name": name, "description": description, "inputSchema": schema}


def answer(method, parameters):
    if method == "initialize":
        about = {"name": "notes", "version": "1"}
        return {"protocolVersion": parameters["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": [declared(name) for name in TOOLS]}
    try:
        result = TOOLS[parameters["name"]][2](**parameters["arguments"])
        return {"content": [{"type": "text", "text": result if isinstance(result, str) else "done"}]}
    except (OSError, TypeError) as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = answer(request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
