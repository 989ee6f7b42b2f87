"""A real Vault and a real keyring, each private to a test run."""

from __future__ import annotations

import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.parts import part, program
from tests.support.processes import server_process

VAULT_TOKEN = "test-root-token"


@contextmanager
def running_vault(folder: Path) -> Iterator[httpx.Client]:
    """Vault in dev mode. The client is logged in, and its base URL ends in /v1/."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = ["env", "-i", f"HOME={folder}", part("vault") / "bin/vault", "server", "-dev", "-dev-no-store-token"]
    command += [f"-dev-listen-address={address}", f"-dev-root-token-id={VAULT_TOKEN}"]
    with httpx.Client(
        base_url=f"http://{address}/v1/", headers={"X-Vault-Token": VAULT_TOKEN}, trust_env=False
    ) as http:

        def ready() -> bool:
            with suppress(httpx.TransportError):
                return http.get("secret/config").is_success
            return False

        with server_process(command, folder / "vault.log", ready):
            yield http


@contextmanager
def running_keyring(folder: Path) -> Iterator[dict[str, str]]:
    """gnome-keyring on a bus of its own, with its `session` collection. Gives the variable that finds it."""
    environment = {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/bus"}
    (folder / "bus.conf").write_text(
        f"<busconfig><type>session</type><listen>{environment['DBUS_SESSION_BUS_ADDRESS']}</listen>"
        '<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>'
        "</busconfig>"
    )
    bus = [program("dbus-daemon"), "--nofork", f"--config-file={folder}/bus.conf"]
    private = ["env", "-i", f"HOME={folder}", f"XDG_RUNTIME_DIR={folder}", *map("=".join, environment.items())]
    keyring = [*private, program("gnome-keyring-daemon"), "--foreground", "--components=secrets"]
    ping = [program("dbus-send"), "--session", "--print-reply", "--dest=org.freedesktop.secrets", "/"]

    def answers() -> bool:
        done = subprocess.run([*ping, "org.freedesktop.DBus.Peer.Ping"], env=environment, capture_output=True)
        return done.returncode == 0

    with (
        server_process(bus, folder / "bus.log", (folder / "bus").exists),
        server_process(keyring, folder / "keyring.log", answers),
    ):
        yield environment
