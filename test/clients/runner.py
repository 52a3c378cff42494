"""The runner of the Python clients, as doc.go describes it: runner.py Client|AsyncClient"""

import asyncio
import json
import sys
from urllib.parse import unquote

import varco

ERRORS = {
    varco.InvalidError: "invalid",
    varco.ForbiddenError: "forbidden",
    varco.UnansweredError: "unanswered",
}


def described(answer):
    match answer:
        case list():
            return {"decisions": [described(decision) for decision in answer]}
        case varco.Reservation() | varco.AsyncReservation():
            return described(answer.decision)
        case varco.Amendment():
            return {"changed": answer.changed}
    result = {name: getattr(answer, name) for name in answer.__slots__}
    result["remaining"] = [limit.remaining for limit in result.pop("limits")]
    result["retries"] = result.get("retry_after", 0) > 0
    return result


def through_wsgi(limiter, peer, method, path, host, headers):
    def app(environ, start_response):
        start_response("200 OK", [])
        return [b"served"]

    environ = {"REMOTE_ADDR": peer, "REQUEST_METHOD": method, "HTTP_HOST": host}
    environ["PATH_INFO"] = unquote(path, "latin-1")
    for line in headers:
        environ["HTTP_" + line["name"].upper().replace("-", "_")] = line["value"]
    started = []
    body = varco.wsgi.Middleware(app, limiter)(environ, lambda *head: started.extend(head))
    return int(started[0][:3]), started[1], b"".join(body)


async def through_asgi(limiter, peer, method, path, host, headers):
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"served"})

    async def send(message):
        sent.update(message)

    lines = [("host", host)] + [(line["name"], line["value"]) for line in headers]
    scope = {"type": "http", "client": (peer, 4711), "method": method, "raw_path": path.encode()}
    scope["headers"] = [(name.encode(), value.encode()) for name, value in lines]
    sent = {"headers": []}
    await varco.asgi.Middleware(app, limiter)(scope, None, send)
    return sent["status"], [(n.decode(), v.decode()) for n, v in sent["headers"]], sent["body"]


async def perform(limiter, call, request):
    def run(function, *args, **kwargs):
        if isinstance(limiter, varco.Client):
            return asyncio.to_thread(function, *args, **kwargs)
        return function(*args, **kwargs)

    if call == "middleware":
        through = through_wsgi if isinstance(limiter, varco.Client) else through_asgi
        status, lines, body = await run(through, limiter, **request["incoming"])
        headers = {name.lower(): value for name, value in lines}
        body = body.decode() if status == 200 else json.loads(body)
        return {"status": status, "headers": headers, "body": body}
    try:
        return described(await run(getattr(limiter, call), **arguments(request)))
    except varco.Error as error:
        return {"error": ERRORS[type(error)]}


def arguments(request):
    """Spells the API's fields as the client does: ttl_ms is ttl, in seconds."""
    return {
        {"checks": "requests"}.get(name, name.removesuffix("_ms")): (
            value / 1000 if name.endswith("_ms") else value
        )
        for name, value in request.items()
    }


async def main():
    limiter = None
    while line := await asyncio.to_thread(sys.stdin.readline):
        command = json.loads(line)
        if command["call"] == "open":
            # The last client closes itself when it is dropped.
            limiter = getattr(varco, sys.argv[1])(**arguments(command["requests"][0]))
            results = [{}]
        else:
            calls = (perform(limiter, command["call"], r) for r in command["requests"])
            results = await asyncio.gather(*calls)
        print(json.dumps(results), flush=True)


asyncio.run(main())
