"""The two clients. Each call is defined once, in _calls or _billing, and becomes a method here."""

import asyncio
import inspect
import ssl
import weakref
from collections.abc import (
    AsyncIterator,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from . import _billing, _calls, _loop, _threads
from ._answers import Attributes, Error, Units
from ._billing import Page
from ._calls import DEFAULT_TTL, Call, Incoming, Request, T
from ._nodes import L, PerProcess, Region
from ._reservation import PendingReservation, Reservation
from ._settings import Settings, WhenUnanswered, endpoints_of

P = ParamSpec("P")
Method = TypeVar("Method", bound=Callable[..., object])


def _described_as(build: Callable[..., object], method: Method) -> Method:
    """Has `help` and `mock.create_autospec` see the call's own name, text and parameters."""
    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    parameters = [first, *inspect.signature(build).parameters.values()]
    method.__name__ = method.__qualname__ = build.__name__
    method.__doc__ = build.__doc__
    method.__dict__["__signature__"] = inspect.Signature(parameters)
    return method


def _blocking(build: Callable[P, Call[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._send(build(*args, **kwargs))

    return _described_as(build, method)


def _blocking_pages(
    build: Callable[P, Call[Page[T]]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        call: Call[Page[T]] | None = build(*args, **kwargs)
        while call:
            page = self._send(call)
            yield from page.entries
            call = page.next

    return _described_as(build, method)


def _awaited(
    build: Callable[P, Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._send(build(*args, **kwargs))

    return _described_as(build, method)


def _awaited_pages(
    build: Callable[P, Call[Page[T]]],
) -> Callable[Concatenate["AsyncClient", P], AsyncIterator[T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        call: Call[Page[T]] | None = build(*args, **kwargs)
        while call:
            page = await self._send(call)
            for entry in page.entries:
                yield entry
            call = page.next

    return _described_as(build, method)


class _Base(Generic[L]):
    _new_link: Callable[[Region], L]

    def __init__(
        self,
        addrs: str | Iterable[str],
        *,
        token: str | None = None,
        tls: ssl.SSLContext | bool = False,
        when_unanswered: WhenUnanswered = "fail",
        timeout: float = 3.0,
        silence: float = 1.0,
    ) -> None:
        """Connects at the first call, so it fails only on a mistake in its arguments.

        Args:
            addrs: The HTTP ports of some nodes of one region, as HOST[:PORT].
            token: The API token, or a named one.
            tls: True to trust the system's authorities, or a context of your own.
            when_unanswered: What becomes of a check or a reserve that no node answers.
            timeout: The seconds that a call may take on all the nodes that it tries.
            silence: The seconds without a heartbeat after which a node's calls go to another.
        """
        self._settings = Settings(
            endpoints_of(addrs, token, tls), when_unanswered, timeout, silence
        )
        self._links = PerProcess(self._settings, self._new_link)
        weakref.finalize(self, self._links.close)

    def _fall_back(self, call: Call[T], error: Error) -> T:
        if call.fall_back is None:
            raise error
        return call.fall_back(self._settings.decide_instead(error))


class Client(_Base[_threads.Link]):
    """Talks to one region. Threads may share it, and it goes on working after a fork."""

    _new_link = _threads.Link

    check = _blocking(_calls.check)
    check_batch = _blocking(_calls.check_batch)
    limits = _blocking(_calls.limits)
    charge = _blocking(_calls.charge)
    settle = _blocking(_calls.settle)
    extend = _blocking(_calls.extend)
    take_blocks = _blocking(_calls.take_blocks)
    return_blocks = _blocking(_calls.return_blocks)

    bucket = _blocking(_billing.bucket)
    reset = _blocking(_billing.reset)
    grant = _blocking(_billing.grant)
    revoke_grant = _blocking(_billing.revoke_grant)
    set_override = _blocking(_billing.set_override)
    delete_override = _blocking(_billing.delete_override)
    overrides = _blocking_pages(_billing.overrides)
    usage = _blocking_pages(_billing.usage)

    def reserve(
        self,
        attributes: Attributes | None = None,
        *,
        cost: int | None = None,
        units: Units | None = None,
        rates: Mapping[str, str] | None = None,
        incoming: Incoming | None = None,
        wait: float = 0,
        ttl: float = DEFAULT_TTL,
    ) -> Reservation:
        """Holds units and slots until they are settled, or for `ttl` seconds.

        In a `with` block, the reservation extends itself, and is settled when the block ends.
        """
        request = Request(
            attributes=attributes or {}, cost=cost, units=units, rates=rates, incoming=incoming
        )
        return Reservation(self._send(_calls.reserve(request, ttl, wait)), ttl, self._send)

    def identify_headers(self) -> Sequence[str]:
        """Names the headers that the policy reads, in lower case, as a node last told."""
        known = self._links.get().region.identify_headers
        return self._send(_calls.HEARTBEAT) if known is None else known

    def close(self) -> None:
        """Ends the calls in flight, and closes the connections."""
        self._links.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, call: Call[T]) -> T:
        try:
            return self._links.get().send(call)
        except Error as error:
            return self._fall_back(call, error)


class AsyncClient(_Base[_loop.Link]):
    """Client, for asyncio. It may be made before there is a loop, and used on several."""

    _new_link = _loop.Link

    check = _awaited(_calls.check)
    check_batch = _awaited(_calls.check_batch)
    limits = _awaited(_calls.limits)
    charge = _awaited(_calls.charge)
    settle = _awaited(_calls.settle)
    extend = _awaited(_calls.extend)
    take_blocks = _awaited(_calls.take_blocks)
    return_blocks = _awaited(_calls.return_blocks)

    bucket = _awaited(_billing.bucket)
    reset = _awaited(_billing.reset)
    grant = _awaited(_billing.grant)
    revoke_grant = _awaited(_billing.revoke_grant)
    set_override = _awaited(_billing.set_override)
    delete_override = _awaited(_billing.delete_override)
    overrides = _awaited_pages(_billing.overrides)
    usage = _awaited_pages(_billing.usage)

    def reserve(
        self,
        attributes: Attributes | None = None,
        *,
        cost: int | None = None,
        units: Units | None = None,
        rates: Mapping[str, str] | None = None,
        incoming: Incoming | None = None,
        wait: float = 0,
        ttl: float = DEFAULT_TTL,
    ) -> PendingReservation:
        """Holds units and slots until they are settled, or for `ttl` seconds.

        In an `async with` block, the reservation extends itself, and is settled when that ends.
        """
        request = Request(
            attributes=attributes or {}, cost=cost, units=units, rates=rates, incoming=incoming
        )
        call = _calls.reserve(request, ttl, wait)
        return PendingReservation(call, ttl, units or {}, self._send, self._run_to_its_end)

    async def identify_headers(self) -> Sequence[str]:
        """Names the headers that the policy reads, in lower case, as a node last told."""
        known = self._links.get().region.identify_headers
        return await self._send(_calls.HEARTBEAT) if known is None else known

    async def aclose(self) -> None:
        """Lets this loop's settles finish, ends the other calls, and closes the connections."""
        if not self._links.is_open():
            self._links.close()
            return
        sender = self._links.get().sender()
        try:
            await sender.finish_errands()
        finally:
            self._links.close()
        await sender.until_closed()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _run_to_its_end(self, errand: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return self._links.get().sender().run_to_its_end(errand)

    async def _send(self, call: Call[T]) -> T:
        try:
            return await self._links.get().sender().send(call)
        except Error as error:
            return self._fall_back(call, error)
