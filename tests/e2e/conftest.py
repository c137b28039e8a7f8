import contextlib

import octavo
import pytest
from harness import PATIENCE_S, Server


@pytest.fixture
def serve():
    """serve(repository, *flags) starts a harness.Server that stops with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Server(*args, **options))


@pytest.fixture(scope="session")
def embedded_server():
    """One server with default settings, for tests that leave it as they found it."""
    with Server() as server:
        yield server


@pytest.fixture(scope="session")
def sdk(embedded_server):
    """The Python SDK's client for that server."""
    with octavo.Client(embedded_server.grpc, timeout=PATIENCE_S) as client:
        yield client
