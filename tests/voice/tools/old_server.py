"""An MCP server written by hand, as old ones are: `old_server.py TOOLS_JSON`.

It prints a banner, lists one tool a page, and ignores the end of its input.
"""

import json
import os
import sys
import time

tools = json.loads(sys.argv[1])
print("Server running on stdio", flush=True)
for line in sys.stdin:
    match json.loads(line):
        case {"method": "initialize", "id": number}:
            info = {"serverInfo": {"name": "old", "version": "1"}, "capabilities": {"tools": {}}}
            answer = {"result": {"protocolVersion": "2024-11-05", **info}}
        case {"method": "tools/list", "id": number, **rest}:
            page = int(rest.get("params", {}).get("cursor", 0))
            more = {"nextCursor": str(page + 1)} if page + 1 < len(tools) else {}
            answer = {"result": {"tools": tools[page : page + 1], **more}}
        case {"method": "tools/call", "id": number, "params": params}:
            data = params | {"pid": os.getpid()}
            answer = {"result": {"content": [], "structuredContent": data}}
        case {"id": number}:
            answer = {"error": {"code": -32601, "message": "Method not found"}}
        case _:
            continue
    print(json.dumps({"jsonrpc": "2.0", "id": number, **answer}), flush=True)
time.sleep(300)
