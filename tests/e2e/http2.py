"""gRPC calls made frame by frame: far cheaper than grpcio's, and able to stop halfway."""

import socket
import ssl
import struct
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from harness import PATIENCE_S

DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM, ACK, END_HEADERS = 1, 1, 4
HEADER_TABLE_SIZE, INITIAL_WINDOW_SIZE = 1, 4
ENHANCE_YOUR_CALM = 11
FIRST_WINDOW, LARGEST_WINDOW, FRAME_BYTES = (1 << 16) - 1, (1 << 31) - 1, 1 << 14


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


def prefixed(message: bytes) -> bytes:
    return struct.pack(">BI", 0, len(message)) + message


@dataclass
class Outcome:
    data: bytearray = field(default_factory=bytearray)
    trailers: bytes | None = None
    reset: int | None = None

    def ended(self) -> bool:
        return self.trailers is not None or self.reset is not None

    def is_ok(self) -> bool:
        return b"grpc-status\x010" in (self.trailers or b"")

    def messages(self) -> Iterable[bytes]:
        data, start = bytes(self.data), 0
        while start < len(data):
            end = start + 5 + int.from_bytes(data[start + 1 : start + 5], "big")
            yield data[start + 5 : end]
            start = end


class Connection:
    """For one thread."""

    def __init__(self, address: str, tls: ssl.SSLContext | None = None) -> None:
        host, port = address.split(":")
        self._socket = socket.create_connection((host, int(port)), PATIENCE_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            tls.set_alpn_protocols(["h2"])
            self._socket = tls.wrap_socket(self._socket, server_hostname=host)
        self._reader = self._socket.makefile("rb", 1 << 16)
        self._next_stream, self._stream_window = 1, FIRST_WINDOW
        # What was granted less what was sent, for each stream, and for the connection as 0.
        self._credit: dict[int, int] = defaultdict(int)
        self._outcomes: dict[int, Outcome] = {}
        self._unreturned = 0
        # With no table, the server spells each header out.
        settings = struct.pack(">HIHI", HEADER_TABLE_SIZE, 0, INITIAL_WINDOW_SIZE, LARGEST_WINDOW)
        self._socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0, settings))
        self._grant(LARGEST_WINDOW - FIRST_WINDOW)

    def close(self) -> None:
        self._reader.close()
        self._socket.close()

    def start(self, method: str) -> int:
        stream, self._next_stream = self._next_stream, self._next_stream + 2
        headers = {":method": "POST", ":scheme": "http", ":path": method, ":authority": "octavo"}
        headers |= {"content-type": "application/grpc", "te": "trailers"}
        block = "".join(f"\0{len(key):c}{key}{len(text):c}{text}" for key, text in headers.items())
        self._socket.sendall(frame(HEADERS, END_HEADERS, stream, block.encode()))
        self._outcomes[stream] = Outcome()
        return stream

    def send(self, stream: int, data: bytes) -> Outcome:
        """Stops early if the call ends. Gives what has come of it so far."""
        outcome, start = self._outcomes[stream], 0
        while start < len(data) and not outcome.ended():
            window = min(FIRST_WINDOW + self._credit[0], self._stream_window + self._credit[stream])
            if window <= 0:
                self._read_frame()
                continue
            piece = data[start : start + min(window, FRAME_BYTES)]
            self._socket.sendall(frame(DATA, 0, stream, piece))
            start += len(piece)
            self._credit[0] -= len(piece)
            self._credit[stream] -= len(piece)
        return outcome

    def finish(self, stream: int) -> Outcome:
        self._socket.sendall(frame(DATA, END_STREAM, stream))
        while not self._outcomes[stream].ended():
            self._read_frame()
        self._credit.pop(stream, None)
        return self._outcomes.pop(stream)

    def call(self, method: str, messages: Iterable[bytes]) -> Outcome:
        stream = self.start(method)
        self.send(stream, b"".join(map(prefixed, messages)))
        return self.finish(stream)

    def _grant(self, size: int) -> None:
        self._socket.sendall(frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", size)))

    def _read_frame(self) -> None:
        head = self._reader.read(9)
        if len(head) < 9 or head[3] == GOAWAY:
            raise ConnectionError("the server ended the connection")
        size, flags, stream = struct.unpack(">IBI", head)
        kind, payload = size & 255, self._reader.read(size >> 8)
        outcome = self._outcomes.get(stream) or Outcome()
        if kind == DATA:
            outcome.data += payload
            self._unreturned += len(payload)
            if self._unreturned > LARGEST_WINDOW // 2:
                self._grant(self._unreturned)
                self._unreturned = 0
        elif kind == HEADERS and flags & END_STREAM:
            outcome.trailers = payload
        elif kind == RESET:
            outcome.reset = int.from_bytes(payload, "big")
        elif kind == WINDOW_UPDATE:
            self._credit[stream] += int.from_bytes(payload, "big")
        elif kind == PING and not flags & ACK:
            self._socket.sendall(frame(PING, ACK, 0, payload))
        elif kind == SETTINGS and not flags & ACK:
            settings = dict(struct.iter_unpack(">HI", payload))
            self._stream_window = settings.get(INITIAL_WINDOW_SIZE, self._stream_window)
            self._socket.sendall(frame(SETTINGS, ACK, 0))
