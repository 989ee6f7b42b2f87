"""Load modules, and run their functions in containers."""
