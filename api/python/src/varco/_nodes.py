"""Which nodes are up, by their heartbeats.

Both clients watch from threads, so an event loop that is busy is not mistaken for a silent node.
"""

import json
import logging
import os
import random
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from http import HTTPStatus
from typing import Generic, Protocol, TypeVar

from ._calls import HEARTBEAT, Rank
from ._http import Connection, Endpoint, Response
from ._settings import Settings

log = logging.getLogger("varco")

BEATS_IN_SILENCE = 4
# A node that is down is tried again after a pause that doubles between these.
SHORTEST_PAUSE = 0.025
LONGEST_PAUSE = 1.0


class Abortable(Protocol):
    def abort(self) -> None: ...


class Node:
    """One address. Until it has had a beat or is down, the client is still finding out."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.beats = 0
        self.down = ""
        """Why it is down, if it is."""
        self.cut_off = False
        """It is cut off from its region, so its answers are degraded."""
        self.rests_until = [0.0] * len(Rank)
        """For each rank of call, the end of the pause that it asked for."""
        self.connections: set[Abortable] = set()

    def __str__(self) -> str:
        return f"{self.endpoint.host}:{self.endpoint.port}"

    def abort_connections(self) -> None:
        for connection in self.connections.copy():
            connection.abort()


class Region:
    """The nodes, as one process sees them."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # Calls go to the first node that is up. The shuffle spreads a fleet of clients, even one
        # whose processes all seed `random` alike.
        self.nodes = [Node(endpoint) for endpoint in settings.endpoints]
        random.SystemRandom().shuffle(self.nodes)
        self.identify_headers: Sequence[str] | None = None
        self.closed = threading.Event()

    def start(self) -> None:
        for node in self.nodes:
            watcher = _Watcher(self, node)
            threading.Thread(target=watcher.run, name=f"varco {node}", daemon=True).start()

    def close(self) -> None:
        self.closed.set()
        for node in self.nodes:
            node.abort_connections()


class _Watcher:
    def __init__(self, region: Region, node: Node) -> None:
        self._region = region
        self._node = node
        self._path = HEARTBEAT.path
        self._pause = SHORTEST_PAUSE
        self._token_refused = False

    def run(self) -> None:
        while not self._region.closed.is_set():
            try:
                self._beat_on_one_connection()
            except (OSError, ValueError, LookupError, TypeError) as error:
                self._mark_down(error)
                self._region.closed.wait(random.uniform(self._pause / 2, self._pause))
                self._pause = min(2 * self._pause, LONGEST_PAUSE)

    def _beat_on_one_connection(self) -> None:
        endpoint, silence = self._node.endpoint, self._region.settings.silence
        self._path = HEARTBEAT.path
        with closing(Connection(endpoint, silence)) as connection:
            while True:
                self._hear(connection.exchange(endpoint.request(self._path, b""), silence))
                closed = self._region.closed.wait(silence / BEATS_IN_SILENCE)
                if closed or not connection.is_usable():
                    return

    def _hear(self, response: Response) -> None:
        node = self._node
        if response.status == HTTPStatus.FORBIDDEN:
            # A billing service's token may lack the right to check, which a heartbeat needs.
            self._path = "/readyz"
        elif response.status == HTTPStatus.UNAUTHORIZED:
            # The node is up, and each call gets a refusal of its own.
            if not self._token_refused:
                log.warning("node %s refuses the token, or its absence", node)
        elif response.status != HTTPStatus.OK:
            raise ConnectionError(f"its heartbeat got {response.status} {response.body[:200]!r}")
        elif self._path == HEARTBEAT.path:
            answer = json.loads(response.body)
            node.cut_off = answer["stale"]
            # Its policy may then be old, and a header that is left out escapes its limit.
            if not node.cut_off or self._region.identify_headers is None:
                self._region.identify_headers = answer["identify_headers"]
        if node.down:
            log.info("node %s is up", node)
        self._token_refused = response.status == HTTPStatus.UNAUTHORIZED
        self._pause = SHORTEST_PAUSE
        node.beats += 1
        node.down = ""

    def _mark_down(self, error: Exception) -> None:
        is_silent = isinstance(error, TimeoutError)
        was_down = bool(self._node.down)
        self._node.down = "it is silent" if is_silent else str(error) or repr(error)
        if not was_down:
            log.warning("node %s is down: %s", self._node, self._node.down)
        # A node that is only stopping still answers the calls that it has begun.
        if is_silent:
            self._node.abort_connections()


class Link(Protocol):
    """A Region, and the connections on which one kind of client sends its calls there."""

    region: Region

    def close(self) -> None: ...


L = TypeVar("L", bound=Link)


class PerProcess(Generic[L]):
    """Gives each process a Link of its own, from its first call.

    The child of a fork has its parent's sockets and locks, and none of its threads, so it must
    touch none of them. That is why this has no lock either.
    """

    def __init__(self, settings: Settings, new_link: Callable[[Region], L]) -> None:
        self._settings = settings
        self._new_link = new_link
        self._links: dict[int, L] = {}
        self._closed = False

    def get(self) -> L:
        process = os.getpid()
        if process not in self._links:
            link = self._new_link(Region(self._settings))
            is_first = self._links.setdefault(process, link) is link
            if self._closed:
                link.close()
            elif is_first:
                link.region.start()
        return self._links[process]

    def is_open(self) -> bool:
        """Whether this process has made a call, and has not closed the client since."""
        return os.getpid() in self._links and not self._closed

    def close(self) -> None:
        self._closed = True
        if link := self._links.get(os.getpid()):
            link.close()
