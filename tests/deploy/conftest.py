import sys

import pytest
from harness import ROOT
from topology import Topology

sys.path += [
    str(ROOT / each) for each in ("bench", "bench/real_models", "bench/suite", "deploy/load")
]


@pytest.fixture(scope="module")
def topology(tmp_path_factory):
    """Three replicas behind HAProxy. A test that stops one starts another."""
    with Topology(tmp_path_factory.mktemp("topology")) as running:
        running.start()
        yield running
