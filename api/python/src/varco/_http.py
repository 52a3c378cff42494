"""As much of HTTP/1.1 as a call needs: one request at a time on a connection that stays open.

On http.client or aiohttp a check takes twice the processor time, and on httpx six times.
"""

import contextlib
import re
import socket
import ssl
import threading
import time
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_HEAD_BYTES = 64 << 10
# This has room for a full batch that meets a thousand limits each.
MAX_ANSWER_BYTES = 256 << 20
# A firewall may forget a connection that is idle for longer, and tell neither end.
LONGEST_IDLE = 60.0
_READ_BYTES = 64 << 10

# All but the first are for a head in lower case.
_STATUS = re.compile(rb"HTTP/1\.[01] (\d{3})")
_LENGTH = re.compile(rb"\r\ncontent-length:[ \t]*(\d{1,12})")
_CHUNKED = re.compile(rb"\r\ntransfer-encoding:[ \t]*chunked")
_CLOSE = re.compile(rb"\r\nconnection:[^\r]*close")
_RETRY_AFTER = re.compile(rb"\r\nretry-after:[ \t]*(\d{1,6})")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,8})[^\r]*\r\n")


@dataclass(frozen=True, slots=True)
class Endpoint:
    host: str
    port: int
    tls: ssl.SSLContext | None
    common_headers: bytes = field(repr=False)  # They hold the token.

    def request(self, path: str, body: bytes) -> bytes:
        method = b"POST" if body else b"GET"
        form = b"%b %b HTTP/1.1\r\n%bContent-Length: %d\r\n\r\n%b"
        return form % (method, path.encode(), self.common_headers, len(body), body)


class Response(NamedTuple):
    status: int
    head: bytes
    body: bytes
    is_last: bool
    """Its connection can take no other request."""

    @property
    def retry_after(self) -> float:
        found = _RETRY_AFTER.search(self.head)
        return float(found[1]) if found else 1.0


def parse(received: bytearray) -> Response | None:
    """Returns the response once all of it has been received."""
    if len(received) > MAX_ANSWER_BYTES:
        raise ConnectionError(f"the answer has over {MAX_ANSWER_BYTES} bytes")
    head_end = received.find(b"\r\n\r\n", 0, MAX_HEAD_BYTES)
    status = _STATUS.match(received)
    if head_end < 0 and len(received) < (MAX_HEAD_BYTES if status else len("HTTP/1.1 200")):
        return None
    if head_end < 0 or not status:
        raise ConnectionError("the answer is not HTTP/1.1; is this the gRPC port?")
    head, start = bytes(received[:head_end]).lower(), head_end + 4
    is_last = head.startswith(b"http/1.0") or _CLOSE.search(head) is not None
    if length := _LENGTH.search(head):
        end = start + int(length[1])
        body = bytes(received[start:end]) if len(received) >= end else None
        # The rest of what nobody asked for must not pass for the next answer.
        is_last |= len(received) > end
    elif _CHUNKED.search(head):  # A node never chunks, but a proxy in front of it may.
        body = _join_chunks(received, start)
    elif b"takes HTTPS" in received:  # A node's answer to plain text on a TLS port.
        raise ConnectionError("it expects TLS: set tls, or use varcos:// for a storage")
    else:
        raise ConnectionError(f"an answer with the status {int(status[1])} has no length")
    return None if body is None else Response(int(status[1]), head, body, is_last)


def _join_chunks(received: bytearray, at: int) -> bytes | None:
    if not received.endswith(b"\r\n\r\n"):
        return None
    chunks: list[bytearray] = []
    while line := _CHUNK_SIZE.match(received, at):
        size = int(line[1], 16)
        if size == 0:
            return b"".join(chunks)
        chunks.append(received[line.end() : line.end() + size])
        at = line.end() + size + 2
    return None


def time_left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError("timed out")
    return left


class Connection:
    """A blocking connection. Only `abort` may be called while another thread uses it."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._socket = socket.create_connection((endpoint.host, endpoint.port), timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if endpoint.tls:
            self._socket = endpoint.tls.wrap_socket(self._socket, server_hostname=endpoint.host)
        # Or an abort could reach another socket that has been given the same descriptor.
        self._closing = threading.Lock()
        self._last_used = time.monotonic()

    def exchange(self, request: bytes, timeout: float) -> Response:
        self._last_used = time.monotonic()
        deadline = self._last_used + timeout
        self._socket.settimeout(timeout)
        self._socket.sendall(request)
        received = bytearray()
        while data := self._socket.recv(_READ_BYTES):
            received += data
            if response := parse(received):
                return response
            self._socket.settimeout(time_left(deadline))
        raise ConnectionError("the connection was closed")

    def is_usable(self) -> bool:
        """Tells an idle connection from one that has ended, on which a call would be in doubt."""
        if time.monotonic() - self._last_used > LONGEST_IDLE:
            return False
        self._socket.setblocking(False)
        try:
            self._socket.recv(1)
        except OSError as error:
            return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
        return False

    def abort(self) -> None:
        with self._closing, contextlib.suppress(OSError):
            # An SSLSocket's own shutdown would take its TLS state from under the reader.
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        with self._closing:
            self._socket.close()
