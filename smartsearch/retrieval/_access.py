"""The guard in front of both of our servers: who may ask, and how long an upload may take."""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from smartsearch.retrieval._http import LOOPBACK

# Writes a status and a reason in the form that a server's clients know.
Refuse = Callable[[int, str], Response]


@dataclass(frozen=True)
class Guard:
    """Demands the key. With no key, it still keeps out web pages in the operator's browser.

    `address` is the one that the server listens on.
    """

    app: ASGIApp
    key: str
    address: str
    refuse: Refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_open = scope["type"] != "http" or scope["path"] == "/health"
        refusal = None if is_open else self._refusal(Headers(scope=scope))
        respond = refusal or self.app
        await respond(scope, receive, send)

    def _refusal(self, headers: Headers) -> Response | None:
        if self.key:
            sent = headers.get("Authorization", "").encode("latin-1")
            if secrets.compare_digest(sent, f"Bearer {self.key}".encode()):
                return None
            return self.refuse(401, "Send `Authorization: Bearer <key>`.")
        urls = headers.getlist("Origin")
        if ip_address(self.address).is_loopback:
            urls.append(f"//{headers.get('Host', '')}")
        if all(map(self._is_local, urls)):
            return None
        return self.refuse(403, "To serve web pages or another host name, set serve.token_env.")

    def _is_local(self, url: str) -> bool:
        try:
            return urlsplit(url).hostname in (*LOOPBACK, self.address)
        except ValueError:
            return False


@dataclass(frozen=True)
class UploadDeadline:
    """Passes a request on once its whole body has come, and refuses one that takes too long."""

    app: ASGIApp
    seconds: float
    refuse: Refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        try:
            async with asyncio.timeout(self.seconds):
                body = await Request(scope, receive).body()
        except ClientDisconnect:
            return None
        except TimeoutError:
            reason = f"The upload took longer than serve.max_seconds={self.seconds}."
            refusal = self.refuse(408, reason)
            refusal.headers["Connection"] = "close"
            return await refusal(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self.app(scope, replay, send)
