"""The client of Varco, a rate limiter.

It never admits more than the nodes do, unless it is told to allow when none answers. It does not
promise that a check is counted only once: one whose node fails before answering is sent to another,
and its decision then has `resent`.
"""

from . import asgi, wsgi
from ._answers import (
    Amendment,
    Block,
    ClosedError,
    Decision,
    DeniedError,
    Error,
    ForbiddenError,
    IncompleteError,
    InvalidError,
    Limit,
    NeedsUpgradeError,
    NotFoundError,
    OverloadedError,
    Standing,
    UnansweredError,
)
from ._billing import Bucket, Credit, Grant, Override, Revocation, UsageRow
from ._calls import Incoming, Request
from ._client import AsyncClient, Client
from ._reservation import AsyncReservation, Reservation

__all__ = [
    "Amendment",
    "AsyncClient",
    "AsyncReservation",
    "Block",
    "Bucket",
    "Client",
    "ClosedError",
    "Credit",
    "Decision",
    "DeniedError",
    "Error",
    "ForbiddenError",
    "Grant",
    "Incoming",
    "IncompleteError",
    "InvalidError",
    "Limit",
    "NeedsUpgradeError",
    "NotFoundError",
    "OverloadedError",
    "Override",
    "Request",
    "Reservation",
    "Revocation",
    "Standing",
    "UnansweredError",
    "UsageRow",
    "asgi",
    "wsgi",
]
