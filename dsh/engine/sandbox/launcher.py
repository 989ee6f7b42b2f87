"""The launcher: a small process with one thread that forks each container's first process.

It is PID 1 of a namespace of its own, so when it ends, however that happens, the kernel kills every container.
The worker sends it a socket for each container, and over that socket comes, as one letter and its data:

    P  a pidfd of the container's init        T  the master of its terminal
    E  why it could not start                 X  its exit status
"""

from __future__ import annotations

import marshal
import os
import select
import socket
import sys

from dsh.engine.sandbox import linux, mounts
from dsh.engine.sandbox.init import Confinement, exit_status, raise_loopback

_NAMESPACES = linux.NEW_MOUNTS | linux.NEW_PID | linux.NEW_IPC | linux.NEW_UTS | linux.NEW_CGROUP
SETUP_FAILED = 125


def main() -> None:
    control = socket.socket(fileno=3)
    os.umask(0o022)
    linux.rename_process("dsh-init")
    confinement = Confinement()
    running: dict[int, tuple[int, socket.socket]] = {}
    poller = select.poll()
    poller.register(control, select.POLLIN)
    while True:
        for descriptor, _ in poller.poll():
            if descriptor != control.fileno():
                poller.unregister(descriptor)
                os.close(descriptor)
                pid, link = running.pop(descriptor)
                with link:
                    _tell(link, b"X%d" % exit_status(os.waitpid(pid, 0)[1]))
                continue
            request, received, _, _ = socket.recv_fds(control, 64, 1)
            if not request:
                return
            link = socket.socket(fileno=received[0])
            if pid := _fork_container(link, request.decode().split(), confinement):
                running[pidfd := os.pidfd_open(pid)] = pid, link
                poller.register(pidfd, select.POLLIN)
                _tell(link, b"P", pidfd)


def _fork_container(link: socket.socket, traits: list[str], confinement: Confinement) -> int:
    own_network = "host" not in traits
    try:
        if pid := linux.clone(_NAMESPACES | (linux.NEW_NET if own_network else 0)):
            return pid
    except OSError as error:
        with link:
            _report(link, error)
        return 0
    status = SETUP_FAILED
    try:
        os.closerange(3, link.fileno())
        os.closerange(link.fileno() + 1, 2**31 - 1)
        link.set_inheritable(False)
        mounts.open_stage()
        if own_network:
            raise_loopback()
        status = _run_container(link, "builtin" in traits, confinement)
    except Exception as error:
        _report(link, error)
    finally:
        os._exit(status)


def _run_container(link: socket.socket, builtin: bool, confinement: Confinement) -> int:
    system = mounts.stage_system() if builtin else {}
    _, received, _, _ = socket.recv_fds(link, 1, 4)
    if not received:
        return 0  # a spare that was never needed
    with open(received[0], "rb") as description:
        sandbox = marshal.loads(description.read())
    for number, descriptor in enumerate(received[1:]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    if not builtin:
        from dsh.engine.sandbox import oci

        return oci.run(sandbox, link)
    sys.meta_path.clear()  # from here on an import would run the container's code
    linux.set_hostname(sandbox["hostname"])
    mounts.enter(sandbox, system)
    return confinement.run(sandbox, link)


def _report(link: socket.socket, error: Exception) -> None:
    text = f"{error.filename or 'start'}: {error.strerror}" if isinstance(error, OSError) else str(error)
    _tell(link, b"E" + text.encode("utf-8", "replace")[:2000])


def _tell(link: socket.socket, message: bytes, *descriptors: int) -> None:
    try:  # noqa: SIM105 - contextlib would slow the start
        socket.send_fds(link, [message], descriptors)
    except OSError:
        pass  # the worker has lost interest
