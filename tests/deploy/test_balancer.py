"""Calls through HAProxy, while replicas come and go."""

import contextlib
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ghz
import numpy as np
import octavo
import pytest
from harness import PATIENCE_S, eventually, http_get
from sdk_replay import SDKS, Replay
from topology import DEPLOY, haproxy_version

IMAGE = {"image": np.zeros((1, 1, 8, 8), np.float32)}


def answered(replica, **labels):
    return replica.metric("octavo_requests_total", code="OK", **labels)


def await_calls(replica, **labels):
    before = answered(replica, **labels)
    eventually(lambda: answered(replica, **labels) >= before + 10)


def test_the_calls_of_one_connection_reach_every_replica(topology):
    before = {replica: answered(replica) for replica in topology.replicas.values()}
    with octavo.Client(topology.grpc, timeout=PATIENCE_S) as client:
        for _ in range(60):
            client.infer("digits", IMAGE)
    shares = [answered(replica) - count for replica, count in before.items()]
    assert sum(shares) == 60
    assert len(shares) == 3
    assert min(shares) >= 10


def test_http_requests_reach_every_replica(topology):
    def counts():
        return np.array(
            [int(topology.slot("http", host)["hrsp_2xx"]) for host in topology.replicas]
        )

    before = counts()
    for _ in range(30):
        assert http_get(f"http://{topology.http}/v2/health/ready")[0] == 200
    eventually(lambda: sum(counts() - before) == 30)
    assert min(counts() - before) >= 5


def convolve_with_ghz(topology, folder, calls, concurrency):
    write = [DEPLOY / "load/run_load.py", "conv", "--requests-for", topology.grpc]
    subprocess.run([sys.executable, *write, "--output", folder], check=True)
    before = {replica: answered(replica) for replica in topology.replicas.values()}
    load = ghz.Process(
        topology.grpc,
        *("--config", DEPLOY / "load/conv/closed.toml", "--duration", "0s"),
        *("--total", calls, "--concurrency", concurrency),
        *("--data-file", folder / "requests/conv.json"),
    ).wait()
    assert load.codes == {"OK": calls}
    assert all(answered(replica) > count for replica, count in before.items())


def test_plain_ghz_runs_a_prepared_program_on_every_replica(topology, tmp_path):
    convolve_with_ghz(topology, tmp_path, calls=30, concurrency=1)


@pytest.mark.skipif(
    haproxy_version() <= (2, 6, 12), reason="this HAProxy drops some: see docs/deployment.md"
)
def test_concurrent_large_replies_all_arrive(topology, tmp_path):
    convolve_with_ghz(topology, tmp_path, calls=600, concurrency=32)


@contextlib.contextmanager
def repeating(*calls):
    """Repeats each call on a thread of its own, and raises the first failure at the end."""
    stop = threading.Event()

    def repeat(call):
        while not stop.wait(0.002):
            call()

    with ThreadPoolExecutor(len(calls)) as pool:
        futures = [pool.submit(repeat, call) for call in calls]
        try:
            yield
        finally:
            stop.set()
            for future in futures:
                future.result()


def test_a_rolling_restart_fails_no_call_of_a_client_that_never_retries(topology):
    def call_http():
        assert http_get(f"http://{topology.http}/v2/health/live")[0] == 200

    flags = ("--config", DEPLOY / "load/digits/closed.toml", "--rps", 500, "--duration", "5m")
    traffic = ghz.Process(topology.grpc, *flags)
    try:
        with repeating(call_http):
            for host in list(topology.replicas):
                await_calls(topology.replicas[host])
                topology.stop_replica(host)
                topology.await_lookup()
                # If it had lost its slot, it would come back as ready before any check.
                assert topology.slot("grpc", host)["status"] == "DOWN"
                await_calls(topology.replicas[topology.start_replica(host)])
    finally:
        load = traffic.stop()
    assert list(load.codes) == ["OK"], load


@pytest.mark.parametrize("language", SDKS)
def test_a_killed_replica_fails_no_call_of_an_sdk(topology, language):
    with Replay(language, topology.grpc) as replay:
        kill_one_under_load(topology)
    assert replay.failures == []


def kill_one_under_load(topology):
    """Kills a replica with calls in flight, and starts one that has no prepared program."""
    host, victim = next(iter(topology.replicas.items()))
    await_calls(victim, model="digits")
    victim.process.send_signal(signal.SIGSTOP)
    try:
        eventually(lambda: int(topology.slot("grpc", host)["scur"]) > 0)
    finally:
        topology.stop_replica(host, signal.SIGKILL)
    successor = topology.replicas[topology.start_replica()]
    await_calls(successor, model="digits")
    await_calls(successor, operator="MatMulInteger")
