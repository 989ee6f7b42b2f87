"""A typed shell for containers and agents."""

__version__ = "0.1.0"
