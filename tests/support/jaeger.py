"""A real Jaeger on loopback, behind an OTLP receiver.

conda-forge's Jaeger is older than OTLP. So the receiver decodes OTLP with its official messages, and hands the spans
on in Zipkin's format, which this Jaeger takes. It keeps the logs itself, since no Jaeger stores them.
"""

from __future__ import annotations

import ipaddress
import json
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support import loopback
from tests.support.parts import part
from tests.support.processes import server_process

_LISTENERS = (
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "collector.zipkin.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
    "query.http-server.host-port",
)
_open = build_opener(ProxyHandler({})).open


class Jaeger:
    def __init__(self, hosts: dict[str, str]) -> None:
        self._hosts = hosts
        self.otlp: loopback.Server
        self.logs: dict[str, str] = {}  # by span id

    def spans(self, trace_id: str, at_least: int) -> list[dict[str, Any]]:
        """As Jaeger's query API gives them, with `tags` as a dict, `parent` and `service`."""
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline:
            with suppress(OSError):
                (trace,) = self._query(f"traces/{trace_id}")
                if len(trace["spans"]) >= at_least:
                    return [
                        span
                        | {"tags": {tag["key"]: tag["value"] for tag in span["tags"]}}
                        | {"parent": next((each["spanID"] for each in span["references"]), None)}
                        | {"service": trace["processes"][span["processID"]]["serviceName"]}
                        for span in trace["spans"]
                    ]
            time.sleep(0.05)
        raise AssertionError(f"Jaeger does not have {at_least} spans of {trace_id}")

    def is_ready(self) -> bool:
        with suppress(OSError), _open(f"http://{self._hosts['admin.http.host-port']}/"):
            return True
        return False

    def listening_addresses(self) -> list[str]:
        """Of every TCP listener and UDP socket that its process holds."""
        mark = self._hosts["admin.http.host-port"].encode()
        (process,) = (path.parent for path in Path("/proc").glob("[0-9]*/cmdline") if mark in _read(path))
        held, found = {os.readlink(link) for link in (process / "fd").iterdir()}, []
        for table in ("tcp", "tcp6", "udp", "udp6"):
            for fields in map(bytes.split, _read(process / "net" / table).splitlines()[1:]):
                if f"socket:[{fields[9].decode()}]" in held and (table.startswith("udp") or fields[3] == b"0A"):
                    raw = bytes.fromhex(fields[1].partition(b":")[0].decode())
                    words = (int.from_bytes(raw[at : at + 4], sys.byteorder) for at in range(0, len(raw), 4))
                    found.append(str(ipaddress.ip_address(b"".join(word.to_bytes(4) for word in words))))
        return found

    def receive(self, request: loopback.Request) -> loopback.Response:
        if request.path == "/v1/logs":
            for resource in ExportLogsServiceRequest.FromString(request.body).resource_logs:
                for record in (record for scope in resource.scope_logs for record in scope.log_records):
                    self.logs[record.span_id.hex()] = self.logs.get(record.span_id.hex(), "") + record.body.string_value
        else:
            spans = [
                _for_zipkin(span, _plain(resource.resource.attributes)["service.name"])
                for resource in ExportTraceServiceRequest.FromString(request.body).resource_spans
                for scope in resource.scope_spans
                for span in scope.spans
            ]
            url = f"http://{self._hosts['collector.zipkin.host-port']}/api/v2/spans"
            _open(Request(url, json.dumps(spans).encode(), {"Content-Type": "application/json"})).close()
        return loopback.Response(200, b"", {"Content-Type": "application/x-protobuf"})

    def _query(self, path: str) -> Any:
        with _open(f"http://{self._hosts['query.http-server.host-port']}/api/{path}") as response:
            return json.load(response)["data"]


def _read(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes()
    return b""


def _plain(attributes: Any) -> dict[str, str]:
    def text(value: Any) -> str:
        kind = value.WhichOneof("value")
        return ",".join(map(text, value.array_value.values)) if kind == "array_value" else str(getattr(value, kind))

    return {each.key: text(each.value) for each in attributes}


def _for_zipkin(span: Any, service: str) -> dict[str, Any]:
    failure = {"error": span.status.message} if span.status.code == span.status.STATUS_CODE_ERROR else {}
    return {
        "traceId": span.trace_id.hex(),
        "id": span.span_id.hex(),
        **({"parentId": span.parent_span_id.hex()} if span.parent_span_id else {}),
        "name": span.name,
        "timestamp": span.start_time_unix_nano // 1000,
        "duration": max(1, (span.end_time_unix_nano - span.start_time_unix_nano) // 1000),
        "localEndpoint": {"serviceName": service},
        "tags": _plain(span.attributes) | failure,
    }


@contextmanager
def running_jaeger(folder: Path) -> Iterator[Jaeger]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _LISTENERS]
        hosts = {flag: f"127.0.0.1:{each.getsockname()[1]}" for flag, each in zip(_LISTENERS, sockets, strict=True)}
    command = [part("jaeger") / "bin/jaeger-all-in-one", *(f"--{flag}={host}" for flag, host in hosts.items())]
    command.append(f"--reporter.grpc.host-port={hosts['collector.grpc-server.host-port']}")
    jaeger = Jaeger(hosts)
    # It would trace its own queries, to an agent at the default address.
    quiet = ["env", "JAEGER_DISABLED=true", *command]
    with (
        server_process(quiet, folder / "jaeger.log", jaeger.is_ready),
        loopback.loopback_server(jaeger.receive) as otlp,
    ):
        jaeger.otlp = otlp
        yield jaeger
