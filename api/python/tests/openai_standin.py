"""Streams chat completions as OpenAI does. The prompt chooses what goes wrong.

refuse       400, before any reply
break        the connection is cut after two pieces, so no usage is reported
break late   it is cut after the usage
stall        nothing follows two pieces, until the caller hangs up
"""

import json
from http.server import BaseHTTPRequestHandler

PIECES = ["Air ", "scatters ", "blue ", "light ", "most."]
USAGE = {"prompt_tokens": 7, "completion_tokens": 5, "total_tokens": 12}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][-1]["content"]
        self.close_connection = True
        if prompt == "refuse":
            self.send_error(400)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in PIECES[:2] if prompt in ("break", "stall") else PIECES:
            self._chunk(choices=[{"index": 0, "delta": {"content": piece}}])
        if prompt == "stall":
            self.rfile.read(1)
        if prompt in ("break", "stall"):
            return
        if request.get("stream_options", {}).get("include_usage"):
            self._chunk(choices=[], usage=USAGE)
        if prompt != "break late":
            self._event("[DONE]")
            self.wfile.write(b"0\r\n\r\n")

    def _chunk(self, **fields):
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 0, "model": "m"}
        self._event(json.dumps(head | fields))

    def _event(self, data):
        event = f"data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))

    def log_message(self, *_):
        pass
