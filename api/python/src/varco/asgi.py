"""Middleware for FastAPI, Starlette, Django and any other ASGI application."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from typing import Any
from urllib.parse import quote

from . import _guard
from ._answers import Decision, Error, Header
from ._calls import Incoming, Request
from ._client import AsyncClient
from ._reservation import AsyncReservation

__all__ = ["Middleware"]

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

_WITH_HEADERS = {"http.response.start", "websocket.accept", "websocket.http.response.start"}


def _answer(refusal: _guard.Refusal) -> App:
    async def app(scope: Scope, _receive: Receive, send: Send) -> None:
        kind = "http.response"
        if scope["type"] == "websocket":
            kind = "websocket.http.response"
            if kind not in (scope.get("extensions") or ()):
                await send({"type": "websocket.close"})  # The server then answers 403.
                return
        status, headers = refusal.status.value, _encoded(refusal.headers)
        await send({"type": f"{kind}.start", "status": status, "headers": headers})
        await send({"type": f"{kind}.body", "body": refusal.body})

    return app


def _as_app(own: App | _guard.DjangoResponse) -> App:
    return own if callable(own) else _answer(_guard.from_django(own))


def _failed(error: Error) -> App:
    return _answer(_guard.failure(error))


def _denied(decision: Decision) -> App:
    return _answer(_guard.denial(decision))


class Middleware:
    """Checks each request, and each WebSocket as it opens, by the policy's `identify`.

    The scope's state gets the decision as `varco`, and with `hold` also `varco_reservation`.

    Args:
        describe: Gives a request's own attributes, cost and units, or None to leave it unchecked.
        hold: Reserves with this TTL, in place of a check, until the answer has been sent.
        max_delay: The most seconds that a request waits for a leaky bucket.
        denied: Gives your own refusal, such as a response of Starlette or Django.
        failed: The same, for a request that could not be checked.
    """

    def __init__(
        self,
        app: App,
        limiter: AsyncClient,
        *,
        describe: Callable[[Scope], Request | None] = lambda _: {},
        hold: float = 0,
        max_delay: float = _guard.DEFAULT_MAX_DELAY,
        denied: Callable[[Decision], App | _guard.DjangoResponse] = _denied,
        failed: Callable[[Error], App | _guard.DjangoResponse] = _failed,
    ) -> None:
        if not isinstance(limiter, AsyncClient):
            raise TypeError("the ASGI middleware needs a varco.AsyncClient")
        self._app = app
        self._limiter = limiter
        self._describe = describe
        self._hold = hold
        self._max_delay = max_delay
        self._denied = denied
        self._failed = failed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = self._describe(scope) if scope["type"] in ("http", "websocket") else None
        if request is None:
            await self._app(scope, receive, send)
            return
        try:
            decision, reservation = await self._decide(scope, request)
        except Error as error:
            await _as_app(self._failed(error))(scope, receive, send)
            return
        if decision.headers:
            send = _adding(decision.headers, send)
        if not decision.allowed:
            await _as_app(self._denied(decision))(scope, receive, send)
        elif reservation is None:
            await self._admit(decision, scope, receive, send)
        else:
            async with reservation:
                scope.setdefault("state", {})["varco_reservation"] = reservation
                await self._admit(decision, scope, receive, send)

    async def _decide(self, scope: Scope, own: Request) -> tuple[Decision, AsyncReservation | None]:
        try:
            names = await self._limiter.identify_headers()
        except Error as error:
            limiter = self._limiter
            decision = limiter._settings.decide_instead(error)
            held = AsyncReservation(decision, self._hold, limiter._send, limiter._run_to_its_end)
            return decision, held if self._hold else None
        request: Request = {"incoming": _incoming(scope, names), **own}
        if not self._hold:
            return await self._limiter.check(**request), None
        reservation = await self._limiter.reserve(**request, ttl=self._hold)
        return reservation.decision, reservation

    async def _admit(self, decision: Decision, scope: Scope, receive: Receive, send: Send) -> None:
        if decision.delay:
            await asyncio.sleep(min(decision.delay, self._max_delay))
        scope.setdefault("state", {})["varco"] = decision
        await self._app(scope, receive, send)


def _incoming(scope: Scope, names: Sequence[str]) -> Incoming:
    """Has only the named headers: a cookie that the policy does not read stays in the process."""
    host, headers = "", []
    for raw_name, value in scope["headers"]:
        name = raw_name.decode("latin-1").lower()
        if name == "host":
            host = host or _guard.text_of(value)
        if name in names:
            headers.append((name, _guard.text_of(value)))
    raw_path = scope.get("raw_path") or quote(scope["path"], _guard.SAFE_IN_PATH).encode()
    return {
        "peer": _peer_of(scope),
        "method": scope.get("method", "GET"),
        "path": _guard.text_of(raw_path.partition(b"?")[0]),
        "host": host,
        "headers": headers,
    }


def _peer_of(scope: Scope) -> str:
    """A TCP peer that has hung up has no address, like one on a Unix socket.

    It must not pass for this machine, whose X-Forwarded-For the policy may trust.
    """
    if client := scope.get("client"):
        return _guard.peer_of(client[0])
    server = scope.get("server")
    return "0.0.0.0" if server and server[1] else "127.0.0.1"


def _encoded(headers: Sequence[Header]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode(), value.encode()) for name, value in headers]


def _adding(headers: Sequence[Header], send: Send) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] in _WITH_HEADERS:
            own = list(message.get("headers") or ())
            names = (name.decode("latin-1") for name, _ in own)
            message = {**message, "headers": own + _encoded(_guard.not_among(names, headers))}
        await send(message)

    return send_with_headers
