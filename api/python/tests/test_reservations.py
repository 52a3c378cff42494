import asyncio
import json
import threading
from urllib.request import urlopen

import anyio
import pytest

import varco
from fake_node import allow
from nodes import eventually


@pytest.fixture
def tokens(client, name):
    def tokens():
        bucket = client.bucket("tokens", {"tenant": name})
        return {"used": bucket["used"], "held": bucket["held"]}

    return tokens


def run(addr, work):
    async def main():
        async with varco.AsyncClient(addr, timeout=60, silence=10) as client:
            return await work(client)

    return asyncio.run(main())


def test_a_block_is_charged_what_it_settles(client, name, tokens):
    with client.reserve({"tenant": name}, units={"tokens": 1200}, wait=30) as call:
        assert tokens() == {"used": 0, "held": 1200}
        assert call.settle(tokens=830).changed
    assert tokens() == {"used": 830, "held": 0}


def test_a_block_that_fails_is_charged_as_held(client, name, tokens):
    with (
        pytest.raises(varco.InvalidError, match="tokns"),
        client.reserve({"tenant": name}, units={"tokens": 1200}) as call,
    ):
        call.settle(tokns=1)
    assert tokens() == {"used": 1200, "held": 0}


def test_a_denied_block_does_not_run(client, node, name):
    async def enter(limiter):
        async with limiter.reserve({"job": name}):
            pytest.fail("the block ran")

    assert client.reserve({"job": name})
    assert not client.reserve({"job": name})
    with pytest.raises(varco.DeniedError) as denial, client.reserve({"job": name}):
        pytest.fail("the block ran")
    assert denial.value.decision.status == 429
    with pytest.raises(varco.DeniedError):
        run(node.http, enter)


def test_a_block_extends_itself_until_it_ends(fake):
    def extended_twice():
        return eventually(lambda: fake.paths.count("/v1/extend") >= 2)

    async def work(limiter):
        async with limiter.reserve(ttl=0.03):
            await asyncio.to_thread(extended_twice)
        return [task.get_coro().__name__ for task in asyncio.all_tasks()]

    with varco.Client(fake.addr, timeout=60) as limiter:
        with limiter.reserve(ttl=0.03):
            extended_twice()
        eventually(lambda: "varco extend" not in [thread.name for thread in threading.enumerate()])
    assert fake.calls[1] == ("/v1/extend", {"reservation": "r", "ttl_ms": 30})
    fake.calls.clear()
    assert "_keep_extending" not in run(fake.addr, work)
    assert fake.paths.count("/v1/settle") == 1


def test_the_end_of_a_block_repeats_a_settle_that_failed_and_hides_no_exception(fake, caplog):
    fake.answer = lambda path, body: (503, {}) if path == "/v1/settle" else allow(path, body)
    with varco.Client(fake.addr, timeout=60) as limiter, pytest.raises(KeyError):  # noqa: SIM117
        with limiter.reserve(units={"tokens": 9}) as call:
            with pytest.raises(varco.UnansweredError):
                call.settle(tokens=4)
            raise KeyError
    assert fake.calls[1:] == [("/v1/settle", {"reservation": "r", "units": {"tokens": 4}})] * 2
    assert "could not be settled" in caplog.text


@pytest.mark.parametrize("used", [None, 5])
def test_a_block_settles_although_every_await_is_cancelled(node, name, tokens, used):
    async def work(limiter):
        # This is how Starlette ends a stream whose reader has gone.
        with anyio.CancelScope() as scope:
            async with limiter.reserve({"tenant": name}, units={"tokens": 1200}) as call:
                try:
                    scope.cancel()
                    await asyncio.Future()
                finally:
                    if used:
                        await call.settle(tokens=used)

    run(node.http, work)
    assert tokens() == {"used": used or 1200, "held": 0}


def test_a_block_settles_when_its_loop_ends(node, name, tokens):
    limiter = varco.AsyncClient(node.http, timeout=60)

    async def hold(entered):
        async with limiter.reserve({"tenant": name}, units={"tokens": 7}):
            entered.set()
            await asyncio.Future()

    async def main():
        entered = asyncio.Event()
        task = asyncio.create_task(hold(entered))
        await entered.wait()
        return task

    asyncio.run(main())
    assert tokens() == {"used": 7, "held": 0}


def test_a_waiter_that_is_cancelled_takes_nothing_and_the_next_is_served(client, node, name):
    def waiting():
        with urlopen(f"http://{node.http}/v1/admin/traffic", b"{}") as answer:
            return json.load(answer)["waiting"]

    async def work(limiter):
        first = await limiter.reserve({"job": name})
        waiters = []
        for _ in range(2):
            waiters.append(asyncio.ensure_future(limiter.reserve({"job": name}, wait=120)))
            await asyncio.to_thread(eventually, lambda: waiting() == len(waiters))
        waiters[0].cancel()
        await asyncio.to_thread(eventually, lambda: waiting() == 1)
        await first.settle()
        async with await waiters[1] as call:
            return call.decision.waited

    assert run(node.http, work) > 0
    assert client.check({"job": name})


def test_a_reserve_that_is_cancelled_in_flight_is_given_back(fake):
    go_on = threading.Event()
    fake.answer = lambda path, body: go_on.wait() and allow(path, body)

    async def work(limiter):
        reserve = asyncio.ensure_future(limiter.reserve(units={"tokens": 9}))
        await asyncio.to_thread(eventually, lambda: fake.calls)
        reserve.cancel()
        await asyncio.wait([reserve])
        go_on.set()

    run(fake.addr, work)
    assert fake.calls[1] == ("/v1/settle", {"reservation": "r", "units": {"tokens": 0}})
