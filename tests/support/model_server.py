"""llama.cpp serving a real, tiny model. It tests the wire and the loop, and is too small to test answers."""

from __future__ import annotations

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx

from tests.support.parts import part
from tests.support.processes import server_process


class ModelServer(NamedTuple):
    url: str

    @property
    def environment(self) -> dict[str, str]:
        return {"OPENAI_BASE_URL": self.url, "OPENAI_MODEL": "smollm2"}


@contextmanager
def running_model_server(folder: Path) -> Iterator[ModelServer]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def healthy() -> bool:
        try:
            return httpx.get(f"{url}/health", trust_env=False, verify=False).is_success
        except httpx.TransportError:
            return False

    command = [part("llama") / "bin/llama-server", "--model", part("model") / "model.gguf"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "8192", "--parallel", "1"]
    # One thread: two that spin-wait for each other crawl whenever another test takes a core.
    command += ["--threads", "1", "--temp", "0", "--n-predict", "128"]
    command += ["--jinja", "--chat-template-file", Path(__file__).with_name("chat_template.jinja")]
    with server_process(command, folder / "llama-server.log", healthy):
        yield ModelServer(f"{url}/v1")
