"""`python -m bench.modules`: loading an unchanged module, and calling one, beside a container for each call."""

from __future__ import annotations

from bench.rig import fresh_dsh, gaps_between_lines, milliseconds, report

MODULE = """
from dsh import function, object_type

@object_type
class Sample:
    @function(cache=False)
    def echo(self, text: str) -> str:
        return text + "\\n"

    @function
    def cached(self, text: str) -> str:
        return text + "\\n"
"""
CALLS = "s=$(sample); for ((i = 0; i <= 500; i++)); do $s | {} $i; done"
STARTS = """
base=$(container | from debian:bookworm)
for ((i = 0; i <= 40; i++)); do $base | with-exec python3 -c "print($i)" | stdout; done
"""


def main() -> None:
    with fresh_dsh() as dsh:
        dsh.write("dsh.toml", 'name = "sample"')
        dsh.write("main.py", MODULE)
        for name, script in {
            "a call": CALLS.format("echo"),
            "a call whose result is then cached": CALLS.format("cached"),
            "peer: python3 in a new container for each call": STARTS,
        }.items():
            report(name, gaps_between_lines(dsh.start("-q", "-c", script)))

        def run(*options: str) -> float:
            return milliseconds(dsh.command("-q", *options, script_file), env=dsh.env, cwd=dsh.folder)

        script_file = dsh.write("../one.dsh", "container | from alpine | with-exec true | stdout")
        pairs = [(run(), run("-M")) for _ in range(41)][1:]
        report("a cached run, with the module", [loaded for loaded, _ in pairs])
        report("the same with -M", [bare for _, bare in pairs])
        report("loading the module: the difference in each pair", [loaded - bare for loaded, bare in pairs])


if __name__ == "__main__":
    main()
