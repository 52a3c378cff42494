import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import varco
from conftest import POLICY
from fake_node import HANG_UP, SHED, allow
from nodes import Cluster, eventually
from varco._http import parse


def first_gets(answer, fakes):
    """Whichever node is called first gives this answer, once."""
    answers = [answer]
    for fake in fakes:
        fake.answer = lambda path, body: answers.pop() if answers else allow(path, body)
    return [fake.addr for fake in fakes]


def test_a_resent_check_says_so(connect, fakes):
    client = connect(first_gets(HANG_UP, fakes))
    assert client.check().resent
    assert not client.check().resent


@pytest.mark.parametrize("choice", ["allow", "deny"])
def test_an_unanswered_check_says_that_it_may_have_counted(connect, fake, choice):
    fake.answer = lambda *_: (500, {"outcome": "unknown"})
    decision = connect(fake.addr, when_unanswered=choice).check()
    assert (decision.unanswered, decision.resent) == (True, True)


def test_a_connection_that_ended_while_idle_puts_no_charge_in_doubt(connect, binary, tmp_path):
    with Cluster(binary, tmp_path, POLICY) as first:
        client = connect(first.wait().addrs, silence=120)  # No heartbeat will find out in time.
        assert client.charge(cost=1)
        first.nodes[0].kill()
        with pytest.raises(varco.UnansweredError) as failure:
            client.charge(cost=1)
    assert not failure.value.maybe_counted


def test_a_call_is_sent_at_most_three_times(connect, fake):
    fake.answer = lambda *_: HANG_UP
    with pytest.raises(varco.UnansweredError) as failure:
        connect(fake.addr, silence=2).check()
    assert failure.value.maybe_counted
    assert len(fake.calls) == 3


@pytest.mark.parametrize(
    "answer", [HANG_UP, (500, {"outcome": "unknown"}), (504, b"<h1>Gateway Timeout</h1>")]
)
def test_a_charge_in_doubt_is_not_repeated(connect, fakes, answer):
    with pytest.raises(varco.UnansweredError) as failure:
        connect(first_gets(answer, fakes)).charge(cost=1)
    assert failure.value.maybe_counted
    assert len(fakes[0].calls + fakes[1].calls) == 1


def test_a_call_that_was_never_sent_says_so(connect):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(
            varco.UnansweredError, match=r"(?i)refused|connect call failed"
        ) as failure:
            connect(f"127.0.0.1:{closed.getsockname()[1]}").charge(cost=1)
    assert not failure.value.maybe_counted


def test_a_shed_charge_goes_to_the_next_node(connect, fakes):
    assert connect(first_gets(SHED, fakes)).charge(cost=1)
    assert len(fakes[0].calls + fakes[1].calls) == 2


def test_a_call_waits_out_the_rest_that_a_node_asks_for(connect, fake):
    client, began = connect(first_gets(SHED, [fake])), time.monotonic()
    assert not client.check().resent
    assert time.monotonic() - began >= 1


def test_a_shed_batch_keeps_no_settlement_away(connect, fake):
    client = connect(first_gets(SHED, [fake]), timeout=0.99)
    with pytest.raises(varco.OverloadedError) as failure:
        client.check_batch([{}])
    assert not failure.value.maybe_counted
    assert client.settle("r").changed


def await_heartbeats(fakes):
    """A node's second heartbeat is sent once the client has heard its first."""
    wanted = {fake: fake.beats + 2 for fake in fakes}
    eventually(lambda: all(fake.beats >= beats for fake, beats in wanted.items()))


def test_a_node_that_is_cut_off_is_the_last_resort(connect, fakes):
    client = connect([fake.addr for fake in fakes], silence=2)
    client.identify_headers()
    for cut_off, whole in (fakes, fakes[::-1]):
        cut_off.stale, whole.stale = True, False
        await_heartbeats(fakes)
        client.check()
        assert len(whole.calls) == 1
    fakes[0].stale = True
    await_heartbeats(fakes)
    assert client.check()


def test_a_node_that_is_cut_off_does_not_bring_back_an_old_policys_headers(connect, fake):
    client = connect(fake.addr, silence=2)
    client.identify_headers()
    fake.stale = True
    fake.identify_headers = ["x-old"]
    await_heartbeats([fake])
    assert client.identify_headers() == ["x-api-key"]
    assert connect(fake.addr).identify_headers() == ["x-old"]


def test_a_wait_extends_the_timeout_and_is_not_waited_twice(connect, fakes):
    waits = []

    def slow(path, body):
        waits.append(body["wait_ms"])
        time.sleep(0.3)
        return HANG_UP if len(waits) == 1 else allow(path, body)

    for fake in fakes:
        fake.answer = slow
    assert connect([fake.addr for fake in fakes], timeout=0.1).check(wait=60)
    assert waits[1] <= waits[0] - 299


def test_a_node_that_beats_and_does_not_answer_costs_the_timeout(connect, fake):
    done = threading.Event()
    fake.answer = lambda *_: done.wait() and HANG_UP
    decision = connect(fake.addr, timeout=0.2, when_unanswered="deny").check()
    done.set()
    assert (decision.allowed, decision.unanswered) == (False, True)


def test_closing_ends_a_call_in_flight(connect, fake):
    done = threading.Event()
    fake.answer = lambda *_: done.wait() and HANG_UP
    client = connect(fake.addr, when_unanswered="allow")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(client.check)
        eventually(lambda: fake.calls)
        client.close()
        assert isinstance(call.exception(), varco.ClosedError)
    done.set()
    with pytest.raises(varco.ClosedError):
        client.check()


@pytest.mark.parametrize(
    "wire",
    [
        b"HTTP/1.1 200 OK\r\ncontent-LENGTH: 6\r\n\r\na\r\n\r\nb",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"5;x=y\r\na\r\n\r\n\r\n1\r\nb\r\n0\r\n\r\n",
    ],
)
def test_a_response_is_whole_only_at_its_last_byte(wire):
    assert [parse(bytearray(wire[:size])) for size in range(len(wire))] == [None] * len(wire)
    assert parse(bytearray(wire)).body == b"a\r\n\r\nb"


@pytest.mark.parametrize(
    ("wire", "is_last"),
    [
        (b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", False),
        (b"HTTP/1.1 200 OK\r\nConnection: TE, Close\r\nContent-Length: 0\r\n\r\n", True),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", True),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\nHTTP", True),
    ],
)
def test_a_connection_is_not_used_again_after_a_close_or_bytes_to_spare(wire, is_last):
    assert parse(bytearray(wire)).is_last == is_last
