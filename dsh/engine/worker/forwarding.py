"""Relay ports between the host and the services, until the call is cancelled.

A forward is `[address, frontend, backend, protocol]`. Both jobs send `ready`, with the ports that they listen on.
"""

from __future__ import annotations

import errno
import socket
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial

from dsh.engine.network.relays import KINDS, Relay, connect_on_host, connected
from dsh.engine.network.seats import Occupant
from dsh.engine.wire import Channel
from dsh.engine.worker.workshop import Workshop
from dsh.hints import Any
from dsh.schema.errors import DshError

_FOREVER = 1e9
_REMEDIES = {
    errno.EADDRINUSE: "Stop what listens there, or choose another port with --ports.",
    errno.EACCES: "Without root, ports below 1024 are closed. Choose another, as in `--ports 8080:80`.",
}


def serve_host_ports(workshop: Workshop, parameters: Mapping[str, Any], channel: Channel) -> None:
    """Stand in for a server of the host, as a service with no container. It sends `refused` once for each port."""
    host, refused = parameters["host"], set()

    def connect(port: int, kind: int) -> socket.socket:
        try:
            return connect_on_host(host, port, kind)
        except OSError as error:
            if port not in refused:
                refused.add(port)
                channel.send("refused", f"Nothing answers at {host}:{port} on the host: {error.strerror or error}.")
            raise

    occupant = Occupant("none", parameters["hostname"], parameters["bridge"], service=parameters["key"])
    with ExitStack() as cleanup:
        seat = cleanup.enter_context(workshop.seats.occupied(occupant))
        for _, frontend, backend, protocol in parameters["forwards"]:
            front = cleanup.enter_context(seat.namespace.open_socket(KINDS[protocol]))
            front.bind(("0.0.0.0", frontend))
            cleanup.enter_context(closing(Relay(front, partial(connect, backend, KINDS[protocol]))))
        channel.send("ready", [forward[1] for forward in parameters["forwards"]])
        channel.cancellation.sleep(_FOREVER)


def open_tunnel(workshop: Workshop, parameters: Mapping[str, Any], channel: Channel) -> None:
    def connect(port: int, kind: int) -> socket.socket:
        if (seat := workshop.seats.of_service(parameters["key"])) is None:
            raise ConnectionRefusedError
        return connected(seat.namespace.open_socket(kind), (seat.address, port))

    with ExitStack() as cleanup:
        ports = []
        for address, frontend, backend, protocol in parameters["forwards"]:
            try:
                family = socket.AF_INET6 if ":" in address else socket.AF_INET
                front = cleanup.enter_context(socket.socket(family, KINDS[protocol]))
                front.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, protocol == "TCP")
                front.bind((address, frontend))
                cleanup.enter_context(closing(Relay(front, partial(connect, backend, KINDS[protocol]))))
            except OSError as error:
                hint = _REMEDIES.get(error.errno or 0, "Give an address that this machine has.")
                raise DshError(f"cannot listen on {address}:{frontend}: {error.strerror}", hint) from None
            ports.append(front.getsockname()[1])
        channel.send("ready", ports)
        channel.cancellation.sleep(_FOREVER)


def try_private_network(workshop: Workshop, parameters: None, channel: Channel) -> str:
    """What is wrong, if anything."""
    try:
        with workshop.seats.occupied(Occupant("private", "")):
            return ""
    except DshError as error:
        return error.message
