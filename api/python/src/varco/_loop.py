"""Sends calls from an event loop."""

import asyncio
import contextlib
import time
from collections.abc import Coroutine
from typing import Any, cast

from ._answers import ClosedError, Error, OverloadedError
from ._batch import Outcome, Queue, Waiter, can_share
from ._calls import Call, T
from ._http import LONGEST_IDLE, Response, parse, time_left
from ._nodes import Node, Region
from ._route import Route

# With this many batches in flight, later checks gather.
MAX_SENDERS = 16
# Further calls wait for a connection. Those with `wait` are not counted: the nodes bound them.
MAX_CONNECTIONS = 128
MAX_QUEUED_CALLS = 16 << 10


class _Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, node: Node, opened: set["_Connection"]) -> None:
        self._node = node
        self._opened = opened
        self._loop = asyncio.get_running_loop()
        self._received = bytearray()
        self._answer: asyncio.Future[Response] | None = None
        self._last_used = time.monotonic()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._node.connections.add(self)
        self._opened.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._node.connections.discard(self)
        self._opened.discard(self)
        self._fail(ConnectionError(exc or "the connection was closed"))

    def data_received(self, data: bytes) -> None:
        if not self._answer or self._answer.done():
            self.close()
            return
        self._received += data
        try:
            if response := parse(self._received):
                self._received.clear()
                self._answer.set_result(response)
        except ConnectionError as error:
            self._fail(error)

    async def exchange(self, request: bytes, timeout: float) -> Response:
        self._last_used = time.monotonic()
        self._answer = self._loop.create_future()
        self._transport.write(request)
        timer = self._loop.call_later(timeout, self._time_out)
        try:
            return await self._answer
        finally:
            timer.cancel()

    def is_usable(self) -> bool:
        idle = time.monotonic() - self._last_used
        return idle <= LONGEST_IDLE and not self._transport.is_closing()

    def abort(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop is closed.
            self._loop.call_soon_threadsafe(self.close)

    def close(self) -> None:
        if self in self._opened:
            self._transport.abort()

    def _time_out(self) -> None:
        self._fail(TimeoutError("timed out"))

    def _fail(self, error: OSError) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_exception(error)


class _Sender:
    """The connections of one event loop."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._loop = asyncio.get_running_loop()
        self._opened: set[_Connection] = set()
        self._idle: dict[Node, list[_Connection]] = {node: [] for node in region.nodes}
        self._room = asyncio.Semaphore(MAX_CONNECTIONS)
        self._calls = 0
        self._queue = Queue(region.settings.timeout)
        self._senders: set[asyncio.Task[None]] = set()
        self._due: asyncio.Task[None] | None = None
        self._errands: set[asyncio.Task[Any]] = set()
        # asyncio.run cancels this as it ends, so a client may outlive its loop and leak nothing.
        self._keeper = self._loop.create_task(self._keep(), name="varco connections")

    async def send(self, call: Call[T]) -> T:
        began = time.monotonic()
        if not can_share(call):
            return await self._send_alone(call, began)
        future: asyncio.Future[Outcome] = self._loop.create_future()
        self._queue.add(Waiter(call.body, began, future))
        self._start_sender()
        outcome = await future
        if isinstance(outcome, Error):
            raise outcome
        return await self._send_alone(call, began) if outcome is None else cast(T, outcome)

    def run_to_its_end(self, errand: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts what must go on although its caller is cancelled, such as a settle."""
        task = self._loop.create_task(errand)
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)
        return task

    async def finish_errands(self) -> None:
        while self._errands:
            await asyncio.wait(self._errands)

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop is closed.
            self._loop.call_soon_threadsafe(self._keeper.cancel)

    async def until_closed(self) -> None:
        await asyncio.wait([self._keeper])

    async def _keep(self) -> None:
        try:
            await self._loop.create_future()
        finally:
            await self.finish_errands()
            for connection in self._opened.copy():
                connection.close()
            await asyncio.sleep(0)  # A transport lets go of its socket in the loop's next turn.

    def _start_sender(self) -> None:
        # It first runs in the loop's next turn, so the checks of this turn share its batch.
        if self._queue and not self._due and len(self._senders) < MAX_SENDERS:
            self._due = self._loop.create_task(self._drain())
            self._due.add_done_callback(self._sender_ended)
            self._senders.add(self._due)

    def _sender_ended(self, sender: asyncio.Task[None]) -> None:
        self._senders.discard(sender)
        if sender is self._due:  # It was cancelled before it began.
            self._due = None
        self._start_sender()

    async def _drain(self) -> None:
        self._due = None
        while batch := self._queue.take():
            self._start_sender()
            try:
                batch.deliver(await self._send_alone(batch.call(), batch.began))
            except Exception as error:
                batch.fail(error)
            except asyncio.CancelledError:
                batch.fail(ClosedError("the event loop is ending"))
                raise

    async def _send_alone(self, call: Call[T], began: float) -> T:
        route = Route(self._region, call, began)
        if call.wait:
            return await self._follow(route)
        if self._calls >= MAX_QUEUED_CALLS:
            raise OverloadedError("too many calls are waiting in this process")
        self._calls += 1
        try:
            # This needs no timeout, since each call that is ahead has its own.
            async with self._room:
                return await self._follow(route)
        finally:
            self._calls -= 1

    async def _follow(self, route: Route[T]) -> T:
        while True:
            step = route.next()
            if not isinstance(step, Node):
                await asyncio.sleep(step)
            elif await self._try(step, route):
                return route.result

    async def _try(self, node: Node, route: Route[T]) -> bool:
        try:
            connection = self._pop_idle(node) or await self._connect(node, route.deadline)
        except OSError as error:
            route.unreachable(node, error)
            return False
        reusable = False
        try:
            response = await connection.exchange(route.request(node), time_left(route.deadline))
            reusable = not response.is_last and len(self._idle[node]) < MAX_CONNECTIONS
        except OSError as error:
            route.broke(node, error)
            return False
        finally:
            # After a cancellation, closing is what tells the node that nobody waits any more.
            if reusable:
                self._idle[node].append(connection)
            else:
                connection.close()
        return route.answered(node, response)

    def _pop_idle(self, node: Node) -> _Connection | None:
        idle = self._idle[node]
        while idle:
            connection = idle.pop()
            if connection.is_usable():
                return connection
            connection.close()
        return None

    async def _connect(self, node: Node, deadline: float) -> _Connection:
        to = node.endpoint
        async with asyncio.timeout(min(time_left(deadline), self._region.settings.silence)):
            _, connection = await self._loop.create_connection(
                lambda: _Connection(node, self._opened), to.host, to.port, ssl=to.tls
            )
        if node.down or self._region.closed.is_set() or not connection.is_usable():
            connection.close()  # It has missed the abort of the others.
            raise ConnectionError(node.down or "the connection was closed")
        return connection


class Link:
    """The connections of one process. Each belongs to the loop that opened it."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self._senders: dict[asyncio.AbstractEventLoop, _Sender] = {}

    def sender(self) -> _Sender:
        loop = asyncio.get_running_loop()
        if loop not in self._senders:
            for other in self._senders.copy():
                if other.is_closed():
                    self._senders.pop(other, None)
            self._senders[loop] = _Sender(self.region)
        return self._senders[loop]

    def close(self) -> None:
        self.region.close()
        for sender in self._senders.copy().values():
            sender.close()
