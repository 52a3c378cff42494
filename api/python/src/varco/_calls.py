"""The calls of the Limiter service, as values that either client can send.

The nodes validate each request, so that there is one set of rules.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import Generic, TypedDict, TypeVar
from uuid import UUID

from ._answers import (
    Amendment,
    Attributes,
    Block,
    Decision,
    Header,
    InvalidError,
    Json,
    Limit,
    Standing,
    Units,
)

T = TypeVar("T")

MAX_REQUEST_BYTES = 1 << 20
DEFAULT_TTL = 60.0


class Rank(IntEnum):
    """The kinds of call, in the order in which an overloaded node sheds them."""

    BATCH = 0
    SINGLE = 1
    SETTLEMENT = 2
    NEVER_SHED = 3


@dataclass(slots=True)
class Call(Generic[T]):
    path: str
    body: bytes
    """Empty for a GET."""
    read: Callable[[Json, bool], T]
    """Takes the answer, and whether the call was resent."""
    rank: Rank = Rank.SINGLE
    repeatable: bool = True
    """It may go to another node after one that could have acted on it."""
    wait: float = 0.0
    fall_back: Callable[[Decision], T] | None = None
    """Makes the result from what `when_unanswered` decides. None if that does not apply."""


class Incoming(TypedDict):
    """An end user's request, in which the policy's `identify` finds attributes."""

    peer: str
    method: str
    path: str
    """As it was sent, with its percent-escapes."""
    host: str
    headers: Sequence[Header]
    """Only those that `identify_headers` names are needed."""


class Request(TypedDict, total=False):
    """The arguments of a check."""

    attributes: Attributes
    cost: int | None
    units: Units | None
    rates: Mapping[str, str] | None
    incoming: Incoming | None


def _as_json(value: object) -> object:
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise ValueError(f"{value} has no time zone")
        return value.isoformat()
    raise TypeError(f"a {type(value).__name__} is neither text nor a number")


_encoder = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_as_json)


def encode(fields: Mapping[str, object]) -> bytes:
    """Returns a request's body, without the fields that are None."""
    try:
        body = _encoder.encode({name: v for name, v in fields.items() if v is not None}).encode()
    except (TypeError, ValueError) as error:
        raise InvalidError(f"the request cannot be sent: {error}") from None
    if len(body) > MAX_REQUEST_BYTES:
        raise InvalidError(f"the request may have at most {MAX_REQUEST_BYTES} bytes")
    return body


def millis(name: str, seconds: float) -> int:
    if not isinstance(seconds, int | float) or not 0 <= seconds < math.inf:
        raise InvalidError(f"{name}: expected a number of seconds, not {seconds!r}")
    return math.ceil(seconds * 1000)


def _fields(
    attributes: Attributes | None = None,
    cost: int | None = None,
    units: Units | None = None,
    rates: Mapping[str, str] | None = None,
    incoming: Incoming | None = None,
) -> Json:
    fields: Json = {"attributes": attributes or {}}
    if cost is not None:
        fields["cost"] = cost
    if units:
        fields["units"] = units
    if rates:
        fields["rates"] = rates
    if incoming:
        lines = [{"name": name, "value": value} for name, value in incoming["headers"]]
        fields["incoming"] = {**incoming, "headers": lines}
    return fields


def _fields_of(request: Request) -> Json:
    for name in request:
        if name not in Request.__annotations__:
            raise InvalidError(f"{name}: a request has only {', '.join(Request.__annotations__)}")
    return _fields(**request)


def _as_is(decision: Decision) -> Decision:
    return decision


def _deciding(path: str, fields: Json, wait: float) -> Call[Decision]:
    wait = millis("wait", wait) / 1000
    return Call(path, encode(fields), Decision.read, wait=wait, fall_back=_as_is)


CHECK_PATH = "/v1/check"


def check(
    attributes: Attributes | None = None,
    *,
    cost: int | None = None,
    units: Units | None = None,
    rates: Mapping[str, str] | None = None,
    incoming: Incoming | None = None,
    wait: float = 0,
) -> Call[Decision]:
    """Takes a request's cost, 1 by default, from every limit that it meets, or from none.

    With `wait`, the node holds it for up to that many seconds until it can pass.
    """
    return _deciding(CHECK_PATH, _fields(attributes, cost, units, rates, incoming), wait)


def reserve(request: Request, ttl: float, wait: float) -> Call[Decision]:
    return _deciding("/v1/reserve", _fields(**request) | {"ttl_ms": millis("ttl", ttl)}, wait)


def _read_decisions(answer: Json, resent: bool) -> list[Decision]:
    return [Decision.read(fields, resent) for fields in answer["decisions"]]


def batch_of(checks: Sequence[bytes]) -> Call[list[Decision]]:
    body = b'{"checks":[%b]}' % b",".join(checks)
    return Call("/v1/check/batch", body, _read_decisions, Rank.BATCH)


def check_batch(requests: Iterable[Request]) -> Call[list[Decision]]:
    """Decides up to 1,000 checks, each on its own. If one is invalid, none is decided."""
    checks = [_fields_of(request) for request in requests]
    return Call(
        "/v1/check/batch",
        encode({"checks": checks}),
        _read_decisions,
        Rank.BATCH,
        fall_back=lambda decision: [decision] * len(checks),
    )


def _read_standing(answer: Json, _resent: bool) -> Standing:
    left = [Limit.read(limit) for limit in answer["limits"]]
    return Standing(answer["allowed"], answer["degraded"], left)


def limits(
    attributes: Attributes | None = None,
    *,
    cost: int | None = None,
    units: Units | None = None,
    rates: Mapping[str, str] | None = None,
    incoming: Incoming | None = None,
) -> Call[Standing]:
    """Tells what is left of each limit that a request meets, and takes nothing."""
    body = encode(_fields(attributes, cost, units, rates, incoming))
    return Call("/v1/limits", body, _read_standing)


def charge(
    attributes: Attributes | None = None,
    *,
    cost: int | None = None,
    units: Units | None = None,
    rates: Mapping[str, str] | None = None,
    incoming: Incoming | None = None,
    id: str | None = None,
) -> Call[Decision]:
    """Records usage after the fact, and never denies. A negative amount is a refund.

    With an `id` it counts once for five minutes, so it goes to another node if one fails. Without,
    it is sent once, and must not be repeated after an error that has `maybe_counted`.
    """
    if id == "":
        # A node would take it for a charge without one, and count every try.
        raise InvalidError("id: must not be empty")
    body = encode(_fields(attributes, cost, units, rates, incoming) | {"id": id})
    return Call(
        "/v1/charge",
        body,
        lambda answer, _resent: Decision.read(answer, resent=False),
        Rank.SETTLEMENT,
        repeatable=id is not None,
    )


def _read_amendment(answer: Json, _resent: bool) -> Amendment:
    return Amendment(answer["changed"], answer["degraded"], answer["expired"])


def settle(reservation: str, units: Units | None = None) -> Call[Amendment]:
    """Ends a reservation with what was really used. A unit left out is charged as it was held."""
    body = encode({"reservation": reservation, "units": units})
    return Call("/v1/settle", body, _read_amendment, Rank.SETTLEMENT)


def extend(reservation: str, ttl: float = DEFAULT_TTL) -> Call[Amendment]:
    """Makes a reservation run out `ttl` seconds from now."""
    body = encode({"reservation": reservation, "ttl_ms": millis("ttl", ttl)})
    return Call("/v1/extend", body, _read_amendment, Rank.SETTLEMENT)


def _read_blocks(answer: Json, _resent: bool) -> list[Block]:
    return [
        Block(block["checks"], block.get("token", ""), block.get("error", {}).get("detail", ""))
        for block in answer["blocks"]
    ]


def take_blocks(wanted: Iterable[tuple[Request, int]]) -> Call[list[Block]]:
    """Sets aside up to so many repetitions of each check, for the caller to admit by itself."""
    blocks = [{"check": _fields_of(request), "checks": most} for request, most in wanted]
    return Call("/v1/blocks/take", encode({"blocks": blocks}), _read_blocks, Rank.BATCH)


def return_blocks(spent: Iterable[tuple[Block, int]]) -> Call[None]:
    """Says how many checks each block admitted. After a second, a block is charged in full."""
    blocks = [{"token": block.token, "used": used} for block, used in spent if block.token]
    return Call("/v1/blocks/return", encode({"blocks": blocks}), lambda *_: None, Rank.SETTLEMENT)


HEARTBEAT: Call[Sequence[str]] = Call(
    "/v1/heartbeat", b"", lambda answer, _resent: answer["identify_headers"], Rank.NEVER_SHED
)
