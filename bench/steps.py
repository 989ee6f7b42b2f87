"""`python -m bench.steps`, as root: what one uncached step costs inside a running shell, beside a bare runc."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path

from bench.rig import fresh_dsh, gaps_between_lines, milliseconds, report
from tests.support.parts import part

SEPARATE_STEPS = """
base=$(container | from alpine)
for ((i = 0; i <= 200; i++)); do $base | with-exec sh -c "echo $i > /n; echo $i" | stdout; done
"""
ONE_CHAIN = """
c=$(container | from alpine)
for ((i = 0; i <= 1000; i++)); do c=$($c | with-exec sh -c "echo $i >> /n; echo $i"); $c | stdout; done
"""
SERVICE = """
redis=$(container | from redis); db=$($redis | as-service); client=$($redis | with-service-binding db $db)
for ((i = 0; i <= 50; i++)); do $client | with-exec redis-cli -h db ping | stdout; stopped=$($db | stop --kill); done
"""
# The cgroups are read-only in a private namespace, so that runc, like dsh, makes none.
RUNC_LOOP = """
for place in /sys/fs/cgroup /sys/fs/cgroup/*/; do mount -o remount,bind,ro "$place" 2>/dev/null; done
for i in $(seq 0 100); do runc --rootless=true --root state run "bench-$i"; done
"""


def runc_steps(folder: Path) -> list[float]:
    """No snapshot, cache key or log: only the container."""
    tag = json.loads((part("busybox") / "index.json").read_text())["manifests"][0]["annotations"]
    image = f"{part('busybox')}:{tag['org.opencontainers.image.ref.name']}"
    subprocess.run(["umoci", "unpack", "--image", image, folder], check=True)
    config = json.loads((folder / "config.json").read_text())
    config["process"] |= {"terminal": False, "args": ["sh", "-c", "echo 1 > /n; echo 1"], "rlimits": []}
    config["linux"]["namespaces"] = [each for each in config["linux"]["namespaces"] if each["type"] != "network"]
    config["mounts"] = [mount for mount in config["mounts"] if mount["type"] != "cgroup"]
    del config["linux"]["resources"]
    (folder / "config.json").write_text(json.dumps(config))
    command = ["unshare", "-m", "--propagation", "private", "sh", "-c", RUNC_LOOP]
    return gaps_between_lines(subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE))


def main() -> None:
    with fresh_dsh() as dsh:
        report("dsh: an uncached step that writes a file", gaps_between_lines(dsh.start("-q", "-c", SEPARATE_STEPS)))
        on_host = dsh.start("-q", "--network", "host", "--no-cache", "-c", SEPARATE_STEPS)
        report("dsh: the same, with --network host", gaps_between_lines(on_host))
        report("dsh: start redis, ask it from a client, kill it", gaps_between_lines(dsh.start("-q", "-c", SERVICE)))
        report("runc run: the same command", runc_steps(dsh.root / "bundle"))
        chain = gaps_between_lines(dsh.start("-q", "-c", ONE_CHAIN))
        report("dsh: steps 1 to 100 of a chain", chain[:100])
        report("dsh: steps 901 to 1,000 of it", chain[-100:])
        script = dsh.write("one.dsh", "container | from alpine | with-exec true | stdout")
        for name, options in (("uncached", ["--no-cache"]), ("cached", [])):
            runs = [milliseconds(dsh.command("-q", *options, script), env=dsh.env, cwd=dsh.folder) for _ in range(21)]
            report(f"dsh: a whole process, one {name} step", runs[1:])


if __name__ == "__main__":
    main()
