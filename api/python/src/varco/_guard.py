"""What the ASGI and the WSGI middleware share."""

import ipaddress
import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from http import HTTPStatus
from http.cookies import SimpleCookie
from typing import NamedTuple, Protocol

from ._answers import Decision, Error, Header, InvalidError, Json
from ._nodes import log
from ._settings import UNCHECKED

# It is forward-auth's too.
DEFAULT_MAX_DELAY = 2.0
# The characters that a path may have without an escape.
SAFE_IN_PATH = "/:@!$&'()*+,;="

_PROBLEM_TYPES = "https://iana.org/assignments/http-problem-types#"


class Refusal(NamedTuple):
    """The answer for an end user whose request goes no further."""

    status: HTTPStatus
    headers: list[Header]
    body: bytes


class DjangoResponse(Protocol):
    """Unlike Flask's and Starlette's, it is no application, so the middleware sends it."""

    status_code: int
    cookies: SimpleCookie

    @property
    def content(self) -> bytes: ...

    def items(self) -> Iterable[Header]: ...


def from_django(response: DjangoResponse) -> Refusal:
    cookies = [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
    headers = [*response.items(), *cookies]
    return Refusal(HTTPStatus(response.status_code), headers, response.content)


def text_of(raw: bytes) -> str:
    """Nothing makes an end user send UTF-8, and what is not must still be counted."""
    return raw.decode(errors="replace")


@lru_cache(maxsize=1024)
def peer_of(address: str) -> str:
    """Takes a connection without an IP address, such as a Unix socket's, for one from this machine.

    With no ip at all, it would meet no limit that counts by ip.
    """
    try:
        ipaddress.ip_address(address)
    except ValueError:
        return "127.0.0.1"
    return address


def not_among(names: Iterable[str], headers: Sequence[Header]) -> list[Header]:
    """A header that the application sets itself wins."""
    taken = {name.lower() for name in names}
    return [header for header in headers if header[0].lower() not in taken]


def denial(decision: Decision) -> Refusal:
    """Gives the problem that forward-auth does, which names no hidden limit."""
    kind, title = "quota-exceeded", "Quota Exceeded"
    if decision.reason == "partitioned":
        kind, title = "temporary-reduced-capacity", "Temporary Reduced Capacity"
    violated = [
        one.name for one in decision.limits if not (one.allowed or one.hidden or one.shadow)
    ]
    problem: Json = {
        "type": _PROBLEM_TYPES + kind,
        "title": title,
        "status": decision.status,
        "detail": decision.detail,
        "reason": decision.reason,
        "retry_after_ms": round(decision.retry_after * 1000),
        "violated-policies": violated,
    }
    if decision.subreason:
        problem["subreason"] = decision.subreason
    return _refusal(problem, [])


def failure(error: Error) -> Refusal:
    """Keeps the error from the end user, since it may name a node or a hidden limit."""
    status, detail, headers = HTTPStatus.SERVICE_UNAVAILABLE, UNCHECKED, [("Retry-After", "1")]
    if isinstance(error, InvalidError):
        # An outage is logged once, by its heartbeats. This has no other trace.
        log.warning("a request could not be checked: %r", error)
        status, headers = HTTPStatus.BAD_REQUEST, []
        detail = "The request cannot be checked against the rate limit."
    problem = {"type": "about:blank", "title": status.phrase, "status": status, "detail": detail}
    return _refusal(problem, headers)


def _refusal(problem: Json, headers: list[Header]) -> Refusal:
    body = json.dumps(problem).encode()
    framing = [("Content-Type", "application/problem+json"), ("Content-Length", str(len(body)))]
    return Refusal(HTTPStatus(problem["status"]), framing + headers, body)
