"""Sending a feed down a WebSocket."""

import asyncio
from contextlib import suppress
from socket import SO_SNDBUF, SOL_SOCKET

from aiohttp import web

from noctule.console.service.feed import Feed

MOST_SOCKETS = 64  # each open page uses two
UNSENT_BYTES = 1 << 16  # the kernel's default send buffer would hold minutes of stale positions
SOCKETS = web.AppKey("sockets", set[asyncio.Transport])


async def relay(request: web.Request, feed: Feed, first: str | None = None) -> web.StreamResponse:
    """Send the feed's messages until the viewer disconnects, or stalls for so long that its queue overflows."""
    transport, sockets = request.transport, request.app[SOCKETS]
    if transport is None or len(sockets) >= MOST_SOCKETS:
        raise web.HTTPServiceUnavailable(reason=f"{MOST_SOCKETS} WebSockets are open already. Close some pages")
    socket = web.WebSocketResponse(compress=False, max_msg_size=1024)
    if not socket.can_prepare(request):
        raise web.HTTPBadRequest(reason="This address is a WebSocket")

    async def send(waiting: asyncio.Queue[str | bytes]) -> None:
        with suppress(ConnectionError):
            while True:
                message = await waiting.get()
                await (socket.send_str(message) if isinstance(message, str) else socket.send_bytes(message))

    transport.get_extra_info("socket").setsockopt(SOL_SOCKET, SO_SNDBUF, UNSENT_BYTES)
    with feed.subscription(on_stalled=transport.abort) as waiting:
        if first:
            waiting.put_nowait(first)
        await socket.prepare(request)
        sockets.add(transport)
        sender = asyncio.create_task(send(waiting))
        try:
            async for _ in socket:  # viewers send no data, but reading answers pings and detects a disconnection
                pass
        finally:
            sender.cancel()
            sockets.discard(transport)
    return socket


async def close_sockets(app: web.Application) -> None:
    for transport in list(app[SOCKETS]):
        transport.abort()
