import asyncio
import gc
import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

import varco
from fake_node import allow
from nodes import eventually
from varco import _batch, _threads


def test_threads_each_get_their_own_answer(client, name):
    def check(cost):
        try:
            return client.check({"user": f"{name}-{cost}"}, cost=cost).limits[0].remaining
        except varco.InvalidError as error:
            return str(error)

    costs = [-1 if i % 50 == 0 else i for i in range(500)]
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(check, costs))
    assert answers == [1000 - cost if cost > 0 else "cost: must not be negative" for cost in costs]


def test_threads_gather_only_behind_checks_in_flight(fake):
    go_on = threading.Event()
    fake.answer = lambda path, body: go_on.wait() and allow(path, body)
    with varco.Client(fake.addr, timeout=60, silence=10) as client, ThreadPoolExecutor(20) as pool:
        calls = [pool.submit(client.check) for _ in range(20)]
        eventually(lambda: len(fake.calls) + len(client._links.get()._queue) == 20)
        go_on.set()
        assert all(call.result() for call in calls)
    assert fake.paths == ["/v1/check"] * _threads.MAX_SENDERS + ["/v1/check/batch"]


def run(fake, work):
    async def main():
        async with varco.AsyncClient(fake.addr, timeout=60, silence=10) as client:
            return await work(client)

    return asyncio.run(main())


def test_the_checks_of_one_turn_share_batches_but_for_those_that_wait(fake):
    run(fake, lambda client: asyncio.gather(client.check(wait=1), *map(client.check, [{}] * 300)))
    assert sorted(len(body.get("checks", "1")) for _, body in fake.calls) == [1, 44, 256]


def test_a_check_that_needs_an_upgrade_fails_only_itself(fake):
    refusal = 409, {"detail": "a caller's burst needs level 2"}
    fake.answer = lambda path, body: refusal if "burst" in str(body) else allow(path, body)

    def work(client):
        checks = client.check(), client.check(rates={"hook": "1/s burst 5"})
        return asyncio.gather(*checks, return_exceptions=True)

    assert list(map(type, run(fake, work))) == [varco.Decision, varco.NeedsUpgradeError]


def test_a_young_check_does_not_run_out_with_an_old_one():
    queue = _batch.Queue(timeout=3)
    for began in (0.0, 0.01, 2.9):
        queue.add(_batch.Waiter(b"{}", began, Future()))
    assert [batch.began for batch in iter(queue.take, None)] == [0.0, 2.9]


def test_a_check_that_is_cancelled_in_the_queue_is_not_sent(fake):
    async def work(client):
        dropped = asyncio.create_task(client.check({"user": "dropped"}))
        await asyncio.sleep(0)
        dropped.cancel()
        await client.check({"user": "kept"})

    run(fake, work)
    assert fake.calls == [("/v1/check", {"attributes": {"user": "kept"}})]


def test_a_check_goes_out_although_every_other_task_is_cancelled(fake):
    async def work(client):
        check = asyncio.create_task(client.check())
        await asyncio.sleep(0)
        for task in asyncio.all_tasks() - {check, asyncio.current_task()}:
            task.cancel()
        return await asyncio.wait_for(check, 60)

    assert run(fake, work)


def test_a_full_queue_refuses_at_once(fake, monkeypatch):
    monkeypatch.setattr(_batch, "MAX_QUEUED_CHECKS", 2)
    answers = run(fake, lambda c: asyncio.gather(*map(c.check, [{}] * 3), return_exceptions=True))
    assert list(map(type, answers)) == [varco.Decision, varco.Decision, varco.OverloadedError]


def test_an_async_client_outlives_its_loops_and_leaks_no_connection(node, name):
    client = varco.AsyncClient(node.http, timeout=60)
    left = [asyncio.run(client.check({"user": name})).limits[0].remaining for _ in range(3)]
    assert left == [999, 998, 997]
    assert client._links.get().region.nodes[0].connections == set()


def test_a_client_that_is_dropped_stops_its_threads(fake):
    varco.Client(fake.addr, timeout=60).check()
    gc.collect()
    eventually(
        lambda: f"varco {fake.addr}" not in [thread.name for thread in threading.enumerate()]
    )


def in_child(work):
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if work() else 1)
        finally:
            os._exit(2)
    return lambda: os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_children_of_a_fork_share_nothing_with_their_parent(client, name):
    def count_down(who):
        left = [
            client.check({"user": f"{name}-{who}"}, cost=who).limits[0].remaining for _ in range(50)
        ]
        return left == [1000 - who * n for n in range(1, 51)]

    def child(who):
        with client:
            return count_down(who)

    assert count_down(1)
    with client._links.get()._lock:  # As if another thread were in the middle of a check.
        children = [in_child(lambda who=who: child(who)) for who in (2, 3, 4)]
    assert count_down(5)
    assert all(passed() for passed in children)
    assert not client.check({"user": name}).resent


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_does_not_settle_its_parents_reservation(client, name):
    with client.reserve({"job": name}) as call:
        assert in_child(lambda: not call.__exit__())()
        assert not client.check({"job": name})
    assert client.check({"job": name})


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_async_client_works_after_a_fork(node, name):
    client = varco.AsyncClient(node.http, timeout=60)

    def left():
        return asyncio.run(client.check({"user": name})).limits[0].remaining

    assert left() == 999
    assert in_child(lambda: left() == 998)()
    assert left() == 997
