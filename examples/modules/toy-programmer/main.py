from dsh import Container, dag, function, object_type


@object_type
class ToyProgrammer:
    """An agent that writes C programs."""

    @function
    def program(self, assignment: str) -> Container:
        """Have a model write a program, and give the container in which it is built as ./app.

        assignment: What the program should do.
        """
        env = (
            dag.env()
            .with_toy_workspace_input("before", dag.toy_workspace(), "tools to complete the task")
            .with_string_input("assignment", assignment, "the task")
            .with_toy_workspace_output("after", "the workspace, once the code builds")
        )
        done = dag.llm().with_env(env).with_prompt("Do not stop until it builds.").env()
        return done.output("after").as_toy_workspace().build().container()
