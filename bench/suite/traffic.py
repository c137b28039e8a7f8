"""Checks a server's answers, and loads it with ghz from another CPU."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import ghz
import numpy as np
from cases import CPUS, SERVED_NAME, Case, Row, pinned, relative_error
from contenders import Running
from harness import PATIENCE_S, ROOT, triton_inputs
from numpy.typing import NDArray
from oracle import Tensors

CLIENT_CPUS, SERVER_CPUS = CPUS[:1], CPUS[-1:]
# The peers have no reflection.
PROTO_FLAGS = ("--proto", "inference/inference.proto", "--import-paths", ROOT / "protos")
# A peer's float kernels may round differently in a batch, which can move a quantized value.
PEER_TOLERANCE = 0.05
# Of one CPU.
BUSY = 0.85


def infer(server: Running, request: Tensors, model: str = SERVED_NAME) -> NDArray[Any]:
    reply = server.client.infer(model, triton_inputs(request), client_timeout=PATIENCE_S)
    return reply.as_numpy(reply.get_response().outputs[0].name)


def check_answers(server: Running, case: Case, calls: int = 4) -> float:
    """Fails unless concurrent calls get what the server's engine gives in process.

    Returns their largest error against the reference.
    """
    if server.name == "octavo":
        expected, tolerance = case.octavo_answer, 0.0
    else:
        [expected], tolerance = case.onnxruntime_outputs.values(), PEER_TOLERANCE
    with ThreadPoolExecutor(calls) as pool:
        answers = list(pool.map(infer, [server] * calls, [case.request] * calls))
    for answer in answers:
        if not (error := relative_error(answer, expected)) <= tolerance:
            raise RuntimeError(f"{server.name}'s {case.name} is {error:.2%} off its own engine's")
    return max(relative_error(answer, case.reference) for answer in answers)


@dataclass
class Turn:
    load: ghz.Load
    server_cpu_seconds: float
    resident_mb: float


def drive(
    server: Running, message: Any, clients: int, seconds: float, method: str = "ModelInfer"
) -> Turn:
    """Each client calls again as soon as it has its reply. Calls in flight at the end finish."""
    flags = (*PROTO_FLAGS, "-c", clients, "-z", f"{seconds}s", "-t", f"{PATIENCE_S}s")
    before = server.cpu_seconds()
    with pinned(CLIENT_CPUS):
        load = ghz.run(server, message, *flags, method=method)
    if "OK" not in load.codes:
        raise RuntimeError(f"{server.name} gave no OK reply: {load.codes}")
    return Turn(load, server.cpu_seconds() - before, server.resident_mb())


def summarize(turns: Sequence[Turn]) -> Row:
    """Pools the turns. Only OK replies count."""
    codes = sum((Counter(turn.load.codes) for turn in turns), Counter[str]())
    seconds = sum(turn.load.codes["OK"] / turn.load.ok_per_second for turn in turns)
    cpu_seconds = sum(turn.server_cpu_seconds for turn in turns)
    p50, p99 = np.percentile([ms for turn in turns for ms in turn.load.ok_milliseconds], [50, 99])
    ghz_cpu = float(np.mean([turn.load.client_cpu for turn in turns]))
    return {
        "ok": codes["OK"],
        "failed": codes.total() - codes["OK"],
        "per_second": codes["OK"] / seconds,
        "p50_ms": p50,
        "p99_ms": p99,
        "cpu_ms_per_request": cpu_seconds / codes["OK"] * 1e3,
        "resident_mb": max(turn.resident_mb for turn in turns),
        "server_cpu": cpu_seconds / seconds,
        "ghz_cpu": ghz_cpu,
        "ghz_limited": ghz_cpu >= BUSY and ghz_cpu > cpu_seconds / seconds,
    }
