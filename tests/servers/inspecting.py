"""Asks an inspector what its page would, with no browser."""

import contextlib

import httpx

from fsm_actors.inspector import serve_inspector


class Page(httpx.AsyncClient):
    async def frame(self, **query):
        return (await self.get("/frame", params=query)).raise_for_status().json()

    async def frame_at(self, tick, **query):
        while (frame := await self.frame(at=tick, **query))["progress"]:
            pass
        return frame

    async def actor(self, who):
        return (await self.frame(actor=who))["actor"]

    async def command(self, command, **details):
        return await self.post("/command", json={"command": command, **details})


def page_of(inspector):
    headers = {"x-inspector-token": inspector.token}
    return Page(
        transport=httpx.ASGITransport(inspector), base_url="http://localhost", headers=headers
    )


def page_at(address):
    base, token = address.split("/?token=")
    return Page(base_url=base, headers={"x-inspector-token": token}, trust_env=False)


@contextlib.asynccontextmanager
async def served(world):
    async with serve_inspector(world) as address, page_at(address) as page:
        yield page


def data_of(actor):
    return {field["name"]: field["text"] for field in actor["data"]}
