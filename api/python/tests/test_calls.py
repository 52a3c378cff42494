"""What the shared scenarios of test/clients leave out."""

import inspect
import ssl
import subprocess
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

import nodes
import varco
from conftest import POLICY
from varco import _billing


def test_a_decision_is_as_true_as_it_is_allowed(either, name):
    assert either.check({"user": name}, cost=1000)
    denial = either.check({"user": name})
    assert not denial
    assert not either.limits({"user": name})
    assert 86_000 < denial.retry_after <= 86_400
    assert (denial.limits[0].name, denial.limits[0].capacity) == ("calls", 1000)


@pytest.mark.parametrize("value", [uuid.uuid4(), 42])
def test_an_id_counts_as_its_text(client, value):
    client.check({"user": value})
    assert client.limits({"user": str(value)}).limits[0].remaining == 999


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"attributes": {"user": None}}, "attributes.user"),
        ({"attributes": {"user": object()}}, "object is neither text nor a number"),
        ({"attributes": {"user": "x" * (1 << 20)}}, "at most 1048576 bytes"),
        ({"cost": 1.5}, "^cost: "),
        ({"wait": -1}, "wait: expected a number of seconds"),
        ({"wait": timedelta(seconds=1)}, "wait: expected a number of seconds"),
        ({"wait": 301}, "wait_ms"),
    ],
)
def test_bad_input_names_its_cause_and_is_never_allowed(connect, node, request_, cause):
    with pytest.raises(varco.InvalidError, match=cause):
        connect(node.http, when_unanswered="allow").check(**request_)


def test_blocks_are_taken_and_returned(either, name):
    wanted = [({"attributes": {"hot": name}}, 50), ({"attributes": {"user": name}}, 50)]
    hot, none = either.take_blocks(wanted)
    assert (hot.checks, none.checks) == (50, 0)
    either.return_blocks([(hot, 10), (none, 0)])
    with pytest.raises(varco.InvalidError):
        either.return_blocks([(varco.Block(1, "invented", ""), 1)])


def test_a_grant_is_made_once_and_revoked(either, name):
    subject, tomorrow = {"customer": name}, datetime.now(UTC) + timedelta(days=1)
    grant = either.grant("plan", subject, units=5, id="invoice-1", expires_at=tomorrow)
    assert grant["applied"]
    assert not either.grant("plan", subject, units=5, id="invoice-1")["applied"]
    assert either.check(subject, cost=12)
    revocation = either.revoke_grant("plan", subject, id="invoice-1")
    assert (revocation["credit"]["spent"], revocation["credit"]["revoked"]) == (2, 3)
    assert either.reset("plan", subject)["remaining"] == 10
    with pytest.raises(varco.NotFoundError):
        either.revoke_grant("plan", subject, id="invoice-2")
    with pytest.raises(varco.InvalidError, match="no time zone"):
        either.grant("plan", subject, units=5, id="invoice-3", expires_at=datetime(2040, 1, 1))

    assert_has_fields(grant, varco.Grant)
    assert_has_fields(revocation, varco.Revocation)
    assert_has_fields(revocation["credit"], varco.Credit)
    assert_has_fields(either.bucket("plan", subject), varco.Bucket)


@pytest.mark.parametrize("amount", ["120.00", Decimal("120.00"), Decimal("1.2E+2"), 120 * 10**9])
def test_money_is_given_as_it_is_written_or_in_billionths(client, name, amount):
    subject = {"spender": name}
    grant = client.grant("spend", subject, units=amount, id="invoice")
    assert grant["bucket"]["credits"][0]["granted"] == 120 * 10**9
    assert client.set_override("spend", subject, burst=amount)["burst"] == 120 * 10**9


@pytest.mark.parametrize("amount", [12.5, 50.0])
def test_a_float_is_not_taken_for_billionths(client, name, amount):
    with pytest.raises(varco.InvalidError, match=r"units: .* Decimal"):
        client.grant("spend", {"spender": name}, units=amount, id="invoice")


def assert_has_fields(answer, declared):
    assert declared.__annotations__.keys() <= answer.keys()


def test_overrides_are_listed_in_pages(either, name, monkeypatch):
    monkeypatch.setattr(_billing, "PAGE_SIZE", 2)
    subjects = [{"customer": f"{name}-{i}"} for i in range(5)]
    for subject in subjects:
        assert_has_fields(
            either.set_override("plan", subject, rate="99/month", note=name), varco.Override
        )
    assert [each["rate"] for each in either.overrides("plan") if each["note"] == name] == [
        "99/month"
    ] * 5

    either.set_override("plan", subjects[0], block=True)
    assert either.check(subjects[0]).subreason == "blocked"
    assert either.delete_override("plan", subjects[0], only="block")["rate"] == "99/month"
    assert either.delete_override("plan", subjects[0]) is None


def test_usage_is_read_in_pages_and_in_billionths(either, name, monkeypatch):
    monkeypatch.setattr(_billing, "PAGE_SIZE", 2)
    for i in range(5):
        (budget,) = either.check({"buyer": f"{name}-{i}"}, units={"words": 1000}).limits
        assert (budget.currency, budget.amount) == ("USD", 3_000_000_000)

    def rows(**span):
        found = either.usage("budget", by="window", **span)
        return [row for row in found if name in row["attributes"]["buyer"]]

    nodes.eventually(lambda: [row["used"] for row in rows()] == [3_000_000_000] * 5)
    assert_has_fields(rows(since=date(2020, 1, 1))[0], varco.UsageRow)
    assert rows(until=date(2020, 1, 1)) == []
    with pytest.raises(varco.InvalidError, match="give a date"):
        rows(since=datetime.now(UTC))


@pytest.mark.parametrize("lack", [{"warnings": ["roma may be missing"]}, {"stale": True}])
def test_usage_that_lacks_something_is_refused_unless_asked_for(connect, fake, lack):
    page = {"rows": [{"used": 1}], "next_page_token": "", "warnings": [], "stale": False} | lack
    fake.answer = lambda *_: (200, page)
    billing = connect(fake.addr)
    with pytest.raises(varco.IncompleteError, match=r"roma|cut off"):
        list(billing.usage("plan"))
    assert list(billing.usage("plan", partial=True)) == [{"used": 1}]


def test_a_token_has_only_its_rights(connect, node, name):
    billing = connect(
        node.http, token=node.cli("token", "create", name, "--can", "support").split()[0] + "\n"
    )
    assert billing.grant("plan", {"customer": name}, units=1, id="a")["applied"]
    with pytest.raises(varco.ForbiddenError, match="check"):
        billing.check({"user": name})


def test_tls_checks_the_certificate(connect, binary, tmp_path):
    certificate, key = tmp_path / "node.pem", tmp_path / "node.key"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=varco"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    flags = ["--tls-cert", certificate, "--tls-key", key]
    with nodes.Cluster(binary, tmp_path, POLICY, flags=flags) as cluster:
        cluster.wait("--tls-ca", certificate)
        trusting = connect(cluster.addrs, tls=ssl.create_default_context(cafile=certificate))
        assert [trusting.check({"user": "a"}).limits[0].remaining for _ in "12"] == [999, 998]
        with pytest.raises(varco.UnansweredError, match="certificate verify failed"):
            connect(f"https://{cluster.addrs[0]}").check()
        with pytest.raises(varco.UnansweredError, match="expects TLS"):
            connect(cluster.addrs).check()


def test_attributes_in_place_of_a_request_are_named_as_a_mistake(either):
    with pytest.raises(varco.InvalidError, match="user: a request has only attributes, cost"):
        either.check_batch([{"user": "ada"}])


def test_the_grpc_port_is_named_as_a_mistake(connect, node):
    with pytest.raises(varco.UnansweredError, match="gRPC port"):
        connect(node.grpc).check()


@pytest.mark.parametrize(
    ("addrs", "want"),
    [
        ("varco-a", {("varco-a", 8429)}),
        (" A:1, b  a:1", {("a", 1), ("b", 8429)}),
        (["[::1]:5", "http://b:6/"], {("::1", 5), ("b", 6)}),
    ],
)
def test_addresses_as_people_write_them(addrs, want):
    endpoints = varco.Client(addrs)._settings.endpoints
    assert sorted((each.host, each.port) for each in endpoints) == sorted(want)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"addrs": []}, "needs the address"),
        ({"addrs": "a:99999"}, "not one HOST"),
        ({"addrs": "a/v1"}, "not one HOST"),
        ({"addrs": "http://:secret@a"}, "^addrs: an address cannot hold a token: set token$"),
        ({"addrs": "http://a", "tls": True}, "plain HTTP"),
        ({"addrs": None}, "needs the address"),
        ({"tls": "ca.pem"}, "tls must be"),
        ({"token": "a\r\nb"}, "one word"),
        ({"when_unanswered": "open"}, "'fail', 'allow' or 'deny'"),
        ({"timeout": 0}, "positive"),
        ({"silence": 0.001}, "at least"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        varco.Client(**{"addrs": "a"} | options)


def test_both_clients_have_the_same_calls():
    def calls(client):
        names = (name for name in dir(client) if not name.startswith("_") and "close" not in name)
        return {name: inspect.signature(getattr(client, name)).parameters for name in names}

    assert calls(varco.Client("a")) == calls(varco.AsyncClient("a"))
    assert next(iter(calls(varco.Client("a"))["check"])) == "attributes"
