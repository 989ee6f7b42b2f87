"""Keep a private network from the host's own addresses, and from link-local ones such as a cloud's metadata service.

Each is routed to the container itself, so a connection is refused at once. A route that prohibits would not do: a
socket that is bound to the interface takes a failed look-up to mean that the address is next door.
"""

from __future__ import annotations

from contextlib import closing

from dsh.engine.network.namespaces import Namespace
from dsh.engine.network.netlink import Links
from dsh.engine.network.uplinks import INTERFACE, SUBNET

_LINK_LOCAL = "169.254.0.0", 16


class Fence:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._ranges: set[tuple[str, int]] = set()

    def mend(self) -> None:
        """Before each container, since the host's addresses may have changed."""
        with closing(Links()) as host:
            own = [address for address in host.addresses() if not address.startswith(("127.", f"{SUBNET}."))]
        if missing := {_LINK_LOCAL, *((address, 32) for address in own)} - self._ranges:
            with closing(Links(self._namespace)) as links:
                way_out = links.index_of(INTERFACE)
                for each in missing:
                    links.keep_local(way_out, *each)
                    self._ranges.add(each)
