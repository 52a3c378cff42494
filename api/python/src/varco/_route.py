"""The rules of failover. They do no I/O, so both clients share them."""

import json
import random
import time
from http import HTTPStatus
from typing import Generic

from ._answers import (
    ClosedError,
    Error,
    ForbiddenError,
    InvalidError,
    Json,
    NeedsUpgradeError,
    NotFoundError,
    OverloadedError,
    UnansweredError,
)
from ._calls import Call, T
from ._http import Response
from ._nodes import Node, Region

MAX_TRIES = 3
LONGEST_REST = 30.0
# How often a call looks again while the client is finding out whether a node is up.
_LOOK_AGAIN = 0.002

# Every node would give the same refusal.
_FINAL: dict[int, type[Error]] = {
    HTTPStatus.BAD_REQUEST: InvalidError,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: InvalidError,
    HTTPStatus.NOT_FOUND: NotFoundError,
    HTTPStatus.CONFLICT: NeedsUpgradeError,
}


class Route(Generic[T]):
    """One call's way from node to node. After each `next`, tell it what happened there."""

    result: T

    def __init__(self, region: Region, call: Call[T], began: float) -> None:
        self.deadline = began + call.wait + region.settings.timeout
        self._region = region
        self._call = call
        self._began = began
        self._tries = 0
        """How many times a node may have acted on the call."""
        self._passed: set[Node] = set()
        self._broke_at_beat: dict[Node, int] = {}
        self._failure = ""
        self._forbidden = False

    def next(self) -> Node | float:
        """Returns the node to try or the seconds to pause, or raises why the call has failed.

        It pauses only for a node that may yet turn out to be up, so that an outage does not cost
        every call its timeout.
        """
        now = time.monotonic()
        if self._region.closed.is_set():
            raise ClosedError("the client is closed")
        if self._tries >= (MAX_TRIES if self._call.repeatable else 1):
            raise self._error()
        if now >= self.deadline:
            self._failure = f"the timeout of {self._region.settings.timeout:g} s ran out"
            raise self._error()
        cut_off, undecided, rests = None, False, []
        for node in self._region.nodes:
            if node.down or node in self._passed:
                continue
            if node.beats == self._broke_at_beat.get(node, 0):
                undecided = True
            elif node.rests_until[self._call.rank] > now:
                rests.append(node.rests_until[self._call.rank])
            elif node.cut_off:
                cut_off = cut_off or node
            else:
                return node
        if cut_off:
            return cut_off
        if undecided:
            return _LOOK_AGAIN
        if rests and min(rests) < self.deadline:
            # Calls that were refused together must not return together.
            rest, spare = min(rests) - now, self.deadline - min(rests)
            return rest + random.uniform(0, min(rest, spare) / 2)
        if rests and self._tries == 0:
            raise OverloadedError("the nodes are overloaded, and counted nothing")
        raise self._error()

    def request(self, node: Node) -> bytes:
        body = self._call.body
        if self._call.wait:
            # What was waited on a node that failed is not waited again.
            left = max(0.0, self._began + self._call.wait - time.monotonic())
            body = b'%b,"wait_ms":%d}' % (body[:-1], round(left * 1000))
        return node.endpoint.request(self._call.path, body)

    def unreachable(self, node: Node, error: OSError) -> None:
        """Nothing was sent, so that is no try."""
        self._failure = f"{node}: {error}"
        self._passed.add(node)

    def broke(self, node: Node, error: OSError) -> None:
        """The address may be a load balancer's, so it gets another try after its next heartbeat."""
        self._failure = f"{node}: {node.down or error}"
        self._broke_at_beat[node] = node.beats
        self._tries += 1

    def answered(self, node: Node, response: Response) -> bool:
        """Returns True once there is a `result`, and raises a refusal that is final."""
        answer = _object_in(response.body)
        # A denial has a status of its own, which may be 403.
        if answer is not None and (response.status == HTTPStatus.OK or "allowed" in answer):
            self.result = self._call.read(answer, self._tries > 0)
            return True
        answer = answer or {}
        detail = answer.get("detail")
        if detail and response.status in _FINAL:
            raise _FINAL[response.status](detail)
        if answer.get("outcome") == "shed":
            # The rest covers only what is shed as soon, so a batch keeps no settlement away.
            until = time.monotonic() + min(response.retry_after, LONGEST_REST)
            for rank in range(self._call.rank + 1):
                node.rests_until[rank] = until
            return False
        self._failure = f"{node}: {detail or f'it answered {response.status}'}"
        self._passed.add(node)
        if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            self._forbidden = True
        else:
            self._tries += 1
        return False

    def _error(self) -> Error:
        if self._forbidden and self._tries == 0:
            return ForbiddenError(f"not allowed by {self._failure}")
        downs = (f"{node}: {node.down}" for node in self._region.nodes if node.down)
        error = UnansweredError(f"no node answered: {self._failure or '; '.join(downs)}")
        error.maybe_counted = self._tries > 0
        return error


def _object_in(body: bytes) -> Json | None:
    try:
        value = json.loads(body.decode())
    except ValueError:  # Such as a proxy's page of HTML.
        return None
    return value if isinstance(value, dict) else None
