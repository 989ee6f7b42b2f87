"""The launcher's sockets. Importing `socket` would be half of its start, which every run's first step waits for."""

from __future__ import annotations

import _socket
import struct

_DESCRIPTORS = _socket.SOL_SOCKET, _socket.SCM_RIGHTS


class Link(_socket.socket):
    def __enter__(self) -> Link:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def tell(self, message: bytes, *descriptors: int) -> None:
        self.sendmsg([message], [(*_DESCRIPTORS, struct.pack(f"{len(descriptors)}i", *descriptors))])

    def listen_for(self, size: int, most_descriptors: int) -> tuple[bytes, list[int]]:
        message, extras, _, _ = self.recvmsg(size, _socket.CMSG_LEN(4 * most_descriptors))
        packed = b"".join(data for level, kind, data in extras if (level, kind) == _DESCRIPTORS)
        return message, [each for (each,) in struct.iter_unpack("i", packed)]
