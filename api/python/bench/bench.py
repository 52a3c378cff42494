"""Serves FastAPI and Flask on one Varco node and on one Redis, and compares requests a second.

It needs redis-server, and the packages of requirements-bench.txt.
"""

import argparse
import asyncio
import contextlib
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import uvloop

HERE = Path(__file__).parent
sys.path += [str(HERE.parent / "tests"), str(HERE.parent / "src")]

import nodes  # noqa: E402
from varco._http import parse  # noqa: E402

KEYS = 1000
THREADS = 8
POLICY = (
    nodes.STORES
    + """
  - {name: api, per: api_key, algorithm: fixed_window, rate: 1000000/minute}
identify: {headers: {api_key: X-Api-Key}}
"""
)
# What is compared, and the applications of apps.py on Varco and on Redis.
ROWS = [
    ("FastAPI: middleware", "fastapi_middleware({node!r})", "fastapi_limits({redis!r})"),
    ("FastAPI: limits.aio", "fastapi_limits({varco!r})", "fastapi_limits({redis!r})"),
    ("FastAPI: slowapi", "fastapi_slowapi({varco!r})", "fastapi_slowapi({redis!r})"),
    ("Flask: middleware", "flask_middleware({node!r})", "flask_limits({redis!r})"),
    ("Flask: Flask-Limiter", "flask_limits({varco!r})", "flask_limits({redis!r})"),
]  # fmt: skip

UVICORN = """
import socket, sys, uvicorn, apps
config = uvicorn.Config(apps.{app}, interface="asgi3", lifespan="off", log_level="error")
uvicorn.Server(config).run([socket.socket(fileno={fd})])
"""


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def serving(app):
    """Runs one worker: uvicorn for FastAPI, and gunicorn with threads for Flask."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        fd = listener.fileno()
        arguments = ["-c", UVICORN.format(app=app, fd=fd)]
        if app.startswith("flask"):
            arguments = ["-m", "gunicorn", f"--bind=fd://{fd}", f"--threads={THREADS}"]
            arguments += ["--log-level=error", "--no-control-socket", f"apps:{app}"]
        environment = os.environ | {"PYTHONPATH": str(HERE.parent / "src")}
        with running([sys.executable, *arguments], cwd=HERE, env=environment, pass_fds=[fd]):
            yield listener.getsockname()[1]


@contextlib.contextmanager
def redis(directory, durable):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    command += ["--appendonly", "yes", "--appendfsync", "always"] if durable else []
    with running(command, cwd=directory, stdout=subprocess.DEVNULL):
        yield f"redis://127.0.0.1:{port}"


async def load(port, connections, seconds):
    """Returns the requests a second. Every answer must be a 200."""

    async def user():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        served = 0
        while not served or time.monotonic() < end:
            key = random.randrange(KEYS)
            writer.write(b"GET / HTTP/1.1\r\nHost: bench\r\nX-Api-Key: k%d\r\n\r\n" % key)
            received = bytearray()
            while not (response := parse(received)):
                data = await reader.read(4096)
                assert data, "the server hung up"
                received += data
            assert response.status == 200, response
            served += 1
        writer.close()
        return served

    began = time.monotonic()
    end = began + seconds
    async with asyncio.timeout(seconds + nodes.PATIENCE):
        served = await asyncio.gather(*(user() for _ in range(connections)))
    return sum(served) / (time.monotonic() - began)


def compare(apps, options):
    """The two take turns, so that a change in the machine's load falls on both."""
    with serving(apps[0]) as first, serving(apps[1]) as second:

        def one_round(seconds):
            return [uvloop.run(load(p, options.connections, seconds)) for p in (first, second)]

        one_round(0)  # They start.
        one_round(options.seconds / 2)
        rounds = [one_round(options.seconds) for _ in range(options.rounds)]
    return [statistics.median(rates) for rates in zip(*rounds, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1.5, help="of each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--connections", type=int, default=64)
    parser.add_argument("--durable", action="store_true", help="Redis syncs each hit to disk")
    options = parser.parse_args()
    if not shutil.which("redis-server"):
        parser.error("redis-server is not on PATH")

    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis_uri = stack.enter_context(redis(directory, options.durable))
        cluster = stack.enter_context(nodes.Cluster(nodes.binary(directory), directory, POLICY))
        node = cluster.wait().addrs[0]
        print(f"{'Requests a second':36}{'Varco':>8}{'Redis':>8}{'Ratio':>8}")
        for title, *apps in ROWS:
            apps = [app.format(node=node, varco=f"varco://{node}", redis=redis_uri) for app in apps]
            ours, theirs = compare(apps, options)
            print(f"{title:36}{ours:8.0f}{theirs:8.0f}{ours / theirs:8.2f}", flush=True)


if __name__ == "__main__":
    main()
