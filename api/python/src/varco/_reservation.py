"""Reservations that extend themselves while their block runs, and settle however it ends."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, Protocol, Self

from . import _calls
from ._answers import Amendment, ClosedError, Decision, DeniedError, Error, InvalidError, Units
from ._calls import Call, T
from ._nodes import log

# Two extensions in a row may then fail before the reservation runs out.
EXTENSIONS_IN_TTL = 3


class _Held:
    def __init__(self, decision: Decision, ttl: float) -> None:
        self.decision = decision
        self._ttl = ttl
        self._process = os.getpid()
        self._is_open = bool(decision.reservation)
        self._used: Units | None = None
        """What a settle that got no answer said, for the end of the block to say again."""

    @property
    def allowed(self) -> bool:
        return self.decision.allowed

    def __bool__(self) -> bool:
        return self.allowed

    def _must_settle(self) -> bool:
        # The child of a fork leaves its parent's block too, and the parent's work goes on.
        return self._is_open and self._process == os.getpid()

    def _extension(self) -> Call[Amendment]:
        return _calls.extend(self.decision.reservation, self._ttl)

    def _goes_on_after(self, extension: Amendment | Error) -> bool:
        if isinstance(extension, Error):
            log.warning("a reservation could not be extended: %s", extension)
            return not isinstance(extension, ClosedError)
        if extension.expired and self._is_open:
            log.warning("a reservation ran out, and all that it held was charged")
        return extension.changed or extension.degraded


def _warn_unsettled(error: Error) -> None:
    log.warning("a reservation could not be settled, and will be charged as held: %s", error)


class Reservation(_Held):
    """The answer to `Client.reserve`. Entering its block raises DeniedError if it was denied."""

    def __init__(
        self, decision: Decision, ttl: float, send: Callable[[Call[Amendment]], Amendment]
    ) -> None:
        super().__init__(decision, ttl)
        self._send = send
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        if not self.allowed:
            raise DeniedError(self.decision)
        if self._is_open:
            threading.Thread(target=self._keep_extending, name="varco extend", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._must_settle():
            return
        self._ended.set()
        try:
            self.settle(self._used)
        except Error as error:
            _warn_unsettled(error)

    def settle(self, units: Units | None = None, /, **named: int) -> Amendment:
        """Charges what was really used. A unit left out is charged as it was held."""
        if not self._is_open:
            return Amendment()
        self._used = {**(units or {}), **named}
        try:
            amendment = self._send(_calls.settle(self.decision.reservation, self._used))
        except InvalidError:
            self._used = None
            raise
        self._is_open = False
        self._ended.set()
        return amendment

    def _keep_extending(self) -> None:
        while not self._ended.wait(self._ttl / EXTENSIONS_IN_TTL):
            try:
                outcome: Amendment | Error = self._send(self._extension())
            except Error as error:
                outcome = error
            if not self._goes_on_after(outcome):
                return


class AsyncSend(Protocol):
    def __call__(self, call: Call[T], /) -> Awaitable[T]: ...


class RunToItsEnd(Protocol):
    def __call__(self, errand: Coroutine[Any, Any, T], /) -> asyncio.Task[T]: ...


class AsyncReservation(_Held):
    """The answer to `AsyncClient.reserve`. A cancellation does not stop its settle."""

    def __init__(self, decision: Decision, ttl: float, send: AsyncSend, run: RunToItsEnd) -> None:
        super().__init__(decision, ttl)
        self._send = send
        self._run_to_its_end = run
        self._extender: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        if not self.allowed:
            raise DeniedError(self.decision)
        if self._is_open:
            self._extender = asyncio.create_task(self._keep_extending())
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._extender:
            self._extender.cancel()
        if self._must_settle():
            await asyncio.shield(self._run_to_its_end(self._settle_quietly(self._used)))

    async def settle(self, units: Units | None = None, /, **named: int) -> Amendment:
        """Charges what was really used. A unit left out is charged as it was held."""
        if not self._is_open:
            return Amendment()
        self._used = {**(units or {}), **named}
        return await asyncio.shield(self._run_to_its_end(self._settle(self._used)))

    async def _settle(self, used: Units | None) -> Amendment:
        try:
            amendment = await self._send(_calls.settle(self.decision.reservation, used))
        except InvalidError:
            self._used = None
            raise
        self._is_open = False
        return amendment

    async def _settle_quietly(self, used: Units | None) -> None:
        try:
            await self._settle(used)
        except Error as error:
            _warn_unsettled(error)

    async def _keep_extending(self) -> None:
        while True:
            await asyncio.sleep(self._ttl / EXTENSIONS_IN_TTL)
            try:
                outcome: Amendment | Error = await self._send(self._extension())
            except Error as error:
                outcome = error
            if not self._goes_on_after(outcome):
                return


class PendingReservation:
    """A reserve that has yet to be sent: use `async with`, or `await` it."""

    def __init__(
        self, call: Call[Decision], ttl: float, units: Units, send: AsyncSend, run: RunToItsEnd
    ) -> None:
        self._call = call
        self._ttl = ttl
        self._units = units
        self._send = send
        self._run_to_its_end = run

    def __await__(self) -> Generator[Any, None, AsyncReservation]:
        return self._reserve().__await__()

    async def __aenter__(self) -> AsyncReservation:
        self._entered = await self
        return await self._entered.__aenter__()

    async def __aexit__(self, *_: object) -> None:
        await self._entered.__aexit__()

    async def _reserve(self) -> AsyncReservation:
        start = asyncio.create_task if self._call.wait else self._run_to_its_end
        asking = start(self._ask())
        try:
            return await asyncio.shield(asking)
        except asyncio.CancelledError:
            # A waiter that hangs up takes nothing. Any other reserve may be granted by now.
            if self._call.wait:
                asking.cancel()
            self._run_to_its_end(self._give_back(asking))
            raise

    async def _ask(self) -> AsyncReservation:
        decision = await self._send(self._call)
        return AsyncReservation(decision, self._ttl, self._send, self._run_to_its_end)

    async def _give_back(self, asking: asyncio.Task[AsyncReservation]) -> None:
        try:
            reservation = await asking
            await reservation.settle(dict.fromkeys(self._units, 0))
        except Error as error:
            _warn_unsettled(error)
