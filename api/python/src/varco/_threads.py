"""Sends calls from threads."""

import threading
import time
from concurrent.futures import Future
from typing import cast

from ._answers import Error
from ._batch import Batch, Outcome, Queue, Waiter, can_share
from ._calls import Call, T
from ._http import Connection, time_left
from ._nodes import Node, Region
from ._route import Route

# With this many checks or batches in flight, later checks gather.
MAX_SENDERS = 4
MAX_IDLE_CONNECTIONS = 64


class Link:
    """The connections of one process."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self._idle: dict[Node, list[Connection]] = {node: [] for node in region.nodes}
        self._lock = threading.Lock()
        self._queue = Queue(region.settings.timeout)
        self._senders = 0

    def send(self, call: Call[T]) -> T:
        began = time.monotonic()
        if not can_share(call):
            return self._send_alone(call, began)
        future: Future[Outcome] | None = None
        with self._lock:
            if self._senders < MAX_SENDERS:
                self._senders += 1
            else:
                future = Future()
                self._queue.add(Waiter(call.body, began, future))
        if future is None:
            try:
                return self._send_alone(call, began)
            finally:
                self._pass_turn_on()
        outcome = future.result()
        if isinstance(outcome, Error):
            raise outcome
        return self._send_alone(call, began) if outcome is None else cast(T, outcome)

    def close(self) -> None:
        self.region.close()  # Each call in flight then closes its own connection.
        for node in self._idle:
            while connection := self._pop_idle(node):
                self._drop(node, connection)

    def _pass_turn_on(self) -> None:
        # The caller has its answer, so it must not be the one to send the others' checks.
        if batch := self._next_batch():
            try:
                threading.Thread(target=self._drain, args=[batch], daemon=True).start()
            except RuntimeError:  # No thread is to be had, as when the interpreter exits.
                self._drain(batch)

    def _next_batch(self) -> Batch | None:
        with self._lock:
            batch = self._queue.take()
            if batch is None:
                self._senders -= 1
            return batch

    def _drain(self, batch: Batch | None) -> None:
        while batch:
            try:
                batch.deliver(self._send_alone(batch.call(), batch.began))
            except Exception as error:
                batch.fail(error)
            batch = self._next_batch()

    def _send_alone(self, call: Call[T], began: float) -> T:
        route = Route(self.region, call, began)
        while True:
            step = route.next()
            if not isinstance(step, Node):
                time.sleep(step)
            elif self._try(step, route):
                return route.result

    def _try(self, node: Node, route: Route[T]) -> bool:
        try:
            timeout = time_left(route.deadline)
            connection = self._connection_to(node, timeout)
        except OSError as error:
            route.unreachable(node, error)
            return False
        reusable = False
        try:
            response = connection.exchange(route.request(node), time_left(route.deadline))
            reusable = not response.is_last and len(self._idle[node]) < MAX_IDLE_CONNECTIONS
        except OSError as error:
            route.broke(node, error)
            return False
        finally:
            if reusable and not self.region.closed.is_set():
                self._idle[node].append(connection)
            else:
                self._drop(node, connection)
        return route.answered(node, response)

    def _connection_to(self, node: Node, timeout: float) -> Connection:
        while connection := self._pop_idle(node):
            if connection.is_usable():
                return connection
            self._drop(node, connection)
        connection = Connection(node.endpoint, min(timeout, self.region.settings.silence))
        node.connections.add(connection)
        if node.down or self.region.closed.is_set():  # It has missed the abort of the others.
            self._drop(node, connection)
            raise ConnectionError(node.down)
        return connection

    def _pop_idle(self, node: Node) -> Connection | None:
        try:
            return self._idle[node].pop()
        except IndexError:
            return None

    def _drop(self, node: Node, connection: Connection) -> None:
        node.connections.discard(connection)
        connection.close()
