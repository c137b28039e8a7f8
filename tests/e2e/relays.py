"""Relays on loopback that stand for a bad network between a client and a server."""

import contextlib
import socket
import socketserver
import threading
import time

CHUNK_BYTES = 16 << 10


def copy(source, target, admit=lambda _: True):
    with contextlib.suppress(OSError):
        while (chunk := source.recv(CHUNK_BYTES)) and admit(chunk):
            target.sendall(chunk)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def relay(address, admit_reply):
    """Gives an address that leads to `address`. A reply's chunk that is not admitted ends it."""
    host, port = address.split(":")

    def serve(client, *_):
        with socket.socket() as server:
            # What the relay has not taken waits in the server's socket, as on a real network.
            server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, CHUNK_BYTES)
            server.connect((host, int(port)))
            uploader = threading.Thread(target=copy, args=(client, server), daemon=True)
            uploader.start()
            copy(server, client, admit_reply)
            uploader.join()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), serve) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{listener.server_address[1]}"
        finally:
            listener.shutdown()


def slow_relay(address):
    """Passes replies on at 16 MB/s or less."""

    def admit(_):
        time.sleep(0.001)
        return True

    return relay(address, admit)


@contextlib.contextmanager
def held_relay(address):
    """Gives an address, and an event that lets replies pass while it is set."""
    flowing = threading.Event()
    flowing.set()
    with relay(address, lambda _: flowing.wait()) as relayed:
        try:
            yield relayed, flowing
        finally:
            flowing.set()


@contextlib.contextmanager
def cutting_relay(address, after_bytes):
    """Gives an address, and an event for when it has cut one reply."""
    cut = threading.Event()

    def admit(chunk):
        nonlocal after_bytes
        after_bytes -= len(chunk)
        if after_bytes >= 0 or cut.is_set():
            return True
        cut.set()
        return False

    with relay(address, admit) as relayed:
        yield relayed, cut
