"""What the inspector and the asyncio door assume of the servers and loops that host them."""

import asyncio
import socket
import sys
import urllib.parse

import fastapi
import httpx
import pytest
import trio

from fsm_actors import Chart
from fsm_actors import open_world as open_trio_world
from fsm_actors.asyncio import call_asyncio, open_world
from fsm_actors.inspector import Inspector, serve_inspector, serving


async def test_a_mounted_inspector_words_its_own_errors(paused_world):
    inspector, app = Inspector(paused_world), fastapi.FastAPI()
    app.mount("/inspector", inspector)
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(app),
        base_url="http://localhost/inspector",
        params={"token": inspector.token},
    ) as page:
        refused, missing = await page.post("/command"), await page.get("/nothing")
    assert refused.text == "This inspector is read-only. Pass read_only=False."
    assert (refused.status_code, missing.status_code) == (403, 404)
    assert refused.headers["cache-control"] == "no-store"


async def test_a_page_that_leaves_in_the_middle_of_a_command_is_no_error(paused_world):
    inspector = Inspector(paused_world, read_only=False)
    messages = [
        {"type": "http.request", "body": b'{"command": "resume"}', "more_body": True},
        {"type": "http.disconnect"},
    ]

    async def receive():
        return messages.pop(0)

    async def send(message):
        pass

    headers = [(b"host", b"localhost"), (b"x-inspector-token", inspector.token.encode())]
    scope = {"type": "http", "method": "POST", "path": "/command", "query_string": b""}
    await inspector(scope | {"headers": headers}, receive, send)
    assert (messages, paused_world.paused) == ([], True)


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="It has no such limit here.")
async def test_a_page_that_stops_reading_does_not_hold_up_the_shutdown(monkeypatch):
    monkeypatch.setattr(serving, "_STALL_MILLISECONDS", 300)
    chart = Chart("wordy")
    chart.add_state("idle")
    async with open_trio_world(paused=True) as world:
        world.spawn(chart, name="x" * 2**24)
        async with serve_inspector(world) as address:
            url = urllib.parse.urlsplit(address)
            page = await trio.open_tcp_stream(url.hostname, url.port)
            request = f"GET /frame?{url.query} HTTP/1.1\r\nhost: localhost\r\n\r\n"
            await page.send_all(request.encode())
            answer = await page.receive_some(12)
    await page.aclose()
    assert answer == b"HTTP/1.1 200"


def test_a_world_left_open_on_one_loop_is_an_error_on_another():
    async def second_world():
        async with open_world():
            pass

    with asyncio.Runner() as first, asyncio.Runner() as second:
        block = open_world()
        first.run(block.__aenter__())
        with pytest.raises(RuntimeError, match="another asyncio loop"):
            second.run(second_world())
        first.run(block.__aexit__(None, None, None))


@pytest.mark.skipif(sys.version_info < (3, 12), reason="Eager tasks came with Python 3.12.")
def test_asyncio_code_never_runs_inside_a_trio_task_even_with_eager_tasks():
    async def where():
        return "on trio" if trio.lowlevel.in_trio_task() else "on asyncio"

    chart = Chart("worker")
    for key in ("busy", "on trio", "on asyncio"):
        chart.add_state(key, final=key != "busy")
    chart.add_transition("busy", on="go", do=lambda me, _: me.start_task(call_asyncio, where))
    chart.add_transition("busy", on="on trio", to="on trio")
    chart.add_transition("busy", on="on asyncio", to="on asyncio")

    async def main():
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        async with open_world() as world:
            ref = await world.spawn(chart)
            await ref.send("go")
            await ref.wait_stopped()
            return ref.state

    assert asyncio.run(main()) == "on asyncio"
