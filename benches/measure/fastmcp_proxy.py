"""A FastMCP proxy on stdio that keeps one connection to its servers for all calls."""

import asyncio
import json
import sys

from fastmcp import Client
from fastmcp.server import create_proxy


async def main() -> None:
    async with Client(json.loads(sys.argv[1])) as client:
        await create_proxy(client).run_async(show_banner=False)


asyncio.run(main())
