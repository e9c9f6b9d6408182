"""An MCP server for searching the web, through SearXNG."""

import os

import httpx
from mcp.server.mcpserver import MCPServer

RESULTS, RESULT_CHARS = 4, 300

server = MCPServer("web", log_level="ERROR")


@server.tool()
def search(query: str) -> str:
    """Search the web, for news, prices and anything else that is recent."""
    url = f"{os.environ['SEARXNG_URL'].rstrip('/')}/search"
    answer = httpx.get(url, params={"q": query, "format": "json"}, timeout=10).raise_for_status()
    lines = [
        f"{one['title']} ({httpx.URL(one['url']).host}): {one.get('content', '')[:RESULT_CHARS]}"
        for one in answer.json()["results"][:RESULTS]
    ]
    return "\n".join(lines) or "Nothing was found."


server.run()
