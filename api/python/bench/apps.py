"""The applications that bench.py serves. Each answers after one hit on the caller's key."""

import fastapi
import flask
import flask_limiter
import limits.aio.strategies
import limits.storage
import slowapi

import varco
import varco.limits

# Nothing is denied, since a denial is the cheaper answer.
RATE = "1000000/minute"


def _fastapi(decorate=lambda handler: handler):
    app = fastapi.FastAPI()

    @app.get("/")
    @decorate
    async def index(request: fastapi.Request):
        return fastapi.Response("served")

    return app


def fastapi_middleware(addr):
    return varco.asgi.Middleware(_fastapi(), varco.AsyncClient(addr))


def fastapi_limits(uri):
    options = {"implementation": "redispy"} if uri.startswith("redis") else {}
    storage = limits.storage.storage_from_string(f"async+{uri}", **options)
    limiter = limits.aio.strategies.FixedWindowRateLimiter(storage)
    app, rate = _fastapi(), limits.parse(RATE)

    async def guarded(scope, receive, send):
        allowed = await limiter.hit(rate, dict(scope["headers"])[b"x-api-key"])
        await (app if allowed else fastapi.Response(status_code=429))(scope, receive, send)

    return guarded


def fastapi_slowapi(uri):
    limiter = slowapi.Limiter(lambda request: request.headers["x-api-key"], storage_uri=uri)
    return _fastapi(limiter.limit(RATE))


def _flask():
    app = flask.Flask(__name__)
    app.add_url_rule("/", view_func=lambda: "served")
    return app


def flask_middleware(addr):
    return varco.wsgi.Middleware(_flask(), varco.Client(addr))


def flask_limits(uri):
    app = _flask()
    app.limiter = flask_limiter.Limiter(
        lambda: flask.request.headers["x-api-key"], app=app, default_limits=[RATE], storage_uri=uri
    )
    return app
