import contextlib

import pytest
from harness import Server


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
