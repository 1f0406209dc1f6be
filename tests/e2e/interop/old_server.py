"""A server on the Python SDK 1.9.0, which a `server/discover` silences and then kills."""

from mcp.server.fastmcp import FastMCP

server = FastMCP("old")


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


server.run()
