"""Serves some of the real models with $OCTAVO, or else build/octavo."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from catalog import REPOSITORY

sys.path.append(str(Path(__file__).parents[2] / "tests/e2e"))
from harness import BINARY, ROOT, Server

__all__ = ["BINARY", "ROOT", "Server", "serve"]


@contextlib.contextmanager
def serve(name: str, *flags: object) -> Iterator[Server]:
    """A server with this one model."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).symlink_to(REPOSITORY / name)
        with Server(Path(folder), *flags) as server:
            yield server
