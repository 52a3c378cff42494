"""What the nodes answer, and the errors of a call. Every duration is in seconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

Json = dict[str, Any]
Header = tuple[str, str]


@dataclass(slots=True)
class Limit:
    """One limit's part in a decision."""

    name: str
    allowed: bool
    """False also for a shadow limit that would have denied."""
    capacity: int
    remaining: int
    reset: float
    """The time until it is full."""
    next: float = 0.0
    """Only from `limits`: the time until `remaining` next rises."""
    variant: str = ""
    unit: str = ""
    currency: str = ""
    """If it is set, the figures are billionths of it."""
    amount: int = 0
    """With a currency: what this call costs."""
    shadow: bool = False
    hidden: bool = False
    """It must not be shown to the end user."""
    unlimited: bool = False

    @classmethod
    def read(cls, fields: Json) -> Self:
        return cls(
            name=fields["name"],
            allowed=fields["allowed"],
            capacity=fields["limit"],
            remaining=fields["remaining"],
            reset=fields["reset_ms"] / 1000,
            next=fields.get("next_ms", 0) / 1000,
            variant=fields.get("variant", ""),
            unit=fields.get("unit", ""),
            currency=fields.get("currency", ""),
            amount=fields.get("amount", 0),
            shadow=fields.get("shadow", False),
            hidden=fields.get("hidden", False),
            unlimited=fields.get("unlimited", False),
        )


@dataclass(slots=True)
class Decision:
    """The answer to a check. It is true if the check was allowed."""

    allowed: bool
    status: int
    """The HTTP status for the end user."""
    reason: str = ""
    subreason: str = ""
    detail: str = ""
    """On a denial: the text for the person who was refused."""
    retry_after: float = 0.0
    """The earliest that the same check would pass; 0 if it did, or never will."""
    delay: float = 0.0
    """How long an allowed request should wait, under a leaky bucket."""
    waited: float = 0.0
    limits: Sequence[Limit] = ()
    unknown_units: Sequence[str] = ()
    """Units that no limit counts. They were ignored, so check their spelling."""
    headers: Sequence[Header] = ()
    """For a check with `incoming`: the headers to give the end user."""
    reservation: str = ""
    degraded: bool = False
    """Some bucket's owner was out of reach."""
    unanswered: bool = False
    """No node decided this: `when_unanswered` did."""
    resent: bool = False
    """A node failed after it was sent this call, and may have counted it too."""

    def __bool__(self) -> bool:
        return self.allowed

    @classmethod
    def read(cls, fields: Json, resent: bool) -> Self:
        return cls(
            allowed=fields["allowed"],
            status=fields["status"],
            reason=fields.get("reason", ""),
            subreason=fields.get("subreason", ""),
            detail=fields.get("detail", ""),
            retry_after=fields["retry_after_ms"] / 1000,
            delay=fields["delay_ms"] / 1000,
            waited=fields.get("waited_ms", 0) / 1000,
            limits=[Limit.read(limit) for limit in fields["limits"]],
            unknown_units=fields.get("unknown_units", ()),
            headers=[(line["name"], line["value"]) for line in fields.get("headers", ())],
            reservation=fields.get("reservation", ""),
            degraded=fields["degraded"],
            resent=resent,
        )


@dataclass(slots=True)
class Standing:
    """What is left for a request."""

    allowed: bool
    """Whether it would pass now."""
    degraded: bool
    limits: Sequence[Limit]

    def __bool__(self) -> bool:
        return self.allowed


@dataclass(slots=True)
class Amendment:
    """What became of a settle or an extension."""

    changed: bool = False
    """False if the reservation had been settled, or had run out."""
    degraded: bool = False
    """The owner is out of reach, and the change is queued for it."""
    expired: bool = False
    """The reservation had run out, and all that it held was charged."""


@dataclass(slots=True)
class Block:
    """Leave to admit some repetitions of one check, until 500 ms after it was asked for."""

    checks: int
    """Zero when there is none to be had. That is no denial: go on with `check`."""
    token: str
    error: str


Attributes = Mapping[str, str | int]
Units = Mapping[str, int]


class Error(Exception):
    """The base of this package's errors."""


class InvalidError(Error, ValueError):
    """A fault in the request, which the message names. Nothing was taken."""


class NotFoundError(Error, LookupError):
    """There is no such override or grant."""


class ForbiddenError(Error):
    """The nodes refuse the token, or its absence."""


class NeedsUpgradeError(Error):
    """The call needs an upgrade of the nodes to finish."""


class ClosedError(Error):
    """The client is closed."""


class UnansweredError(Error):
    """No node answered."""

    maybe_counted = False
    """A node was sent the call, so it may have taken effect."""


class OverloadedError(UnansweredError):
    """There was no room for the call. It took no effect, so repeat it after a pause."""


class IncompleteError(Error):
    """An export of usage lacks something, which the message names."""


class DeniedError(Error):
    """The block of a reservation was entered, and the reservation had been denied."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        return self.decision.detail
