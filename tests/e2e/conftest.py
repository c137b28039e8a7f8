import contextlib

import octavo
import pytest
import text_folders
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


@pytest.fixture(scope="session")
def text_server(tmp_path_factory):
    """One server with the text models `embedder`, `reranker` and `classifier`."""
    with Server(text_folders.repository(tmp_path_factory.mktemp("text"))) as server:
        yield server
