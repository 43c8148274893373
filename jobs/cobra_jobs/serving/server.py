"""Runs the app under uvicorn."""

import asyncio
import gc
import socket
from collections.abc import Callable
from typing import override

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cobra_jobs.config import Config
from cobra_jobs.errors import JobError
from cobra_jobs.serving.app import create_app
from cobra_jobs.serving.middleware import is_loopback

MAX_CONNECTIONS = 2048
REQUEST_TIMEOUT = 10  # seconds for a request's headers and body to arrive


class ReadTimeoutProtocol(HttpToolsProtocol):
    """Closes a connection that does not deliver a whole request within `REQUEST_TIMEOUT`.

    Uvicorn's only timeout runs from a response to the next byte. A new or half-sent request would
    hold one of the `MAX_CONNECTIONS` indefinitely.
    """

    _read_timer: asyncio.TimerHandle | None = None

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_read_timer()

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        self._start_read_timer()  # also for blank lines, which begin no message
        super().data_received(data)

    @override
    def on_message_begin(self) -> None:
        self._start_read_timer()  # one packet can end a request and begin the next
        super().on_message_begin()

    @override
    def on_message_complete(self) -> None:
        self._cancel_read_timer()
        if self.cycle.response_complete:  # after an early 4xx, uvicorn starts no keep-alive timer
            self._start_read_timer()
        super().on_message_complete()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_read_timer()
        super().connection_lost(exc)

    def _start_read_timer(self) -> None:
        if not self._read_timer:
            self._read_timer = self.loop.call_later(REQUEST_TIMEOUT, self.transport.close)

    def _cancel_read_timer(self) -> None:
        if self._read_timer:
            self._read_timer.cancel()
            self._read_timer = None


def run_server(
    config: Config, host: str, port: int, token: str | None, log: Callable[[str], None]
) -> None:
    """Serve until the process is interrupted.

    Args:
        config: The project's config.
        host: The address to listen on.
        port: The port to listen on.
        token: The bearer token that clients must send. It is required off loopback.
        log: Receives the server's address.
    """
    if not token and not is_loopback(host):
        raise JobError(f"{host} can be reached from other machines. Set COBRA_TOKEN to a secret.")
    address_family, *_ = socket.getaddrinfo(host, port)[0]
    listener = socket.create_server((host, port), family=address_family, backlog=MAX_CONNECTIONS)
    log(f"http://{host}:{port}  (the API is described at /docs)")
    server_config = uvicorn.Config(
        create_app(config, token),
        http=ReadTimeoutProtocol,
        ws="none",
        access_log=False,
        limit_concurrency=MAX_CONNECTIONS,
    )
    gc.freeze()  # each full collection would otherwise walk all of torch's objects
    uvicorn.Server(server_config).run([listener])
