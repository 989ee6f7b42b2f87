"""`python -m bench.remote`, as root: what a step costs on a worker elsewhere, beside the local engine.

Every engine is on this machine, so a real network adds its round trip to each step, and several to connecting.
"""

from __future__ import annotations

from contextlib import ExitStack

from bench.rig import fresh_dsh_and_registry, gaps_between_lines, milliseconds, report
from bench.steps import SEPARATE_STEPS
from tests.support import engines
from tests.support.container_tools import private_docker


def main() -> None:
    with fresh_dsh_and_registry() as (dsh, registry), ExitStack() as running:
        (folder := dsh.root / "ssh").mkdir()
        docker = running.enter_context(private_docker(dsh.root / "docker", registry.url))
        environments = {
            "local": {},
            "ssh": running.enter_context(engines.behind_sshd(folder)).environment,
            "docker": running.enter_context(engines.in_a_container(docker, registry)).environment,
        }
        script = dsh.write("one.dsh", "container | from alpine | with-exec --no-cache true | stdout")
        for name, env in environments.items():
            command, whole = dsh.command("-q", "--network", "host", script), dsh.env | env
            report(f"{name}: a whole process, one step", [milliseconds(command, env=whole) for _ in range(12)][1:])
            steps = dsh.start("-q", "--network", "host", "-c", SEPARATE_STEPS, env=env)
            report(f"{name}: each further step, and reading its output", gaps_between_lines(steps))


if __name__ == "__main__":
    main()
