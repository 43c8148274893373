"""ASGI middleware for authentication and latency metrics."""

import re
import secrets
import time
from dataclasses import dataclass
from http import HTTPStatus
from ipaddress import ip_address

from prometheus_client import Histogram
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PUBLIC_PATHS = ("/", "/health", "/ready", "/docs", "/openapi.json")  # they expose no data


def is_loopback(host: str) -> bool:
    """Test whether a host can be reached only from this machine.

    Args:
        host: A name or an IP address.

    Returns:
        Whether it is `localhost` or a loopback address.
    """
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass
class AuthMiddleware:
    """Requires the bearer token or, with none configured, a loopback `Host` header."""

    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        rejection = self._find_rejection(scope) if scope["type"] == "http" else None
        await (rejection or self.app)(scope, receive, send)

    def _find_rejection(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        if not self.token:
            # This stops DNS rebinding, by which a web page could read users' histories.
            host = re.sub(r":\d+$", "", headers.get("host", "")).strip("[]")
            if is_loopback(host):
                return None
            body = {"detail": "Another host name needs COBRA_TOKEN."}
            return JSONResponse(body, HTTPStatus.FORBIDDEN)

        authorization = headers.get("authorization", "").encode("latin-1")
        expected = f"Bearer {self.token}".encode()
        if scope["path"] in PUBLIC_PATHS or secrets.compare_digest(authorization, expected):
            return None
        body = {"detail": "Send the header `Authorization: Bearer TOKEN`."}
        return JSONResponse(body, HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": "Bearer"})


@dataclass
class LatencyMiddleware:
    """Records the time until each response starts, by route and status."""

    app: ASGIApp
    histogram: Histogram

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = time.perf_counter()

        async def send_and_record(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                seconds = time.perf_counter() - start_time
                self.histogram.labels(route, message["status"]).observe(seconds)
            await send(message)

        await self.app(scope, receive, send_and_record)
