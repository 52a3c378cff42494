"""A storage for the `limits` package, and so for Flask-Limiter and slowapi.

Importing this module registers the schemes `varco://` and `async+varco://`, and `varcos` for TLS.
The nodes need the limits of deploy/examples/stores.yaml.
"""

import hashlib
import time
import uuid
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote

import limits.aio.storage
import limits.storage
from limits.errors import ConfigurationError
from limits.limits import GRANULARITIES

from . import _billing, _calls
from ._answers import Decision, Error, InvalidError, Limit
from ._calls import Call
from ._client import AsyncClient, Client

__all__ = ["AsyncStorage", "Storage"]

_Strategy = Literal["fixed-window", "moving-window", "sliding-window-counter"]

# A longer key is hashed, so that no end user can make a hit invalid by its length.
_LONGEST_KEY = 512

_OPTIONS_IN_URI = {"timeout": float, "silence": float, "when_unanswered": str}


def _client_options(uri: str, options: dict[str, Any]) -> dict[str, Any]:
    """Reads varco://[:TOKEN@]HOST[:PORT][,HOST[:PORT]...][?OPTION=VALUE&...]."""
    scheme, _, rest = uri.partition("://")
    authority, _, query = rest.partition("?")
    credentials, _, addrs = authority.rpartition("@")
    token = unquote(credentials.rpartition(":")[2])
    found: dict[str, Any] = {"addrs": addrs, "token": token, "tls": scheme.lower().endswith("s")}
    for name, value in parse_qsl(query, keep_blank_values=True):
        if name not in _OPTIONS_IN_URI:
            raise ValueError(f"{name!r} is none of {', '.join(_OPTIONS_IN_URI)}")
        found[name] = _OPTIONS_IN_URI[name](value)
    return found | options


@dataclass(frozen=True, slots=True)
class _Window:
    """The bucket behind one key. It makes the calls, and reads their answers as `limits` would."""

    strategy: _Strategy
    key: str
    size: int
    seconds: int

    @staticmethod
    def of(strategy: _Strategy, key: str) -> "_Window":
        # Not every method of a storage is told the rate, but each key ends in it. The node needs
        # it to deny a hit without a write, and to bound a lease in a partition.
        try:
            _, size, multiples, unit = key.rsplit("/", 3)
            seconds = int(multiples) * GRANULARITIES[unit].GRANULARITY.seconds
            return _Window(strategy, key, int(size), seconds)
        except (ValueError, KeyError):
            raise InvalidError("the key is not one that RateLimitItem.key_for makes") from None

    @property
    def _limit(self) -> str:
        return f"store-{self.strategy}"

    @property
    def _attributes(self) -> dict[str, str]:
        key = self.key
        if len(key) > _LONGEST_KEY:
            key = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()
        return {"store": self.strategy, "store_key": key}

    @property
    def _rates(self) -> dict[str, str]:
        return {self._limit: f"{self.size}/{self.seconds}s"}

    def hit(self, cost: int) -> Call[Decision]:
        return _calls.check(self._attributes, cost=cost, rates=self._rates)

    def look(self) -> Call[Decision]:
        """Answers with the count as it is, or with none if when_unanswered decides."""
        standing = _calls.limits(self._attributes, rates=self._rates)

        def read(answer: dict[str, Any], resent: bool) -> Decision:
            found = standing.read(answer, resent)
            return Decision(found.allowed, 200, limits=found.limits)

        return Call(standing.path, standing.body, read, fall_back=lambda decision: decision)

    def use_up(self, denial: Decision) -> Call[Decision] | None:
        """A fixed window of `limits` counts denied hits too, so a large one takes what was left."""
        left = self._own(denial)
        if denial.allowed or denial.degraded or left is None or left.allowed or not left.remaining:
            return None
        once = uuid.uuid4().hex
        return _calls.charge(self._attributes, cost=left.remaining, rates=self._rates, id=once)

    def clear(self) -> Call[_billing.Bucket]:
        return _billing.reset(self._limit, self._attributes)

    def count_after(self, hit: Decision) -> int:
        return self.count(hit) if hit.allowed else self.size + 1

    def count(self, answer: Decision) -> int:
        own = self._own(answer)
        if own is None:
            return 0 if answer.allowed else self.size
        # By the code's size, so that what remains is right under an override or a grant too.
        return self.size - own.remaining

    def ends_at(self, answer: Decision) -> float:
        own = self._own(answer)
        return time.time() + (own.reset if own else answer.retry_after)

    def moving(self, answer: Decision) -> tuple[float, int]:
        """Gives the time of the oldest hit that still counts, and the count."""
        own = self._own(answer)
        age = self.seconds - own.next if own and own.next else 0
        return time.time() - age, self.count(answer)

    def sliding(self, answer: Decision) -> tuple[int, float, int, float]:
        """The node has weighed the last window already, so all is given as this window's."""
        return 0, 0.0, self.count(answer), 2 * self.seconds - time.time() % self.seconds

    def _own(self, answer: Decision) -> Limit | None:
        own = next((limit for limit in answer.limits if limit.name == self._limit), None)
        if own is None and not answer.unanswered:
            raise InvalidError(f"no hit meets {self._limit}: copy it from stores.yaml")
        return None if own is None or own.unlimited else own


class Storage(
    limits.storage.Storage,
    limits.storage.MovingWindowSupport,
    limits.storage.SlidingWindowCounterSupport,
):
    """Its options are those of varco.Client."""

    STORAGE_SCHEME = ["varco", "varcos"]  # noqa: RUF012 - limits declares it so.

    def __init__(self, uri: str, wrap_exceptions: bool = False, **options: Any) -> None:
        super().__init__(uri, wrap_exceptions)
        try:
            self.storage = Client(**_client_options(uri, options))
        except (TypeError, ValueError) as error:
            raise ConfigurationError(f"varco: {error}") from error
        self._send = self.storage._send

    @property
    def base_exceptions(self) -> type[Exception]:
        return Error

    def incr(self, key: str, expiry: int, amount: int = 1) -> int:
        window = _Window.of("fixed-window", key)
        decision = self._send(window.hit(amount))
        if charge := window.use_up(decision):
            self._send(charge)
        return window.count_after(decision)

    def get(self, key: str) -> int:
        window = _Window.of("fixed-window", key)
        return window.count(self._send(window.look()))

    def get_expiry(self, key: str) -> float:
        window = _Window.of("fixed-window", key)
        return window.ends_at(self._send(window.look()))

    def acquire_entry(self, key: str, limit: int, expiry: int, amount: int = 1) -> bool:
        window = _Window("moving-window", key, limit, expiry)
        return window.count_after(self._send(window.hit(amount))) <= limit

    def get_moving_window(self, key: str, limit: int, expiry: int) -> tuple[float, int]:
        window = _Window("moving-window", key, limit, expiry)
        return window.moving(self._send(window.look()))

    def acquire_sliding_window_entry(
        self, key: str, limit: int, expiry: int, amount: int = 1
    ) -> bool:
        window = _Window("sliding-window-counter", key, limit, expiry)
        return window.count_after(self._send(window.hit(amount))) <= limit

    def get_sliding_window(self, key: str, expiry: int) -> tuple[int, float, int, float]:
        window = _Window.of("sliding-window-counter", key)
        return window.sliding(self._send(window.look()))

    def clear(self, key: str) -> None:
        # `limits` does not say which of the two strategies the key is of.
        self._send(_Window.of("fixed-window", key).clear())
        self._send(_Window.of("moving-window", key).clear())

    def clear_sliding_window(self, key: str, expiry: int) -> None:
        self._send(_Window.of("sliding-window-counter", key).clear())

    def check(self) -> bool:
        try:
            self._send(_calls.HEARTBEAT)
        except Error:
            return False
        return True

    def reset(self) -> None:
        raise NotImplementedError("Varco resets one key at a time: use clear")


class AsyncStorage(
    limits.aio.storage.Storage,
    limits.aio.storage.MovingWindowSupport,
    limits.aio.storage.SlidingWindowCounterSupport,
):
    """Storage, for `limits.aio`. Concurrent hits share batches."""

    STORAGE_SCHEME = ["async+varco", "async+varcos"]  # noqa: RUF012 - limits declares it so.

    def __init__(self, uri: str, wrap_exceptions: bool = False, **options: Any) -> None:
        super().__init__(uri, wrap_exceptions)
        try:
            self.storage = AsyncClient(**_client_options(uri, options))
        except (TypeError, ValueError) as error:
            raise ConfigurationError(f"varco: {error}") from error
        self._send = self.storage._send

    @property
    def base_exceptions(self) -> type[Exception]:
        return Error

    async def incr(self, key: str, expiry: int, amount: int = 1) -> int:
        window = _Window.of("fixed-window", key)
        decision = await self._send(window.hit(amount))
        if charge := window.use_up(decision):
            await self._send(charge)
        return window.count_after(decision)

    async def get(self, key: str) -> int:
        window = _Window.of("fixed-window", key)
        return window.count(await self._send(window.look()))

    async def get_expiry(self, key: str) -> float:
        window = _Window.of("fixed-window", key)
        return window.ends_at(await self._send(window.look()))

    async def acquire_entry(self, key: str, limit: int, expiry: int, amount: int = 1) -> bool:
        window = _Window("moving-window", key, limit, expiry)
        return window.count_after(await self._send(window.hit(amount))) <= limit

    async def get_moving_window(self, key: str, limit: int, expiry: int) -> tuple[float, int]:
        window = _Window("moving-window", key, limit, expiry)
        return window.moving(await self._send(window.look()))

    async def acquire_sliding_window_entry(
        self, key: str, limit: int, expiry: int, amount: int = 1
    ) -> bool:
        window = _Window("sliding-window-counter", key, limit, expiry)
        return window.count_after(await self._send(window.hit(amount))) <= limit

    async def get_sliding_window(self, key: str, expiry: int) -> tuple[int, float, int, float]:
        window = _Window.of("sliding-window-counter", key)
        return window.sliding(await self._send(window.look()))

    async def clear(self, key: str) -> None:
        await self._send(_Window.of("fixed-window", key).clear())
        await self._send(_Window.of("moving-window", key).clear())

    async def clear_sliding_window(self, key: str, expiry: int) -> None:
        await self._send(_Window.of("sliding-window-counter", key).clear())

    async def check(self) -> bool:
        try:
            await self._send(_calls.HEARTBEAT)
        except Error:
            return False
        return True

    async def reset(self) -> None:
        raise NotImplementedError("Varco resets one key at a time: use clear")
