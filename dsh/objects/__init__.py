"""The shell's types and their functions."""

_MODULES = (
    "container.state",
    "container.images",
    "container.execution",
    "container.configuration",
    "container.files",
    "container.mounts",
    "host",
    "directory.state",
    "directory.reading",
    "directory.editing",
    "file",
    "stat",
    "scalars",
    "secret",
    "cache_volume",
    "address",
    "container.metadata",
    "terminal",
)
CATALOG = tuple(f"{__name__}.{module}" for module in _MODULES)  # for the registry, the most used first
