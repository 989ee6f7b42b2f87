"""Carry connections and datagrams from a listening socket to somewhere else, often across namespaces."""

from __future__ import annotations

import errno
import os
import select
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial

from dsh.hints import Any
from dsh.schema.errors import DshError

_CHUNK = 256 << 10
_MOST_PEERS = 256
_REMEDIES = {
    errno.EADDRINUSE: "Stop what listens there, or choose another port with --ports.",
    errno.EACCES: "Without root, ports below 1024 are closed. Choose another, as in `--ports 8080:80`.",
}
KINDS = {"TCP": socket.SOCK_STREAM, "UDP": socket.SOCK_DGRAM}


class Relay:
    """It owns `front`, which is bound. `connect` gives a connected socket of the same kind, or raises OSError."""

    def __init__(self, front: socket.socket, connect: Callable[[], socket.socket]) -> None:
        self._front, self._connect = front, connect
        self._stop, self._stopping = os.pipe()
        self._lock = threading.Lock()
        self._open: set[socket.socket] = set()
        self._closed = False
        is_stream = front.type == socket.SOCK_STREAM
        if is_stream:
            front.listen(socket.SOMAXCONN)
        front.setblocking(False)
        self._poller = select.poll()
        for each in (self._stop, front.fileno()):
            self._poller.register(each, select.POLLIN)
        self._thread = threading.Thread(target=self._accept if is_stream else self._pass_datagrams, daemon=True)
        self._thread.start()

    def close(self) -> None:
        os.close(self._stopping)
        self._thread.join()
        os.close(self._stop)
        self._front.close()
        with self._lock:
            self._closed = True
            _hang_up(*self._open)

    def _accept(self) -> None:
        while self._stop not in dict(self._poller.poll()):
            try:
                near = self._front.accept()[0]
            except OSError:  # out of descriptors, perhaps
                threading.Event().wait(0.01)
            else:
                threading.Thread(target=self._carry, args=(near,), daemon=True).start()

    def _carry(self, near: socket.socket) -> None:
        with near, suppress(OSError), self._connect() as far:
            with self._lock:
                if self._closed:
                    return
                self._open |= {near, far}
            for each in (near, far):
                each.setblocking(True)
                if each.family != socket.AF_UNIX:
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=_copy, args=(far, near), daemon=True)
            replies.start()
            _copy(near, far)
            replies.join()
            with self._lock:
                self._open -= {near, far}

    def _pass_datagrams(self) -> None:
        """Each sender has a socket of its own behind, so that replies find it. The longest silent is dropped first."""
        behind: dict[Any, socket.socket] = {}
        while self._stop not in (ready := dict(self._poller.poll())):
            for peer, far in behind.items():
                if far.fileno() in ready:
                    with suppress(OSError):
                        self._front.sendto(far.recv(65536), peer)
            with suppress(OSError):
                data, peer = self._front.recvfrom(65536)
                behind[peer] = far = behind.pop(peer) if peer in behind else self._connect()
                far.setblocking(False)
                self._poller.register(far, select.POLLIN)
                far.send(data)
            if len(behind) > _MOST_PEERS:
                with behind.pop(next(iter(behind))) as oldest:
                    self._poller.unregister(oldest)
        for far in behind.values():
            far.close()


def _copy(source: socket.socket, target: socket.socket) -> None:
    try:
        while data := source.recv(_CHUNK):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        # What the target has sent may still be on its way back, so only this direction ends.
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)
        with suppress(OSError):
            source.shutdown(socket.SHUT_RD)


def _hang_up(*sockets: socket.socket) -> None:
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def connected(opened: socket.socket, address: Any, seconds: float = 10) -> socket.socket:
    """The socket, or an OSError and the socket closed."""
    try:
        opened.settimeout(seconds)
        opened.connect(address)
    except OSError:
        opened.close()
        raise
    return opened


def connect_on_host(host: str, port: int, kind: int) -> socket.socket:
    if kind == socket.SOCK_STREAM:
        return socket.create_connection((host, port), 10)
    # Nothing tells which of a name's addresses takes datagrams, and IPv4 is the likelier.
    family, _, _, _, address = min(socket.getaddrinfo(host, port, type=kind), key=lambda found: found[0])
    return connected(socket.socket(family, kind), address)


def connect_to_path(path: str) -> socket.socket:
    """A long path goes by descriptor, since a socket's address holds only about 100 bytes."""
    if len(os.fsencode(path)) < 100 or not hasattr(os, "O_PATH"):
        return connected(socket.socket(socket.AF_UNIX), path)
    handle = os.open(path, os.O_PATH)
    try:
        return connected(socket.socket(socket.AF_UNIX), f"/proc/self/fd/{handle}")
    finally:
        os.close(handle)


def listen_on_host(forwards: Any, connect: Callable[[int, str], socket.socket], cleanup: ExitStack) -> list[int]:
    """Relay each forward to what `connect` gives for its backend and protocol. Gives the ports listened on."""
    ports = []
    for address, frontend, backend, protocol in forwards:
        try:
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            front = cleanup.enter_context(socket.socket(family, KINDS[protocol]))
            front.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, protocol == "TCP")
            front.bind((address, frontend))
            cleanup.enter_context(closing(Relay(front, partial(connect, backend, protocol))))
        except OSError as error:
            hint = _REMEDIES.get(error.errno or 0, "Give an address that this machine has.")
            raise DshError(f"cannot listen on {address}:{frontend}: {error.strerror}", hint) from None
        ports.append(front.getsockname()[1])
    return ports


def relay_unix_socket(place: str, connect: Callable[[], socket.socket]) -> Relay:
    """Listen at `place`."""
    folder = os.open(os.path.dirname(place), os.O_PATH)
    try:
        front = socket.socket(socket.AF_UNIX)
        front.bind(f"/proc/self/fd/{folder}/{os.path.basename(place)}")
    finally:
        os.close(folder)
    return Relay(front, connect)
