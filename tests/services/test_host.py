"""Between the host and containers: `up`, tunnels, servers of the host and Unix sockets."""

import hashlib
import os
import random
import re
import signal
import socket
import socketserver
import threading
from contextlib import contextmanager

import httpx
import pytest

from tests.services.scripts import PRELUDE, failure, output
from tests.support.loopback import Response, loopback_server

UDP_PROGRAM = """
import socket, sys
s = socket.socket(type=socket.SOCK_DGRAM)
s.bind(("", 53))
while True:
    data, peer = s.recvfrom(99)
    s.sendto(data.upper(), peer)
"""


class Digest(socketserver.StreamRequestHandler):
    """Answers only once the client has finished, so a half-closed connection must work."""

    def handle(self):
        self.wfile.write(hashlib.md5(self.rfile.read()).hexdigest().encode())


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def up(dsh, script):
    """The process, and the host and port that it names first."""
    with dsh.start("-q", "-c", PRELUDE + script) as process:
        try:
            line = process.stderr.readline().decode()
            place = re.search(r"(?:tcp|udp)://([\d.]+):(\d+) leads to port", line)
            assert place, line + process.stderr.read().decode()
            yield process, (place[1], int(place[2]))
        finally:
            process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_up_serves_on_loopback_until_ctrl_c(anyone):
    with up(anyone, "site hello | up --random") as (process, (host, port)):
        assert host == "127.0.0.1" and httpx.get(f"http://{host}:{port}", trust_env=False).text == "hello"
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", port))
        process.send_signal(signal.SIGINT)
        assert process.wait() in (130, -signal.SIGINT)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((host, port))


def test_up_takes_the_exposed_port_or_a_given_address_and_ends_with_its_service(dsh):
    port = free_port()
    command = f"redis-server,--protected-mode,no,--port,{port}"
    own = f"$redis | without-exposed-port 6379 | with-exposed-port {port} | up --args {command}"
    for script, host in ((own, "127.0.0.1"), (f"$db | up --ports 127.0.0.2:{port}:6379", "127.0.0.2")):
        with up(dsh, script) as (process, place), socket.create_connection(place) as connection:
            assert place == (host, port)
            connection.sendall(b"shutdown nosave\r\n")
            assert process.wait() == 0


def test_a_port_that_is_taken(dsh):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"127.0.0.1:{port}: Address already in use" in failure(dsh, f"$db | up --ports {port}:6379")


def test_a_tunnel_lasts_until_its_service_stops(dsh):
    script = """
    web=$(site hello); t=$(host | tunnel $web)
    url=$($t | endpoint --scheme http)
    [[ $url == http://$($t | hostname):$($t | ports | port) && $url == http://$($t | endpoint --port 80) ]]
    fetch() { $box | with-exec --no-cache sh -c "wget -qO- $url || echo closed" | stdout; }
    fetch; x=$($web | stop); fetch
    """
    assert output(dsh, script, "--network", "host") == "helloclosed\n"


def test_a_server_of_the_host(anyone):
    page = random.Random(0).randbytes(8 << 20)
    with (
        loopback_server(lambda _: Response(body=page)) as web,
        serving(socketserver.TCPServer(("127.0.0.1", 0), Digest)) as digests,
    ):
        script = f"""
        $box | with-service-binding web $(host | service 80:{web.host.partition(":")[2]}) |
            with-service-binding sum tcp://localhost:{(port := digests.server_address[1])} |
            with-exec sh -c 'wget -qO- web | nc sum {port}' | stdout
        """
        assert output(anyone, script) == hashlib.md5(page).hexdigest()


def test_a_server_of_the_host_that_is_not_there(dsh):
    bound = f"$box | with-service-binding web $(host | service 80:{(port := free_port())})"
    assert f"Nothing answers at localhost:{port}" in failure(dsh, f"{bound} | with-exec wget -qO- web | sync")


def test_datagrams_pass_both_ways(dsh):
    dsh.write("shout.py", UDP_PROGRAM)
    server = "host | container | with-file /s.py shout.py | with-exposed-port 53 --protocol udp"
    with up(dsh, f"{server} | up --random --args python3,/s.py") as (_, (host, port)):
        ask = "exec 3<>/dev/udp/far/53; echo hi >&3; head -c 3 <&3"
        script = f"host | container | with-service-binding far $(host | service 53:{port}/udp --host {host})"
        assert output(dsh, f"{script} | with-exec bash -c '{ask}' | stdout") == "HI\n"


@pytest.mark.parametrize("runtime", ["", "runc"])
def test_a_unix_socket(anyone, runtime, monkeypatch):
    class Pong(socketserver.StreamRequestHandler):
        def handle(self):
            self.request.recv(999)
            self.wfile.write(b"+from the host\r\n")

    folder = anyone.folder / ("deep" * 30 + runtime)
    folder.mkdir()
    monkeypatch.chdir(folder)
    with serving(socketserver.UnixStreamServer("a.sock", Pong)):
        os.chmod("a.sock", 0o600)
        user = "root" if runtime and anyone.user == "single" else "nobody"
        script = f"""
        with=$($redis | with-unix-socket /run/db/s unix://{folder}/a.sock | with-user {user})
        done=$($with | with-exec redis-cli -s /run/db/s ping)
        $done | stdout; $done | mounts
        $done | without-unix-socket /run/db/s | with-exec ls -A /run | stdout
        $box | with-unix-socket /s {folder}/a.sock --owner nobody | with-exec stat -c '%F %a %U' /s | stdout
        """
        owner = "root" if anyone.user == "single" else "nobody"
        assert output(anyone, script, env={"DSH_RUNTIME": runtime}) == f"from the host\nsocket 660 {owner}\n"


def test_dsh_itself_fetches_from_a_service(anyone):
    script = "http http://web/index.html --experimental-service-host $(site hello | with-hostname web) | contents"
    assert output(anyone, script) == "hello"
