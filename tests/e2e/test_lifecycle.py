"""Flags, starting and stopping."""

import os
import re
import signal

import graphs
import grpc
import pytest
from calls import connect, enqueue, fails, floats, occupy_worker, open_channel, request
from grpc_health.v1 import health_pb2, health_pb2_grpc
from harness import PATIENCE_S, ROOT, eventually, http_get, run_octavo

Health = health_pb2.HealthCheckResponse


@pytest.fixture
def repository(tmp_path):
    graphs.publish(tmp_path, "slow", graphs.slow())
    graphs.publish(tmp_path, "add", graphs.adder(1))
    return tmp_path


def test_every_flag_has_a_variable_and_is_in_the_manual():
    usage = run_octavo("serve", "--help").stdout
    flags = set(re.findall(r"^ {6,12}--([a-z-]+)", usage, re.MULTILINE)) - {"help"}
    assert {"model-repository", "host", "workers", "threads-per-worker", "max-batch-size"} < flags
    variables = {f"OCTAVO_{flag.upper().replace('-', '_')}" for flag in flags}
    assert variables == set(re.findall(r"OCTAVO_\w+", usage))
    manual = (ROOT / "docs/operations.md").read_text()
    assert flags <= set(re.findall(r"^\| `--([a-z-]+)", manual, re.MULTILINE))


def test_a_flag_overrides_its_variable(serve, repository):
    variables = {"MODEL_REPOSITORY": str(repository), "WORKERS": "3", "THREADS_PER_WORKER": "2"}
    server = serve(None, "--workers", 1, env={f"OCTAVO_{k}": v for k, v in variables.items()})
    assert "Workers  1, each with 2 threads" in server.banner
    assert floats(connect(server).ModelInfer(request("add"))) == [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("workers", "0"),
        ("grpc-port", "70000"),
        ("max-batch-size", "many"),
        ("max-message-bytes", "3GiB"),
        ("max-queued-bytes", "1 furlong"),
        ("drain-delay", "soon"),
        ("log-level", "loud"),
    ],
)
def test_a_bad_value_is_refused_by_flag_or_by_variable(name, value):
    variable = {f"OCTAVO_{name.upper().replace('-', '_')}": value}
    for result in (run_octavo("serve", f"--{name}", value), run_octavo("serve", **variable)):
        assert result.returncode == 2
        assert f"--{name}: '" in result.stderr


def test_a_missing_repository_is_an_error(tmp_path):
    result = run_octavo("serve", "--model-repository", tmp_path / "absent")
    assert result.returncode == 1
    assert "absent: cannot list the folder: No such file or directory" in result.stderr


@pytest.mark.parametrize("kind", ["grpc", "http", "metrics"])
def test_a_port_in_use_is_an_error(embedded_server, kind):
    address = getattr(embedded_server, kind)
    result = run_octavo("serve", f"--{kind}-port", address.split(":")[1])
    assert result.returncode == 1
    assert f"cannot listen on {address}: the port is in use" in result.stderr


def test_workers_follow_the_affinity_mask(serve, repository):
    one_cpu = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    assert serve(repository, wrapper=one_cpu).metric("octavo_workers") == 1
    crowded = serve(repository, "--workers", 2, wrapper=one_cpu)
    assert "event=more_threads_than_cpus threads=2 cpus=1" in crowded.log()


def test_sigterm_reports_not_ready_and_keeps_serving_for_the_delay(serve, repository):
    server = serve(repository, "--drain-delay", "1500ms")
    watch = health_pb2_grpc.HealthStub(open_channel(server)).Watch(health_pb2.HealthCheckRequest())
    assert next(watch).status == Health.SERVING
    server.process.terminate()
    assert next(watch).status == Health.NOT_SERVING
    watch.cancel()
    eventually(lambda: not server.client.is_server_ready())
    assert http_get(f"http://{server.http}/v2/health/ready")[0] == 503
    assert http_get(f"http://{server.http}/v2/health/live")[0] == 200
    assert floats(connect(server).ModelInfer(request("add"))) == [2, 3, 4, 5]
    assert server.process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_shutdown_answers_every_accepted_request(serve, repository, stop):
    server = serve(repository, "--workers", 1)
    stub = connect(server)
    blocker = occupy_worker(server, stub)
    waiting = enqueue(server, stub, [request("add")] * 50)
    server.process.send_signal(stop)
    assert all(floats(call.result()) == [2, 3, 4, 5] for call in waiting)
    assert blocker.code() == grpc.StatusCode.OK
    assert server.process.wait(PATIENCE_S) == 0
    with fails("UNAVAILABLE"):
        stub.ModelInfer(request("add"))


def test_an_open_stream_does_not_block_shutdown(serve, repository):
    server = serve(repository)
    watch = health_pb2_grpc.HealthStub(open_channel(server)).Watch(health_pb2.HealthCheckRequest())
    next(watch)
    server.process.terminate()
    assert server.process.wait(PATIENCE_S) == 0


def test_old_connections_are_renewed_without_failing_their_calls(serve, repository):
    server = serve(repository, "--max-connection-age", "100ms")
    channel, states = open_channel(server), []
    channel.subscribe(states.append, try_to_connect=True)
    eventually(lambda: grpc.ChannelConnectivity.READY in states[:-1])
    channel.close()
    assert occupy_worker(server, connect(server)).code() == grpc.StatusCode.OK
