"""The dashboard and the alerts, against a real Prometheus that scrapes the topology."""

import contextlib
import json
import math
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import octavo
import pytest
from harness import PATIENCE_S, eventually
from topology import DEPLOY

DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/octavo.json").read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
# Grafana makes the interval at least four scrapes.
QUERIES = [t["expr"].replace("$__rate_interval", "20s") for p in PANELS for t in p["targets"]]

# Runs where the network is one loopback interface, and /etc/resolv.conf is its own.
DISCOVER = """
import fcntl, socket, struct, subprocess, sys
from name_server import NameServer
SET_FLAGS, UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
subprocess.run(["mount", "--bind", sys.argv[1], "/etc/resolv.conf"], check=True)
with NameServer("127.0.0.2", 53) as dns:
    dns.addresses += ["127.0.0.3", "127.0.0.4"]
    subprocess.run(sys.argv[2:], check=True)
"""
UNSHARE = ["unshare", "--map-root-user", "--net", "--mount"]


def call_everything(client):
    """A model and an operator, each rightly and wrongly, and a model that does not exist."""
    ones = np.ones((2, 2), np.uint8)
    client.infer("digits", {"image": np.zeros((1, 1, 8, 8), np.float32)})
    client.raw_ops.MatMulInteger(a=ones, b=ones)
    for mistake in (
        lambda: client.infer("digits", {}),
        lambda: client.infer("letters", {}),
        lambda: client.raw_ops.MatMulInteger(a=ones, b=ones[:1]),
    ):
        with pytest.raises(octavo.Error):
            mistake()


@pytest.fixture(scope="module")
def watched(topology):
    topology.start_prometheus()
    return topology


def values(topology, query):
    results = topology.ask_prometheus("query", query=query)["result"]
    return [value for each in results if math.isfinite(value := float(each["value"][1]))]


def test_every_dashboard_query_returns_data(watched):
    empty = list(QUERIES)
    with octavo.Client(watched.grpc, timeout=PATIENCE_S) as client:

        def all_answered():
            call_everything(client)
            time.sleep(0.3)
            empty[:] = [query for query in empty if not values(watched, query)]
            return not empty

        with contextlib.suppress(TimeoutError):
            eventually(all_answered)
    assert not empty


def test_the_alerts_read_metrics_that_exist_and_none_fires(watched):
    eventually(lambda: values(watched, "up") == [1] * 4)
    assert values(watched, 'haproxy_backend_active_servers{proxy="grpc"}') == [3]
    [group] = watched.ask_prometheus("rules")["groups"]
    for rule in group["rules"]:
        assert rule["health"] != "err", rule
        assert rule["state"] != "firing", rule
        names = re.findall(r"\b(?:octavo|haproxy)_\w+", rule["query"])
        assert names, rule
        assert all(values(watched, name) for name in names), rule


def test_the_alert_rules_pass_their_tests():
    rules, tests = (DEPLOY / "prometheus" / name for name in ("alerts.yml", "alerts_test.yml"))
    subprocess.run(["promtool", "test", "rules", tests], check=True)
    tested = set(re.findall(r"alertname: (\w+)", tests.read_text()))
    assert tested == set(re.findall(r"alert: (\w+)", rules.read_text()))


def test_each_panel_has_the_provisioned_data_source_and_a_place_of_its_own():
    [uid] = re.findall(r"uid: (\S+)", (DEPLOY / "grafana/datasources/prometheus.yml").read_text())
    assert {panel["datasource"]["uid"] for panel in PANELS} == {uid}
    assert len({panel["id"] for panel in DASHBOARD["panels"]}) == len(DASHBOARD["panels"])
    grid = np.zeros((100, 24), int)
    for x, y, w, h in ([panel["gridPos"][key] for key in "xywh"] for panel in DASHBOARD["panels"]):
        grid[y : y + h, x : x + w] += 1
    assert grid.max() == 1


def test_prometheus_finds_the_replicas_by_dns(tmp_path):
    if os.geteuid() != 0 and subprocess.run([*UNSHARE, "true"]).returncode != 0:
        pytest.skip("needs root, or user namespaces")
    resolver = tmp_path / "resolv.conf"
    resolver.write_text("nameserver 127.0.0.2\noptions ndots:0\n")
    check = ["promtool", "check", "service-discovery", "--timeout=3s"]
    check += [DEPLOY / "prometheus/prometheus.yml", "octavo"]

    def discover():
        command = [*UNSHARE, sys.executable, "-c", DISCOVER, resolver, *check]
        return json.loads(subprocess.check_output(command, cwd=Path(__file__).parent))

    found = {target["labels"]["__address__"] for target in eventually(discover)}
    assert found == {"127.0.0.3:8002", "127.0.0.4:8002"}
