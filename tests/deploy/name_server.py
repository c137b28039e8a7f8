"""Stands in for Docker's DNS server."""

import socket
import socketserver
import struct
import threading

A_RECORD, INTERNET, NO_SUCH_NAME = 1, 1, 3
HEADER_BYTES = 12
# The flags of an answer from a server that recurses, and a pointer to the question's name.
ANSWER, SAME_NAME = 0x8180, 0xC000 | HEADER_BYTES


class NameServer(socketserver.UDPServer):
    """Answers for the name `octavo` with `addresses`, which may change. It forwards nothing."""

    def __init__(self, host: str = "127.0.0.1", port: int = 0) -> None:
        super().__init__((host, port), _Handler)
        self.addresses: list[str] = []
        self.answers = 0
        self.address = f"{host}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()

    def answer(self, query: bytes) -> bytes:
        end = query.index(0, HEADER_BYTES) + 1
        known = query[HEADER_BYTES:end] == b"\x06octavo\x00"
        wanted = known and int.from_bytes(query[end : end + 2], "big") == A_RECORD
        record = struct.pack("!HHHIH", SAME_NAME, A_RECORD, INTERNET, 600, 4)
        records = [record + socket.inet_aton(each) for each in self.addresses] if wanted else []
        self.answers += 1
        flags = ANSWER if known else ANSWER | NO_SUCH_NAME
        header = query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0)
        return header + query[HEADER_BYTES : end + 4] + b"".join(records)


class _Handler(socketserver.BaseRequestHandler):
    server: NameServer

    def handle(self) -> None:
        query, channel = self.request
        channel.sendto(self.server.answer(query), self.client_address)
