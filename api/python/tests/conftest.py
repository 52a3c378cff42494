import asyncio
import inspect
import threading
import uuid

import pytest

import nodes
import varco
from fake_node import FakeNode

POLICY = (
    nodes.STORES.replace("limits:\n", "identify: {headers: {api_key: X-Api-Key}}\nlimits:\n")
    + """
  - {name: calls, per: user, rate: 1000/day, algorithm: sliding_log}
  - {name: tokens, per: tenant, unit: tokens, rate: 10000/day, algorithm: sliding_log}
  - {name: slots, per: job, algorithm: concurrency, max: 1}
  - {name: plan, per: customer, rate: 10/month, algorithm: fixed_window}
  - name: budget
    per: buyer
    algorithm: fixed_window
    currency: USD
    rate: 50.00/month
    prices: {words: 3.00/1000}
    usage: {keep: 40d}
  - {name: spend, per: spender, currency: USD, rate: 1.00/hour, cost: 0.01}
  - {name: hot, per: hot, rate: 100000/s}
  - {name: key, per: api_key, match: {path: /api/*}, rate: 2/day, algorithm: sliding_log}
  - {name: llm, per: [api_key, model], unit: tokens, rate: 10000/day, algorithm: sliding_log}
  - {name: paced, per: paced, rate: 1/hour, burst: 5, algorithm: leaky_bucket}
"""
)


@pytest.fixture(scope="session")
def binary(tmp_path_factory):
    return nodes.binary(tmp_path_factory.mktemp("bin"))


@pytest.fixture(scope="session")
def node(binary, tmp_path_factory):
    with nodes.Cluster(binary, tmp_path_factory.mktemp("node"), POLICY) as cluster:
        yield cluster.wait().nodes[0]


@pytest.fixture
def name():
    """A subject that no other test has."""
    return uuid.uuid4().hex


@pytest.fixture
def client(node):
    with varco.Client(node.http, timeout=nodes.PATIENCE, silence=10) as client:
        yield client


class Blocking:
    """An AsyncClient on a loop of its own, so that one test serves both clients."""

    def __init__(self, *args, **options):
        self._client = varco.AsyncClient(*args, **options)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()

    def __getattr__(self, name):
        async def call(*args, **kwargs):
            result = getattr(self._client, name)(*args, **kwargs)
            return [each async for each in result] if inspect.isasyncgen(result) else await result

        return lambda *a, **k: asyncio.run_coroutine_threadsafe(call(*a, **k), self._loop).result()

    def close(self):
        self.aclose()

    def stop(self):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


@pytest.fixture(params=[varco.Client, Blocking], ids=["Client", "AsyncClient"])
def connect(request):
    """Makes clients of each kind in turn."""
    made = []

    def connect(addrs, **options):
        made.append(request.param(addrs, **{"timeout": nodes.PATIENCE, "silence": 10} | options))
        return made[-1]

    yield connect
    for client in made:
        client.close()
        if isinstance(client, Blocking):
            client.stop()


@pytest.fixture
def either(connect, node):
    return connect(node.http)


@pytest.fixture
def fakes():
    made = [FakeNode(), FakeNode()]
    yield made
    for fake in made:
        fake.close()


@pytest.fixture
def fake(fakes):
    return fakes[0]
