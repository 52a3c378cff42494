"""Middleware for Flask, Django and any other WSGI application."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from . import _guard
from ._answers import Decision, Error, Header
from ._calls import Incoming, Request
from ._client import Client
from ._reservation import Reservation

__all__ = ["Middleware"]


def _answer(refusal: _guard.Refusal) -> WSGIApplication:
    def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        start_response(f"{refusal.status.value} {refusal.status.phrase}", refusal.headers)
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [refusal.body]

    return app


def _as_app(own: WSGIApplication | _guard.DjangoResponse) -> WSGIApplication:
    return own if callable(own) else _answer(_guard.from_django(own))


def _failed(error: Error) -> WSGIApplication:
    return _answer(_guard.failure(error))


def _denied(decision: Decision) -> WSGIApplication:
    return _answer(_guard.denial(decision))


class Middleware:
    """Checks each request by the policy's `identify`.

    The environ gets `varco.decision`, and with `hold` also `varco.reservation`.

    Args:
        describe: Gives a request's own attributes, cost and units, or None to leave it unchecked.
        hold: Reserves with this TTL, in place of a check, until the answer has been sent.
        max_delay: The most seconds that a request waits for a leaky bucket.
        denied: Gives your own refusal, such as a response of Flask or Django.
        failed: The same, for a request that could not be checked.
    """

    def __init__(
        self,
        app: WSGIApplication,
        limiter: Client,
        *,
        describe: Callable[[WSGIEnvironment], Request | None] = lambda _: {},
        hold: float = 0,
        max_delay: float = _guard.DEFAULT_MAX_DELAY,
        denied: Callable[[Decision], WSGIApplication | _guard.DjangoResponse] = _denied,
        failed: Callable[[Error], WSGIApplication | _guard.DjangoResponse] = _failed,
    ) -> None:
        if not isinstance(limiter, Client):
            raise TypeError("the WSGI middleware needs a varco.Client")
        self._app = app
        self._limiter = limiter
        self._describe = describe
        self._hold = hold
        self._max_delay = max_delay
        self._denied = denied
        self._failed = failed

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = self._describe(environ)
        if request is None:
            return self._app(environ, start_response)
        try:
            decision, reservation = self._decide(environ, request)
        except Error as error:
            return _as_app(self._failed(error))(environ, start_response)
        if decision.headers:
            start_response = _adding(decision.headers, start_response)
        if not decision.allowed:
            return _as_app(self._denied(decision))(environ, start_response)
        if reservation is None:
            return self._admit(decision, environ, start_response)
        with ExitStack() as ending:
            environ["varco.reservation"] = ending.enter_context(reservation)
            body = self._admit(decision, environ, start_response)
            if hasattr(body, "close"):
                ending.callback(body.close)
            return _Body(body, ending.pop_all())

    def _decide(
        self, environ: WSGIEnvironment, own: Request
    ) -> tuple[Decision, Reservation | None]:
        try:
            names = self._limiter.identify_headers()
        except Error as error:
            decision = self._limiter._settings.decide_instead(error)
            held = Reservation(decision, self._hold, self._limiter._send)
            return decision, held if self._hold else None
        request: Request = {"incoming": _incoming(environ, names), **own}
        if not self._hold:
            return self._limiter.check(**request), None
        reservation = self._limiter.reserve(**request, ttl=self._hold)
        return reservation.decision, reservation

    def _admit(
        self, decision: Decision, environ: WSGIEnvironment, start_response: StartResponse
    ) -> Iterable[bytes]:
        if decision.delay and self._max_delay > 0:
            time.sleep(min(decision.delay, self._max_delay))
        environ["varco.decision"] = decision
        return self._app(environ, start_response)


class _Body:
    """Settles when the server closes the body. A generator would not, had it never been started."""

    def __init__(self, body: Iterable[bytes], ending: ExitStack) -> None:
        self._body = body
        self.close = ending.close

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._body)


def _incoming(environ: WSGIEnvironment, names: Sequence[str]) -> Incoming:
    """Has only the named headers: a cookie that the policy does not read stays in the process."""
    headers = []
    for name in names:
        key = name.upper().replace("-", "_")
        value = environ.get(key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}")
        if value is not None:
            headers.append((name, _text_of(value)))
    path = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
    return {
        "peer": _guard.peer_of(environ.get("REMOTE_ADDR", "")),
        "method": environ["REQUEST_METHOD"],
        "path": quote(path or "/", _guard.SAFE_IN_PATH, "latin-1", "replace"),
        "host": _text_of(environ.get("HTTP_HOST", "")),
        "headers": headers,
    }


def _text_of(value: str) -> str:
    """WSGI gives each byte as one character."""
    return _guard.text_of(value.encode("latin-1", "replace"))


def _adding(headers: Sequence[Header], start_response: StartResponse) -> StartResponse:
    def start_with_headers(
        status: str, own: list[Header], /, exc_info: Any = None
    ) -> Callable[[bytes], object]:
        added = _guard.not_among((name for name, _ in own), headers)
        return start_response(status, own + added, exc_info)

    return start_with_headers
