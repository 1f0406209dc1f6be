"""Lists and calls through mcpvisor with the official Python SDK, and prints what it saw."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import mcp
from mcp.client.streamable_http import streamable_http_client


async def sample(_context, _params):
    content = mcp.types.TextContent(type="text", text="sampled here")
    return mcp.types.CreateMessageResult(role="assistant", model="none", content=content)


@asynccontextmanager
async def connect(job):
    target = job.get("url") or mcp.StdioServerParameters(
        command=job["command"], args=["stdio"], env=job["env"]
    )
    if hasattr(mcp, "Client"):
        async with mcp.Client(target, sampling_callback=sample) as client:
            yield client
        return
    transport = streamable_http_client(target) if "url" in job else mcp.stdio_client(target)
    async with (
        transport as streams,
        mcp.ClientSession(*streams[:2], sampling_callback=sample) as session,
    ):
        await session.initialize()
        yield session


async def main(job):
    async with connect(job) as client:
        tools = (await client.list_tools()).tools
        prompts = (await client.list_prompts()).prompts
        resources = (await client.list_resources()).resources
        results = await asyncio.gather(*(client.call_tool(*call) for call in job["calls"]))
        read = await client.read_resource(resources[0].uri)
        seen = {
            "stateless": getattr(client, "protocol_version", None) == "2026-07-28",
            "tools": [tool.name for tool in tools],
            "prompts": len(prompts),
            "read": len(read.contents),
            "results": [result.model_dump(mode="json", by_alias=True) for result in results],
        }
    print(json.dumps(seen))


asyncio.run(main(json.loads(sys.argv[1])))
