from dsh import Container, dag, field, function, object_type


@object_type
class ToyWorkspace:
    """A folder of C files, and a compiler for them."""

    container: Container = field(default=lambda: dag.container().from_("gcc:14").with_workdir("/app"))

    @function
    def read(self, path: str) -> str:
        """Read a file.

        path: Such as main.c.
        """
        return self.container.file(path).contents()

    @function
    def write(self, path: str, content: str) -> "ToyWorkspace":
        """Write a file.

        path: Such as main.c.
        content: All of its text.
        """
        self.container = self.container.with_new_file(path, content)
        return self

    @function
    def build(self) -> "ToyWorkspace":
        """Compile every .c file into ./app. It fails with the compiler's errors."""
        self.container = self.container.with_exec(["sh", "-c", "cc -o app *.c"]).sync()
        return self
