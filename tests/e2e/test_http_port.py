"""The HTTP port under slow, odd and numerous connections."""

import contextlib
import json
import os
import resource
import socket
import time

import pytest
from harness import PATIENCE_S, eventually, run_octavo
from rest import call

LIVE = b"GET /v2/health/live HTTP/1.1\r\nHost: a\r\n\r\n"
LAST_LIVE = b"GET /v2/health/live HTTP/1.1\r\nConnection: close\r\n\r\n"
INDEX = b"POST /v2/repository/index HTTP/1.1\r\n"


def dial(server, first=b""):
    host, port = server.http.split(":")
    connection = socket.create_connection((host, int(port)), PATIENCE_S)
    connection.sendall(first)
    return connection


def statuses(connection):
    """Of all replies, until the server closes."""
    with connection, connection.makefile("rb") as replies:
        return [int(part[:3]) for part in replies.read().split(b"HTTP/1.1 ")[1:]]


@pytest.fixture
def many_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (INDEX + b"\r\n" + LAST_LIVE, [200, 200]),
        (LIVE * 3 + b"\r\n" + LAST_LIVE, [200] * 4),
        (b"HEAD /v2 HTTP/1.1\r\n\r\n" + LAST_LIVE, [200, 200]),
        (b"GET /v2 HTTP/1.0\r\n\r\n" + LIVE, [200]),
        (b"GET /v2 HTTP/1.1\r\nContent-Length: 3\r\n\r\nabc" + LAST_LIVE, [200, 200]),
        (
            INDEX + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n{}" + LAST_LIVE,
            [100, 200, 200],
        ),
        (b"POST /other HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n", [404]),
        (INDEX + b"Transfer-Encoding: gzip\r\n\r\n" + LIVE, [400]),
        (INDEX + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n" + LIVE, [400]),
        (INDEX + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n" + LIVE, [400]),
        (INDEX + b"Padding: " + b"a" * 40_000 + b"\r\n\r\n", [431]),
        (b"\x16\x03\x01 not HTTP\r\n\r\n", [400]),
    ],
    ids=range(12),
)
def test_where_a_request_ends(embedded_server, sent, expected):
    assert statuses(dial(embedded_server, sent)) == expected


def test_slow_headers_and_bodies_meet_a_deadline(embedded_server):
    def trickle(connection):
        connection.sendall(b"A: b\r\n")
        time.sleep(0.5)

    silent = dial(embedded_server, INDEX + b"Content-Length: 9\r\n\r\n{")
    with dial(embedded_server, INDEX) as trickling, pytest.raises(ConnectionError):
        eventually(lambda: trickle(trickling))
    assert statuses(silent) == [408]


def test_slow_uploads_take_no_threads_and_silence_no_health_check(serve, many_files):
    server = serve(None, "--max-connections", 512)
    with contextlib.ExitStack() as stack:
        for _ in range(900):
            stack.enter_context(dial(server, INDEX + b"Content-Length: 9\r\n\r\n{"))
        health = dial(server, LAST_LIVE)
        # Sooner than the uploads' own deadline would make room.
        health.settimeout(4)
        assert statuses(health) == [200]
        assert len(os.listdir(f"/proc/{server.process.pid}/task")) < 100 + 4 * os.cpu_count()


def test_the_soft_limit_on_open_files_is_raised(serve):
    server = serve(wrapper=["prlimit", "--nofile=256:"])
    soft, hard = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    assert soft == hard > 256


def test_connections_are_fitted_to_the_hard_limit(serve, many_files):
    server = serve(None, "--log-format", "json", wrapper=["prlimit", "--nofile=1024:1024"])
    events = map(json.loads, server.log().splitlines())
    assert [e["max_connections"] for e in events if e["event"] == "few_open_files"] == [300]
    with contextlib.ExitStack() as stack:
        for _ in range(1100):
            stack.enter_context(dial(server, LIVE))
        assert run_octavo("health", "--address", server.grpc).returncode == 0
        assert call(server, "/v2/health/ready").status == 200
    assert "accept_failed" not in server.log()


def test_the_port_recovers_from_a_failure_to_accept(serve):
    server = serve()
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    waiting = dial(server, LAST_LIVE)
    eventually(lambda: "event=accept_failed" in server.log())
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, limits)
    assert statuses(waiting) == [200]
