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
from harness import PATIENCE_S, eventually, http_get
from topology import DEPLOY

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


def test_plain_ghz_runs_a_prepared_program_on_every_replica(topology, tmp_path):
    write = [DEPLOY / "load/run_load.py", "conv", "--requests-for", topology.grpc]
    subprocess.run([sys.executable, *write, "--output", tmp_path], check=True)
    before = {replica: answered(replica) for replica in topology.replicas.values()}
    load = ghz.Process(
        topology.grpc,
        *("--config", DEPLOY / "load/conv/closed.toml", "--duration", "0s", "--total", 60),
        *("--data-file", tmp_path / "requests/conv.json"),
    ).wait()
    assert load.codes == {"OK": 60}
    assert all(answered(replica) > count for replica, count in before.items())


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


def test_a_killed_replica_fails_no_call_of_the_python_sdk(topology):
    program = octavo.Program()
    x, weights = np.ones((256, 1024), np.uint8), np.ones((1024, 8), np.int8)
    program.output(
        "y", program.raw_ops.MatMulInteger(a=program.input("x", "uint8", x.shape), b=weights)
    )
    with octavo.Client(topology.grpc, timeout=PATIENCE_S) as client:
        prepared = client.prepare(program)

        def run():
            assert (prepared.run({"x": x})["y"] == 1024).all()

        with repeating(*[lambda: client.infer("digits", IMAGE), run] * 3):
            kill_one_under_load(topology)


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
