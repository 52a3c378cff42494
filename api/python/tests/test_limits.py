"""Runs the real libraries on Varco and on their own memory store, with the same requests."""

import asyncio
import time

import fastapi
import flask
import flask_limiter
import limits
import limits.aio.strategies
import limits.strategies
import pytest
import slowapi
import slowapi.errors
from limits.errors import ConfigurationError, StorageError
from limits.storage import storage_from_string
from starlette.testclient import TestClient

import nodes
import varco
import varco.limits

STRATEGIES = ["fixed-window", "moving-window", "sliding-window-counter"]
# Long enough that a run never meets the edge of a window on the clock.
RULES = "5 per 359 days;8/year"


def flask_site(uri, strategy, name, rules=RULES):
    app = flask.Flask(__name__)
    limiter = flask_limiter.Limiter(
        lambda: name + flask.request.args["user"],
        app=app,
        storage_uri=uri,
        strategy=strategy,
        headers_enabled=True,
    )

    @app.get("/")
    @limiter.limit(rules, cost=lambda: int(flask.request.args["cost"]))
    def index():
        return "served"

    @app.get("/login")
    @limiter.limit("2/year", deduct_when=lambda response: response.status_code == 401)
    def login():
        return "", 401 if flask.request.args["cost"] == "1" else 200

    app.limiter = limiter
    return app.test_client()


def slowapi_site(uri, strategy, name, rules=RULES):
    app = fastapi.FastAPI()
    limiter = app.state.limiter = slowapi.Limiter(
        lambda request: name + request.query_params["user"],
        storage_uri=uri,
        strategy=strategy,
        headers_enabled=True,
    )
    app.add_exception_handler(
        slowapi.errors.RateLimitExceeded, slowapi._rate_limit_exceeded_handler
    )

    @app.get("/")
    @limiter.limit(rules, cost=lambda request: int(request.query_params["cost"]))
    def index(request: fastapi.Request):
        return fastapi.Response("served")

    @app.get("/login")
    @limiter.limit("2/year")
    def login(request: fastapi.Request):
        return fastapi.Response()

    return TestClient(app)


class Pair:
    def __init__(self, site, uri, *args):
        self.sites = [site("memory://", *args), site(uri, *args)]
        self.began = time.time()
        self.slowest = 0

    def get(self, user, cost=1, path="/"):
        """Requires the same answer of both, and returns its status."""
        began = time.time()
        want, got = (site.get(f"{path}?user={user}&cost={cost}") for site in self.sites)
        self.slowest = max(self.slowest, time.time() - began)
        assert (got.status_code, got.text) == (want.status_code, want.text)
        assert sorted(got.headers.keys()) == sorted(want.headers.keys())
        for header in ("X-RateLimit-Limit", "X-RateLimit-Remaining"):
            assert got.headers[header] == want.headers[header]
        # The two got each request at slightly different times, and a library rounds to seconds.
        for header in ("X-RateLimit-Reset", "Retry-After"):
            gap = abs(float(got.headers[header]) - float(want.headers[header]))
            rounded = header == "Retry-After" or got.headers[header].isdigit()
            assert gap <= 2 * self.slowest + (1 if rounded else 0.005), header
        return got.status_code


def uri_of(addrs):
    return f"varco://{','.join(addrs)}?timeout=60"


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("site", [flask_site, slowapi_site])
def test_the_same_verdicts_and_headers(site, strategy, node, name):
    pair = Pair(site, uri_of([node.http]), strategy, name)
    assert [pair.get("ada") for _ in range(7)] == [200] * 5 + [429] * 2
    # A fixed window counts the hit that it denies, and the others do not.
    last = 429 if strategy == "fixed-window" else 200
    assert [pair.get("bob", cost) for cost in (3, 3, 1)] == [200, 429, last]
    assert [pair.get("é/1/1/second", cost) for cost in (6, 1)] == [429, last]
    assert [pair.get("eve", cost, "/login") for cost in (2, 1, 2, 1, 2)][-1] == 429


def test_a_moving_window_resets_by_its_oldest_hit(node, name):
    pair = Pair(slowapi_site, uri_of([node.http]), "moving-window", name)
    pair.get("ada")
    time.sleep(4 * pair.slowest + 0.1)  # More than the two may differ by.
    pair.get("ada")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_hits_come_back_when_their_window_has_passed(node, name, strategy):
    limiter = limits.strategies.STRATEGIES[strategy](storage_from_string(uri_of([node.http])))
    rule, began = limits.parse("2/second"), time.time()
    assert limiter.hit(rule, name, cost=2)
    nodes.eventually(lambda: limiter.test(rule, name, cost=2))
    assert time.time() - began >= 0.99


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_async_storage_agrees_with_memory(node, name, strategy):
    async def story(uri):
        limiter = limits.aio.strategies.STRATEGIES[strategy](storage_from_string(uri))
        rule, seen = limits.parse("5/year"), []
        for cost in (3, 3, 1, None, 5, 1):
            if cost is None:
                await limiter.clear(rule, name)
            else:
                seen += [await limiter.test(rule, name), await limiter.hit(rule, name, cost=cost)]
            seen.append((await limiter.get_window_stats(rule, name)).remaining)
        return seen, await limiter.storage.check()

    assert asyncio.run(story("async+" + uri_of([node.http]))) == asyncio.run(
        story("async+memory://")
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_clearing_a_key_needs_the_right_support(node, name, strategy):
    def limiter(rights):
        token = node.cli("token", "create", name + rights[-1], "--can", rights).split()[0]
        storage = storage_from_string(f"varco://:{token}@{node.http}", timeout=60)
        return limits.strategies.STRATEGIES[strategy](storage)

    rule, plain, support = limits.parse("1/year"), limiter("check"), limiter("check,support")
    assert plain.hit(rule, name)
    with pytest.raises(varco.ForbiddenError):
        plain.clear(rule, name)
    assert not plain.hit(rule, name)
    support.clear(rule, name)
    assert plain.hit(rule, name)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_limit_of_zero_denies(node, name, strategy):
    limiter = limits.strategies.STRATEGIES[strategy](storage_from_string(uri_of([node.http])))
    assert not limiter.hit(limits.parse("0/minute"), name)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_key_of_any_length_is_counted(node, name, strategy):
    limiter = limits.strategies.STRATEGIES[strategy](storage_from_string(uri_of([node.http])))
    rule, long = limits.parse("1/year"), name + "\ud800" + "k" * 9000
    assert [limiter.hit(rule, long + end) for end in "aab"] == [True, False, True]
    limiter.clear(rule, long + "a")
    assert limiter.hit(rule, long + "a")


def test_a_dead_node_loses_no_count(binary, tmp_path, name):
    with nodes.Cluster(binary, tmp_path, nodes.STORES, "abc") as cluster:
        uri = uri_of(cluster.wait().addrs)
        sites = (flask_site, slowapi_site)
        pairs = [
            Pair(site, uri, each, name + site.__name__) for site in sites for each in STRATEGIES
        ]
        users = range(8)  # With 96 buckets, the node that dies owns some.
        for pair in pairs:
            assert [pair.get(user, 2) for user in users] == [200] * 8

        cluster.nodes[0].kill()
        with varco.Client(cluster.addrs, timeout=60) as client:
            probes = [
                {"attributes": {"store": "fixed-window", "store_key": i}, "cost": 0}
                for i in range(200)
            ]
            nodes.eventually(lambda: not any(d.degraded for d in client.check_batch(probes)))
        for pair in pairs:
            assert [pair.get(user, cost) for user in users for cost in (3, 1)] == [200, 429] * 8


@pytest.mark.parametrize(("choice", "status"), [("allow", 200), ("deny", 429), ("fail", 500)])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_outage_follows_when_unanswered(fake, strategy, choice, status):
    fake.answer = lambda *_: (503, {})
    site = flask_site(f"varco://{fake.addr}?when_unanswered={choice}&timeout=60", strategy, "")
    assert site.get("/?user=ada&cost=1").status_code == status


def test_errors_are_those_of_limits(fake):
    for uri in ("varco://", "varco://a?timout=1", "varco://a?timeout=soon"):
        with pytest.raises(ConfigurationError):
            storage_from_string(uri)
    storage = storage_from_string(f"varco://{fake.addr}", wrap_exceptions=True, timeout=60)
    with pytest.raises(StorageError) as failure:
        limits.strategies.FixedWindowRateLimiter(storage).hit(limits.parse("1/minute"))
    assert "stores.yaml" in str(failure.value.storage_error)
