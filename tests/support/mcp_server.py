"""An MCP server on its standard streams, whose tools reply in the shapes that others' do."""

import json
import os

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

PAGES = [
    {"url": "https://a.example/1", "title": "Tower", "content": "The tower plays the harp."},
    {"url": "https://a.example/2", "title": "Garden", "content": "The garden plays the tuba."},
]
server = MCPServer("shapes", log_level="CRITICAL")


@server.tool()
def search(q: str, limit: int = 10) -> dict[str, object]:
    if q == "refuse":
        raise ToolError(f"no, {os.environ.get('SHAPES_KEY')}")
    if q == "crash":
        os._exit(1)
    found = sorted(PAGES, key=lambda page: q not in page["content"])
    return {"query": q, "warnings": [], "results": found[:limit]}


@server.tool(structured_output=False)
def blocks(query: str) -> list[str]:
    return [page["content"] for page in PAGES]


@server.tool()
def as_json_text(query: str) -> str:
    return json.dumps(PAGES)


@server.tool(structured_output=False)
def echo(query: str) -> str:
    return query


@server.tool()
def odd(words: str, shelf: str) -> dict[str, object]:
    return {"data": {"rows": [{"body": f"{words} on {shelf}"}]}}


if __name__ == "__main__":
    server.run()
