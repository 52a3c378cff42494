import time

import django.conf
import django.core.asgi
import django.core.wsgi
import django.http
import django.urls
import fastapi
import fastapi.responses
import flask
import pytest
import werkzeug.test
from starlette.testclient import TestClient, WebSocketDenialResponse

import varco

django.conf.settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
urlpatterns = [django.urls.re_path("", lambda _: django.http.HttpResponse("served"))]


def on_fastapi(addr, **options):
    app = fastapi.FastAPI()
    app.add_middleware(
        varco.asgi.Middleware, limiter=varco.AsyncClient(addr, timeout=60), **options
    )

    @app.get("/api/{rest}")
    def serve(request: fastapi.Request):
        return fastapi.Response("served")

    return TestClient(app)


def on_flask(addr, **options):
    app = flask.Flask(__name__)
    app.add_url_rule("/api/<rest>", view_func=lambda rest: "served")
    app.wsgi_app = varco.wsgi.Middleware(app.wsgi_app, varco.Client(addr, timeout=60), **options)
    return app.test_client()


def on_django_asgi(addr, **options):
    app = django.core.asgi.get_asgi_application()
    return TestClient(varco.asgi.Middleware(app, varco.AsyncClient(addr, timeout=60), **options))


def on_django_wsgi(addr, **options):
    app = django.core.wsgi.get_wsgi_application()
    limiter = varco.Client(addr, timeout=60)
    return werkzeug.test.Client(varco.wsgi.Middleware(app, limiter, **options))


@pytest.fixture(params=[on_fastapi, on_flask, on_django_asgi, on_django_wsgi])
def site(request):
    return request.param


def test_a_user_gets_the_headers_and_then_the_problem(site, node, name):
    user = site(node.http)
    answers = [user.get("/api/x?q=1", headers={"X-Api-Key": name}) for _ in range(3)]
    assert [answer.status_code for answer in answers] == [200, 200, 429]
    assert [answer.headers["X-RateLimit-Remaining"] for answer in answers] == ["1", "0", "0"]
    assert answers[0].text == "served"
    assert answers[2].headers["Content-Type"] == "application/problem+json"
    assert int(answers[2].headers["Retry-After"]) > 86_000
    assert '"violated-policies": ["key"]' in answers[2].text


def test_only_the_headers_that_the_policy_reads_leave_the_process(site, fake):
    site(fake.addr).get("/api/a%20b?secret", headers={"X-Api-Key": "k", "Cookie": "secret"})
    incoming = fake.calls[0][1]["incoming"]
    assert incoming["headers"] == [{"name": "x-api-key", "value": "k"}]
    assert (incoming["peer"], incoming["path"]) == ("127.0.0.1", "/api/a%20b")
    assert "secret" not in str(fake.calls)


def test_a_key_that_is_not_utf8_still_counts(node, name):
    guarded = on_fastapi(node.http).app

    async def with_the_key(scope, receive, send):
        await guarded(scope | {"headers": [(b"x-api-key", name.encode() + b"\xff")]}, receive, send)

    assert TestClient(with_the_key).get("/api/x").headers["X-RateLimit-Remaining"] == "1"
    answer = on_flask(node.http).get("/api/x", headers={"X-Api-Key": name + "\xff"})
    assert answer.headers["X-RateLimit-Remaining"] == "0"


@pytest.mark.parametrize(
    ("server", "peer"), [(("192.0.2.1", 80), "0.0.0.0"), (("/run/app", None), "127.0.0.1")]
)
def test_a_peer_that_has_hung_up_does_not_pass_for_this_machine(fake, server, peer):
    guarded = on_fastapi(fake.addr).app

    async def without_a_peer(scope, receive, send):
        await guarded(scope | {"client": None, "server": server}, receive, send)

    TestClient(without_a_peer).get("/api/x")
    assert fake.calls[0][1]["incoming"]["peer"] == peer


def test_a_url_without_a_path_counts_as_the_root_that_is_served(fake):
    answer = on_django_wsgi(fake.addr).get(environ_overrides={"PATH_INFO": ""})
    assert (answer.text, fake.calls[0][1]["incoming"]["path"]) == ("served", "/")


def test_describe_adds_to_a_request_or_exempts_it(site, node, name):
    costly = site(node.http, describe=lambda _: {"attributes": {"user": name}, "cost": 600})
    assert [costly.get("/api/x").status_code for _ in "12"] == [200, 429]
    assert site(node.http, describe=lambda _: {"cost": -1}).get("/api/x").status_code == 400
    exempt = site(node.http, describe=lambda _: None).get("/api/x", headers={"X-Api-Key": name})
    assert (exempt.text, exempt.headers.get("RateLimit")) == ("served", None)


def test_a_leaky_bucket_delays_a_request_by_at_most_max_delay(site, node, name):
    user = site(node.http, describe=lambda _: {"attributes": {"paced": name}}, max_delay=0.1)
    user.get("/api/x")
    began = time.monotonic()
    assert user.get("/api/x").text == "served"  # Its full delay is an hour.
    assert time.monotonic() - began >= 0.1


def test_an_application_may_give_its_own_refusal(node, name):
    never = {"describe": lambda _: {"attributes": {"user": name}, "cost": 1001}}
    for user in (
        on_fastapi(node.http, denied=lambda d: fastapi.Response(d.reason, 418), **never),
        on_flask(node.http, denied=lambda d: flask.Response(d.reason, 418), **never),
    ):
        answer = user.get("/api/x")
        assert (answer.status_code, answer.text) == (418, "too_large")
        assert answer.headers["X-RateLimit-Limit"] == "1000"


@pytest.mark.parametrize("site", [on_django_asgi, on_django_wsgi])
def test_django_may_refuse_with_its_own_response(site, node, name):
    def refuse(_):
        response = django.http.JsonResponse({"wait": True}, status=418)
        response.set_cookie("seen", "1")
        return response

    never = {"attributes": {"user": name}, "cost": 1001}
    denied = site(node.http, describe=lambda _: never, denied=refuse).get("/api/x")
    failed = site(node.http, describe=lambda _: {"cost": -1}, failed=refuse).get("/api/x")
    for answer in (denied, failed):
        assert (answer.status_code, answer.text) == (418, '{"wait": true}')
        assert answer.headers["Content-Type"] == "application/json"
        assert answer.headers["Set-Cookie"] == "seen=1; Path=/"
    assert denied.headers["X-RateLimit-Limit"] == "1000"


def test_asgi_holds_a_slot_until_the_stream_ends_even_in_an_error(node, client, name):
    app, free = fastapi.FastAPI(), []
    limiter = varco.AsyncClient(node.http, timeout=60)
    job = {"attributes": {"job": name}}
    app.add_middleware(varco.asgi.Middleware, limiter=limiter, hold=60, describe=lambda _: job)

    @app.get("/")
    def serve(request: fastapi.Request):
        def stream():
            yield request.state.varco_reservation.decision.reservation
            free.append(client.check(**job).allowed)
            raise KeyError

        assert request.state.varco.allowed
        return fastapi.responses.StreamingResponse(stream())

    with TestClient(app) as user, pytest.raises(KeyError):  # This runs the lifespan too.
        user.get("/")
    assert [*free, client.check(**job).allowed] == [False, True]


def test_wsgi_holds_a_slot_until_the_body_is_closed_even_unread(client, name):
    job, closed = {"attributes": {"job": name}}, []

    class Body(list):
        def close(self):
            closed.append(True)

    def guarded(app):
        middleware = varco.wsgi.Middleware(app, client, hold=60, describe=lambda _: job)
        return middleware(werkzeug.test.create_environ(), None)

    body = guarded(lambda *_: Body())
    assert not client.check(**job)
    body.close()
    assert closed
    with pytest.raises(KeyError):
        guarded(lambda environ, _: environ["varco.reservation"] and environ["absent"])
    assert client.check(**job)


def test_a_websocket_is_checked_as_it_opens(node, name):
    async def app(scope, receive, send):
        socket = fastapi.WebSocket(scope, receive, send)
        await socket.accept()
        await socket.close()

    def connect():
        with user.websocket_connect("/api/feed", headers={"X-Api-Key": name}) as socket:
            return dict(socket.extra_headers)[b"x-ratelimit-remaining"]

    user = TestClient(varco.asgi.Middleware(app, varco.AsyncClient(node.http, timeout=60)))
    assert [connect(), connect()] == [b"1", b"0"]
    with pytest.raises(WebSocketDenialResponse) as denial:
        connect()
    assert denial.value.status_code == 429
