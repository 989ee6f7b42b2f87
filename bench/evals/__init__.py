"""Tasks with checked outcomes, for any model: `python -m bench.evals --help`."""
