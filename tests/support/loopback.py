"""A small HTTP server on loopback whose answers come from one function."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    headers: Message
    body: bytes


class Response(NamedTuple):
    """A body of several pieces is streamed. A Content-Length larger than the body makes a cut connection."""

    status: int = 200
    body: bytes | Iterable[bytes] = b""
    headers: Mapping[str, str] = {}


def json_response(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(status, json.dumps(value).encode(), {"Content-Type": "application/json", **(headers or {})})


class Server(NamedTuple):
    url: str
    host: str
    requests: list[Request]


@contextmanager
def loopback_server(answer: Callable[[Request], Response]) -> Iterator[Server]:
    requests: list[Request] = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = Request(self.command, self.path, self.headers, body)
            requests.append(request)
            response = answer(request)
            headers, pieces = response.headers, response.body
            if isinstance(pieces, bytes):
                headers, pieces = {"Content-Length": str(len(pieces)), **headers}, [pieces]
            with suppress(ConnectionError):
                self.send_response(response.status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                for piece in pieces:
                    self.wfile.write(piece)

        do_GET = do_HEAD = do_POST = do_PUT = do_CONNECT = respond

        def log_message(self, format: str, *args: Any) -> None:
            """Tests read `requests` instead."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        try:
            yield Server(f"http://{host}", host, requests)
        finally:
            server.shutdown()
