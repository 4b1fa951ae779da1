"""Prefect's server, with a retry for requests that fail with SQLITE_BUSY.

Many of Prefect's requests read and then write in one transaction. If a running flow writes in between, SQLite fails
immediately, regardless of its timeout, and Prefect returns 503. Prefect's client retries, but its UI does not.
"""

import asyncio
import random
import sys
import time
from http import HTTPStatus

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

RETRY_TIMEOUT_SECONDS = 60.0
MAX_BACKOFF_SECONDS = 0.2


class BusyRetryMiddleware:
    """ASGI middleware that discards a 503 response and retries the request, for up to `timeout_seconds`."""

    def __init__(self, app: ASGIApp, *, timeout_seconds: float = RETRY_TIMEOUT_SECONDS) -> None:
        self._app, self._timeout_seconds = app, timeout_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            return await self._app(scope, receive, send)
        received: list[Message] = []
        deadline = time.monotonic() + self._timeout_seconds
        while time.monotonic() < deadline:
            if await self._try_request(scope, _replay_messages(received, receive), send):
                return None
            await asyncio.sleep(random.uniform(0, MAX_BACKOFF_SECONDS))
        return await self._app(scope, _replay_messages(received, receive), send)

    async def _try_request(self, scope: Scope, receive: Receive, send: Send) -> bool:
        is_busy = False

        async def send_unless_busy(message: Message) -> None:
            nonlocal is_busy
            is_busy = is_busy or message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE
            if not is_busy:
                await send(message)

        try:
            await self._app(dict(scope), receive, send_unless_busy)
        except Exception:  # Starlette re-raises an error after it has sent the response.
            if not is_busy:
                raise
        return not is_busy


def _replay_messages(received: list[Message], receive: Receive) -> Receive:
    """Return a `receive` that first replays the messages in `received`, and appends new ones to it."""
    buffered = iter(list(received))

    async def replay() -> Message:
        if (message := next(buffered, None)) is None:
            received.append(message := await receive())
        return message

    return replay


if __name__ == "__main__":
    from prefect.server.api.server import create_app

    uvicorn.run(
        BusyRetryMiddleware(create_app(final=True)), host=sys.argv[1], port=int(sys.argv[2]), log_level="warning"
    )
