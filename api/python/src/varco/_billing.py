"""The administration that a billing service needs. Its answers are the API's JSON, as it came."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Generic, Literal, TypedDict

from ._answers import Attributes, IncompleteError, InvalidError, Json
from ._calls import Call, Rank, T, encode

PAGE_SIZE = 1000

Amount = int | Decimal | str
"""Under a currency, an int is billionths, and the others are money, such as "12.50"."""


class Credit(TypedDict):
    grant_id: str
    note: str
    granted: int
    spent: int
    revoked: int
    remaining: int
    expires_at: str | None


class Override(TypedDict):
    limit: str
    subject: str
    rate: str
    burst: int
    max: int
    starts_on: int
    block: bool
    expires_at: str | None
    note: str


class Bucket(TypedDict):
    limit: str
    variant: str
    subject: str
    rate: str
    currency: str
    unlimited: bool
    capacity: int
    remaining: int
    used: int
    held: int
    debt: int
    reset_ms: int
    credits: list[Credit]
    override: Override | None
    stale: bool


class Grant(TypedDict):
    applied: bool
    """False if the bucket had taken this id already."""
    bucket: Bucket


class Revocation(TypedDict):
    applied: bool
    """False if nothing was left of the grant."""
    credit: Credit
    bucket: Bucket


class UsageRow(TypedDict):
    attributes: dict[str, str]
    subject: str
    start: str
    end: str
    used: int
    from_credit: int
    denied: int
    unconfirmed: int
    final: bool
    currency: str


@dataclass(slots=True)
class Page(Generic[T]):
    entries: list[T]
    next: "Call[Page[T]] | None"


def _whole(answer: Json, _resent: bool) -> Any:
    return answer


def _admin(route: str, fields: Json, *, repeatable: bool = True) -> Call[Any]:
    return Call(f"/v1/admin/{route}", encode(fields), _whole, Rank.NEVER_SHED, repeatable)


def _pages(route: str, fields: Json, entries: Callable[[Json], list[T]]) -> Call[Page[T]]:
    def read(answer: Json, _resent: bool) -> Page[T]:
        token = answer["next_page_token"]
        following = _pages(route, fields | {"page_token": token}, entries) if token else None
        return Page(entries(answer), following)

    body = encode(fields | {"page_size": PAGE_SIZE})
    return Call(f"/v1/admin/{route}", body, read, Rank.NEVER_SHED)


def _amount(name: str, amount: Amount | None) -> Json:
    # Also a whole one: 50.0 is meant as money, and would be taken for 50 billionths.
    if isinstance(amount, float):
        raise InvalidError(f'{name}: give an int, or money as a Decimal or as "12.50"')
    if isinstance(amount, Decimal):
        amount = f"{amount:f}"
    return {f"{name}_text" if isinstance(amount, str) else name: amount}


def bucket(limit: str, attributes: Attributes) -> Call[Bucket]:
    """Describes one subject's bucket."""
    return _admin("bucket/get", {"limit": limit, "attributes": attributes})


def reset(limit: str, attributes: Attributes) -> Call[Bucket]:
    """Forgets a subject's use and debt. It is sent once, since a repeat would forget more."""
    return _admin("bucket/reset", {"limit": limit, "attributes": attributes}, repeatable=False)


def grant(
    limit: str,
    attributes: Attributes,
    *,
    units: Amount,
    id: str,
    expires_at: datetime | None = None,
    note: str = "",
) -> Call[Grant]:
    """Gives a subject credit. A bucket takes each id once, so use the payment's."""
    credit = {**_amount("units", units), "id": id, "expires_at": expires_at, "note": note}
    return _admin("bucket/grant", {"limit": limit, "attributes": attributes, **credit})


def revoke_grant(
    limit: str, attributes: Attributes, *, id: str, note: str = ""
) -> Call[Revocation]:
    """Takes back what is left of a grant."""
    fields = {"limit": limit, "attributes": attributes, "id": id, "note": note}
    return _admin("bucket/revoke", fields)


def set_override(
    limit: str,
    attributes: Attributes,
    *,
    rate: str | None = None,
    burst: Amount | None = None,
    max: int | None = None,
    starts_on: int | None = None,
    block: bool = False,
    expires_at: datetime | None = None,
    note: str = "",
) -> Call[Override]:
    """Gives a subject its own numbers, or blocks it."""
    numbers = {"rate": rate, **_amount("burst", burst), "max": max, "starts_on": starts_on}
    rest = {"block": block, "expires_at": expires_at, "note": note}
    return _admin("override/set", {"limit": limit, "attributes": attributes, **numbers, **rest})


def delete_override(
    limit: str, attributes: Attributes, *, only: Literal["block", "numbers"] | None = None
) -> Call[Override | None]:
    """Lifts a subject's block, or else deletes its numbers, and returns what it still has."""
    body = encode({"limit": limit, "attributes": attributes, "only": only})
    return Call(
        "/v1/admin/override/delete",
        body,
        lambda answer, _resent: answer["remaining"],
        Rank.NEVER_SHED,
        # A repeat would delete the numbers beneath a block, or say that there had been nothing.
        repeatable=False,
    )


def overrides(limit: str | None = None) -> Call[Page[Override]]:
    """Iterates over the overrides of one limit, or of all."""
    return _pages("override/list", {"limit": limit}, lambda answer: answer["overrides"])


def usage(
    limit: str,
    attributes: Attributes | None = None,
    *,
    since: date | None = None,
    until: date | None = None,
    by: Literal["day", "window"] = "day",
    partial: bool = False,
) -> Call[Page[UsageRow]]:
    """Iterates over a limit's usage. Both dates are included, and are in the limit's time zone.

    Unless `partial` is set, it raises IncompleteError if the nodes warn that something is missing.
    """

    def rows(answer: Json) -> list[UsageRow]:
        lacks = list(answer["warnings"])
        if answer["stale"]:
            lacks.append("the node is cut off from its region")
        if lacks and not partial:
            raise IncompleteError("; ".join(lacks))
        found: list[UsageRow] = answer["rows"]
        return found

    span = {"from": _day("since", since), "until": _day("until", until), "by": by}
    return _pages("usage", {"limit": limit, "attributes": attributes, **span}, rows)


def _day(name: str, day: date | None) -> str | None:
    if isinstance(day, datetime):
        raise InvalidError(f"{name}: give a date, since a time's day depends on the zone")
    return None if day is None else str(day)
