"""Checks that wait for their turn, and then travel together."""

import copy
from collections import deque
from typing import NamedTuple, Protocol

from . import _calls
from ._answers import Decision, Error, InvalidError, NeedsUpgradeError, OverloadedError
from ._calls import Call

# A batch is closed at either size. Its checks are answered together, so it is kept well below what
# a node accepts.
MAX_BATCH_CHECKS = 256
MAX_BATCH_BYTES = 256 << 10
# A batch runs out with its oldest check, which may cost the others this part of their timeout.
MOST_TIMEOUT_LOST = 0.1
MAX_QUEUED_CHECKS = 16 << 10
MAX_QUEUED_BYTES = 32 << 20

Outcome = Decision | Error | None
"""None tells the caller to send its check by itself."""


class Future(Protocol):
    def done(self) -> bool: ...
    def set_result(self, result: Outcome, /) -> None: ...


class Waiter(NamedTuple):
    check: bytes
    began: float
    future: Future


def can_share(call: Call[_calls.T]) -> bool:
    """A check that waits would hold up the rest of its batch."""
    return call.path == _calls.CHECK_PATH and not call.wait


class Batch:
    def __init__(self, waiters: list[Waiter]) -> None:
        self._waiters = waiters
        self.began = waiters[0].began

    def call(self) -> Call[list[Decision]]:
        if len(self._waiters) > 1:
            return _calls.batch_of([waiter.check for waiter in self._waiters])
        # An overloaded node sheds a single check later than it does a batch.
        return Call(
            _calls.CHECK_PATH,
            self._waiters[0].check,
            lambda answer, resent: [Decision.read(answer, resent)],
        )

    def deliver(self, decisions: list[Decision]) -> None:
        for waiter, decision in zip(self._waiters, decisions, strict=True):
            if not waiter.future.done():
                waiter.future.set_result(decision)

    def fail(self, cause: BaseException) -> None:
        error = cause if isinstance(cause, Error) else Error(f"the batch failed: {cause!r}")
        # A batch that one check spoilt took nothing. A node names only the first such check, so one
        # round with each by itself is the way to find them all.
        send_alone = isinstance(error, InvalidError | NeedsUpgradeError) and len(self._waiters) > 1
        for waiter in self._waiters:
            if not waiter.future.done():
                waiter.future.set_result(None if send_alone else copy.copy(error))


class Queue:
    def __init__(self, timeout: float) -> None:
        self._most_spread = timeout * MOST_TIMEOUT_LOST
        self._waiters: deque[Waiter] = deque()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._waiters)

    def add(self, waiter: Waiter) -> None:
        size = len(waiter.check)
        if len(self._waiters) >= MAX_QUEUED_CHECKS or self._bytes + size > MAX_QUEUED_BYTES:
            raise OverloadedError("too many checks are waiting in this process")
        self._waiters.append(waiter)
        self._bytes += size

    def take(self) -> Batch | None:
        """Removes the next batch, and the checks that nobody waits for any more."""
        taken: list[Waiter] = []
        size = 0
        while self._waiters and len(taken) < MAX_BATCH_CHECKS:
            if taken and size + len(self._waiters[0].check) > MAX_BATCH_BYTES:
                break
            if taken and self._waiters[0].began - taken[0].began > self._most_spread:
                break
            waiter = self._waiters.popleft()
            self._bytes -= len(waiter.check)
            if not waiter.future.done():
                taken.append(waiter)
                size += len(waiter.check)
        return Batch(taken) if taken else None
