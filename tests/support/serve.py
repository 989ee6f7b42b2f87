"""`python -m tests.support.serve`: serve the test images on loopback until interrupted, and print the URL.

Set DSH_REGISTRY_MIRROR to it, and `alpine`, `busybox` and `debian:bookworm` come from there.
"""

from __future__ import annotations

import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.parts import MissingPart
from tests.support.registry import running_registry


def serve() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="dsh-registry-") as folder, running_registry(Path(folder)) as registry:
        registry.push_standard_images()
        print(registry.url, flush=True)
        signal.pause()


if __name__ == "__main__":
    try:
        with suppress(KeyboardInterrupt):
            serve()
    except MissingPart as problem:
        sys.exit(str(problem))
