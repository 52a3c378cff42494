"""A client's options, checked."""

import math
import re
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from ._answers import Decision, Error, ForbiddenError, UnansweredError
from ._http import Endpoint

WhenUnanswered = Literal["fail", "allow", "deny"]

DEFAULT_PORT = 8429
LEAST_SILENCE = 0.02
UNCHECKED = "The rate limit cannot be checked right now. Try again shortly."

_ADDRESS = re.compile(
    r"(?:(?P<scheme>https?)://)?(?:(?P<name>[\w.-]+)|\[(?P<ipv6>[0-9a-f:.]+)\])(?::(?P<port>\d{1,5}))?/?",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class Settings:
    endpoints: tuple[Endpoint, ...]
    when_unanswered: WhenUnanswered
    timeout: float
    silence: float

    def __post_init__(self) -> None:
        if self.when_unanswered not in get_args(WhenUnanswered):
            raise ValueError("when_unanswered must be 'fail', 'allow' or 'deny'")
        if not 0 < self.timeout < math.inf:
            raise ValueError("timeout must be a positive number of seconds")
        if not LEAST_SILENCE <= self.silence < math.inf:
            raise ValueError(f"silence must be at least {LEAST_SILENCE} seconds")

    def decide_instead(self, error: Error) -> Decision:
        """Returns what becomes of a check that failed, or raises its error."""
        is_outage = isinstance(error, UnansweredError | ForbiddenError)
        if self.when_unanswered == "fail" or not is_outage:
            raise error
        resent = isinstance(error, UnansweredError) and error.maybe_counted
        if self.when_unanswered == "allow":
            return Decision(allowed=True, status=200, degraded=True, unanswered=True, resent=resent)
        return Decision(
            allowed=False,
            status=429,
            reason="partitioned",
            detail=UNCHECKED,
            retry_after=1.0,
            headers=[("Retry-After", "1")],
            degraded=True,
            unanswered=True,
            resent=resent,
        )


def endpoints_of(
    addrs: str | Iterable[str], token: str | None, tls: ssl.SSLContext | bool
) -> tuple[Endpoint, ...]:
    listed = addrs.replace(",", " ").split() if isinstance(addrs, str) else list(addrs or ())
    if not listed:
        raise ValueError("addrs needs the address of a node")
    if not isinstance(tls, ssl.SSLContext | bool):
        raise ValueError("tls must be True or an ssl.SSLContext")
    # A token that was read from a file ends in a line break.
    token = (token or "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise ValueError("token must be one word of ASCII")
    headers = f"Authorization: Bearer {token}\r\n" if token else ""
    return tuple({_endpoint_of(addr, headers, tls) for addr in listed})


def _endpoint_of(addr: str, headers: str, tls: ssl.SSLContext | bool) -> Endpoint:
    if "@" in addr:  # The next error would put it in a log.
        raise ValueError("addrs: an address cannot hold a token: set token")
    parts = _ADDRESS.fullmatch(addr.strip().lower())
    if not parts or not 0 < int(parts["port"] or DEFAULT_PORT) < 1 << 16:
        raise ValueError(f"addrs: {addr!r} is not one HOST[:PORT], such as 127.0.0.1:8429")
    if tls and parts["scheme"] == "http":
        raise ValueError(f"addrs: {addr!r} is plain HTTP, but tls is set")
    context = tls if isinstance(tls, ssl.SSLContext) else None
    if not context and (tls or parts["scheme"] == "https"):
        context = ssl.create_default_context()
    host, port = parts["name"] or parts["ipv6"], int(parts["port"] or DEFAULT_PORT)
    authority = f"[{host}]:{port}" if parts["ipv6"] else f"{host}:{port}"
    return Endpoint(host, port, context, f"Host: {authority}\r\n{headers}".encode())
