"""What the Python, Go and C++ SDKs must do alike."""

import contextlib
import signal
import time

import graphs
import numpy as np
import octavo
import pytest
from calls import ROW
from harness import ROOT, Server, eventually
from relays import cutting_relay
from sdk_replay import ROWS, SDKS, TRAFFIC, WEIGHTS, Case, Replay, line_of, product_program
from test_programs import misses
from uniform_cases import GENERATORS, Cases

DTYPES = [np.dtype(code) for code in "?bBhHiIlLefd"]
each_sdk = pytest.mark.parametrize("language", SDKS)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    models = tmp_path_factory.mktemp("models")
    graphs.publish(models, "digits", (ROOT / "server/embedded/digits.onnx").read_bytes())
    for dtype in DTYPES:
        graphs.publish(models, dtype.name, graphs.echo(dtype))
    for version in (1, 2):
        graphs.publish(models, "add", graphs.adder(version), version)
    with Server(models) as server:
        yield server


def known_cases():
    """Each with its line, or with the start of its error's."""
    for dtype in DTYPES:
        x = np.arange(-3, 3).reshape(2, 3).astype(dtype)
        for value in (x, x[:0], x[0, 0, ...]):
            yield Case("infer", dtype.name, {"x": value}), line_of(value)
    yield Case("infer", "add", {"x": ROW}), line_of(ROW + 2)
    yield Case("infer", "add", {"x": ROW}, version="1", outputs=["y"]), line_of(ROW + 1)
    program, sums = product_program(WEIGHTS[0]), ROWS["x"].astype(np.int32) @ WEIGHTS[0]
    yield Case("operation", "MatMulInteger", {"a": ROWS["x"], "b": WEIGHTS[0]}), line_of(sums)
    quantized = np.uint8([0, 255]), np.float32(2), np.uint8(0)
    yield Case("operation", "DynamicQuantizeLinear", {"x": [0.0, 510.0]}), line_of(*quantized)
    for kind in ("program", "prepared"):
        yield Case(kind, program, ROWS), line_of(sums)
        yield Case(kind, program, {}), "ERROR 3 input 'x' is required"
        yield Case(kind, octavo.Program(), {}), "ERROR 3 "
    yield Case("infer", "absent-é", {"x": ROW}), "ERROR 5 "
    yield Case("infer", "add", {"x": ROW}, version="3"), "ERROR 5 "
    yield Case("infer", "add", {"x": ROW.astype(float)}), "ERROR 3 input 'x'"
    yield Case("infer", "add", {"x": ROW}, outputs=["z"]), "ERROR 3 the model has no output 'z'"
    yield Case("operation", "MatMulInteger", {"a": ROWS["x"], "b": WEIGHTS[0].T}), "ERROR 3 "
    column = np.ones((1 << 16, 1), np.int8)
    yield Case("operation", "MatMulInteger", {"a": column, "b": column.T}), "ERROR 8 "


def test_one_set_of_cases_gives_the_same_bytes(server):
    drawn = [Case("operation", op, Cases(seed).draw(op)) for op in GENERATORS for seed in range(5)]
    cases, starts = zip(*known_cases(), *((case, "OK ") for case in TRAFFIC + drawn), strict=True)
    results = {}
    for language in SDKS:
        with Replay(language, server.grpc, cases) as replay:
            results[language] = replay.first
        assert replay.changed == []
    for line, start in zip(results["python"], starts, strict=True):
        assert line.startswith(start)
    for language in SDKS[1:]:
        assert results[language] == results["python"], language


def await_traffic(replicas):
    """Until each has answered 100 more calls."""
    for replica in replicas:
        goal = replica.metric("octavo_requests_total", code="OK") + 100
        eventually(lambda r=replica, goal=goal: r.metric("octavo_requests_total", code="OK") > goal)


@each_sdk
def test_no_call_fails_when_one_of_three_replicas_is_killed(serve, language):
    survivors, victim = [serve(), serve()], Server()
    try:
        replicas = [victim, *survivors]
        with Replay(language, ",".join(replica.grpc for replica in replicas)) as replay:
            await_traffic(replicas)
            # A prepared program reached one replica, and the SDK had to bring it to the others.
            assert any(map(misses, replicas))
            # Stopping it first makes calls pile up there, so that the kill catches them.
            victim.process.send_signal(signal.SIGSTOP)
            time.sleep(0.2)
            victim.process.kill()
            await_traffic(survivors)
    finally:
        victim.process.kill()
        with pytest.raises(RuntimeError, match="exited with -9"):
            victim.__exit__()
    assert replay.failures == []
    assert replay.calls > 400


def test_no_call_hangs_or_fails_when_one_of_two_replicas_freezes(serve):
    """All SDKs at once, since each needs 20 seconds to notice."""
    frozen, survivors = serve(), {language: serve() for language in SDKS}
    with contextlib.ExitStack() as stack:
        replays = [
            stack.enter_context(Replay(language, f"{frozen.grpc},{survivor.grpc}"))
            for language, survivor in survivors.items()
        ]
        await_traffic([frozen, *survivors.values()])
        frozen.process.send_signal(signal.SIGSTOP)
        stack.callback(frozen.process.send_signal, signal.SIGCONT)
        time.sleep(1)
        await_traffic(survivors.values())
    assert [replay.failures for replay in replays] == [[]] * len(SDKS)


@each_sdk
@pytest.mark.parametrize("kind", ["infer", "prepared"])
def test_a_call_is_repeated_when_its_reply_is_cut_short(server, language, kind):
    x, weights = np.ones((500, 1), np.uint8), np.ones((1, 200), np.int8)
    y = np.ones((500, 200), np.int32)
    case = Case(kind, "int32", {"x": y})
    if kind == "prepared":
        case = Case(kind, product_program(weights), {"x": x})
    with (
        cutting_relay(server.grpc, y.nbytes // 2) as (address, cut),
        Replay(language, address, [case]) as replay,
    ):
        assert cut.is_set()
    assert replay.failures == []
    assert replay.first == [line_of(y)]
