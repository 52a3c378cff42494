"""A node that answers as a test tells it to, for what a real one cannot be made to do on cue."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ALLOWED = {
    "allowed": True,
    "status": 200,
    "retry_after_ms": 0,
    "delay_ms": 0,
    "degraded": False,
    "limits": [],
}
SHED = 503, {"status": 503, "detail": "overloaded", "outcome": "shed"}
HANG_UP = None


def allow(path, body):
    if path == "/v1/check/batch":
        return 200, {"decisions": [ALLOWED] * len(body["checks"])}
    if path in ("/v1/settle", "/v1/extend"):
        return 200, {"changed": True, "degraded": False, "expired": False}
    return 200, ALLOWED | ({"reservation": "r"} if path == "/v1/reserve" else {})


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.addr = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def close(self):
        self.shutdown()
        self.server_close()


class FakeNode(Server):
    def __init__(self):
        self.answer = allow
        self.calls = []
        self.beats = 0
        self.stale = False
        self.identify_headers = ["x-api-key"]
        super().__init__(_Handler)

    @property
    def paths(self):
        return [path for path, _ in self.calls]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        node = self.server
        node.beats += 1
        self._reply(200, {"identify_headers": node.identify_headers, "stale": node.stale})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append((self.path, body))
        answer = self.server.answer(self.path, body)
        if answer is HANG_UP:
            self.close_connection = True
        else:
            self._reply(*answer)

    def _reply(self, status, answer):
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Retry-After", "1")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
