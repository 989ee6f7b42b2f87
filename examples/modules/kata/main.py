from dsh import dag, function, object_type


@object_type
class Kata:
    """Sets exercises for another module's agent, and marks them."""

    @function
    def attempt(self, task: str, expected: str) -> bool:
        """Whether the agent's program prints what it should.

        task: What the program should do.
        expected: What it should print.
        """
        printed = dag.toy_programmer().program(task).with_exec(["./app"]).stdout()
        return printed.strip() == expected
