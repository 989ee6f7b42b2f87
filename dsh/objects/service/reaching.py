"""Reach a Service from dsh's own process, or from a program of the host."""

from __future__ import annotations

from dsh.objects.service import Service
from dsh.schema.context import Context
from dsh.schema.errors import DshError


def reach(ctx: Context, service: Service, port: int = 0) -> tuple[str, int]:
    """Start it, and give an address on the host's loopback that leads to one of its TCP ports: by default, the first.

    The address lasts until the service is stopped or the run ends.
    """
    raise DshError("this version of dsh cannot start a service", "Update dsh.")
