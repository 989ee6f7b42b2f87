"""Start a container from a sandbox description."""
