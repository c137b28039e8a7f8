"""How both clients connect."""

import functools
import json
import time
from dataclasses import dataclass, field
from typing import Any

import grpc

from octavo._errors import Error, invalid
from octavo._protos import Call

DEFAULT_ADDRESS = "127.0.0.1:8001"
# Failures of a readiness call that answer it.
NOT_READY = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.NOT_FOUND)

# Every call may safely be repeated. UNAVAILABLE is a lost connection or a server shutting down,
# and gRPC answers CANCELLED to a call that arrives in the instant when a server stops.
_SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "methodConfig": [
        {
            "name": [{}],
            "retryPolicy": {
                "maxAttempts": 5,
                "initialBackoff": "0.05s",
                "maxBackoff": "1s",
                "backoffMultiplier": 3,
                "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"],
            },
        }
    ],
}

_OPTIONS = [
    ("grpc.service_config", json.dumps(_SERVICE_CONFIG)),
    ("grpc.max_receive_message_length", -1),
    # A request larger than this buffer is never retried, and the default is below one image.
    ("grpc.per_rpc_retry_buffer_size", 256 << 20),
    # Notices a restarted server within a call's retries.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Gives up on a server that has frozen during a call, which is then retried on another.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
]


@dataclass(frozen=True, kw_only=True)
class Tls:
    """The contents of PEM files. `Tls()` trusts the public certificate authorities.

    Attributes:
        ca: The authorities that may sign the server's certificate.
        certificate: The client's own, for a server that demands one.
        key: The private key of `certificate`.
        server_name: The name in the server's certificate, if not the one in the address.
    """

    ca: bytes | None = None
    certificate: bytes | None = None
    key: bytes | None = field(default=None, repr=False)
    server_name: str | None = None


def _open_channel(api: Any, address: str, tls: Tls | None) -> Any:
    """`api` is the module `grpc` or `grpc.aio`."""
    if "," in address and address[0].isdigit():
        address = "ipv4:" + address.replace(" ", "")
    if tls is None:
        return api.insecure_channel(address, _OPTIONS)
    if (tls.certificate is None) != (tls.key is None):
        raise invalid("tls needs both a certificate and its key, or neither")
    authority = [("grpc.default_authority", tls.server_name)] if tls.server_name else []
    credentials = grpc.ssl_channel_credentials(tls.ca, tls.key, tls.certificate)
    return api.secure_channel(address, credentials, [*_OPTIONS, *authority])


def _headers(token: str | None) -> tuple[tuple[str, str], ...]:
    """Ignores the byte order mark and line ending that a token read from a file may have."""
    if token is None:
        return ()
    token = token.removeprefix("\ufeff").strip()
    if not (token.isascii() and token.isprintable()):
        raise invalid("token must be one line of printable ASCII")
    return (("authorization", f"Bearer {token}"),)


def is_worth_repeating(call: Call[Any], error: Error) -> bool:
    """gRPC retries no call whose reply has begun, and these replies are long enough to be cut."""
    long = ("ModelInfer", "Run", "Embed", "Rerank", "Classify")
    return error.code == grpc.StatusCode.UNAVAILABLE and call.method in long


class BaseClient:
    def __init__(
        self, api: Any, address: str, timeout: float | None, tls: Tls | None, token: str | None
    ) -> None:
        self.timeout = timeout
        self._headers = _headers(token)
        self._channel = _open_channel(api, address, tls)
        self._method = functools.cache(self._channel.unary_unary)
        self._closed = False

    def _start(self, call: Call[Any], timeout: float | None) -> Any:
        """Gives the bytes of the reply or, with asyncio, an awaitable of them."""
        if self._closed:
            raise Error(grpc.StatusCode.CANCELLED, "the client is closed")
        timeout = self.timeout if timeout is None else timeout
        # gRPC rounds a deadline up to the millisecond, which is long enough for a call to run.
        if timeout is not None and timeout <= 0:
            raise Error(grpc.StatusCode.DEADLINE_EXCEEDED, "no time is left for the call")
        return self._method(call.path)(
            call.request.SerializeToString(), timeout=timeout, metadata=self._headers
        )


class Deadline:
    """Shares one timeout between a call and its repeat."""

    def __init__(self, timeout: float | None, default: float | None) -> None:
        timeout = default if timeout is None else timeout
        self._end = None if timeout is None else time.monotonic() + timeout

    def remaining(self) -> float | None:
        return None if self._end is None else self._end - time.monotonic()
