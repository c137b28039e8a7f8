"""Starts Octavo, Triton or MLServer with one model, on loopback and on the caller's CPUs."""

import contextlib
import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
import tritonclient.grpc as triton
from cases import SERVED_NAME, Case
from google.protobuf import text_format
from harness import BINARY, PATIENCE_S, Server, eventually
from installs import PEER_FILES, peer_environment
from oracle import Tensors
from tritonclient.grpc import model_config_pb2
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

LOOPBACK = "127.0.0.1"
# MLServer does not batch without a wait. A full batch, or a backlog, does not wait.
MLSERVER_BATCH_WAIT_S = 0.001


def cpu_clock(pid: int) -> float:
    """Reads the clock that clock_getcpuclockid(3) names, as /proc counts in 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)


@dataclass
class Running:
    name: str
    grpc: str
    client: triton.InferenceServerClient
    process: psutil.Process
    # None is the server's default.
    max_batch: int | None = None

    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def cpu_seconds(self) -> float:
        return sum(cpu_clock(each.pid) for each in self.processes())

    def resident_mb(self) -> float:
        return sum(each.memory_info().rss for each in self.processes()) / 1e6

    def peak_mb(self) -> float:
        pages = (Path(f"/proc/{each.pid}/status").read_text() for each in self.processes())
        return sum(int(page.partition("VmHWM:")[2].split()[0]) for page in pages) * 1024 / 1e6


@contextlib.contextmanager
def octavo(
    path: Path, *flags: object, names: Sequence[str] = (SERVED_NAME,), binary: Path = BINARY
) -> Iterator[Running]:
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            Path(folder, name, "1").mkdir(parents=True)
            Path(folder, name, "1/model.onnx").symlink_to(path)
        with Server(Path(folder), "--strict", *flags, binary=binary) as server:
            eventually(lambda: all(server.client.is_model_ready(name) for name in names))
            yield Running("octavo", server.grpc, server.client, psutil.Process(server.process.pid))


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _triton_config(case: Case, max_batch: int) -> str:
    def ports(tensors: Tensors) -> list[dict[str, object]]:
        return [
            {"name": name, "data_type": f"TYPE_{np_to_triton_dtype(x.dtype)}", "dims": x.shape[1:]}
            for name, x in tensors.items()
        ]

    config = model_config_pb2.ModelConfig(
        backend="python",
        max_batch_size=max_batch,
        input=ports(case.request),
        output=ports(case.onnxruntime_outputs),
        instance_group=[{"kind": "KIND_CPU", "count": 1}],
        dynamic_batching={} if max_batch > 1 else None,
    )
    return text_format.MessageToString(config)


def _prepare_triton(
    case: Case, max_batch: int, folder: Path, port: int
) -> tuple[list[object], Mapping[str, str]]:
    """Runs the wheel's server directly, which saves the hop through PyTriton's proxy."""
    environment = peer_environment("triton")
    [packages] = environment.glob("lib/python*/site-packages")
    home, python = packages / "pytriton/tritonserver", packages.parent.name.removeprefix("python")
    model, stub = folder / "models" / SERVED_NAME, "triton_python_backend_stub"
    (model / "1").mkdir(parents=True)
    (model / "config.pbtxt").write_text(_triton_config(case, max_batch))
    (model / "1/model.py").write_text((PEER_FILES / "triton_model.py").read_text())
    backend = folder / "backends/python"
    backend.mkdir(parents=True)
    for file in [*home.glob("backends/python/*"), home / "python_backend_stubs" / python / stub]:
        (backend / file.name).symlink_to(file)
    command: list[object] = [home / "bin/tritonserver", "--model-repository", model.parent]
    command += ["--backend-directory", backend.parent, "--disable-auto-complete-config"]
    command += ["--grpc-address", LOOPBACK, "--grpc-port", port]
    command += ["--pinned-memory-pool-byte-size=0", "--log-info=false"]
    command += [f"--allow-{each}=false" for each in ("http", "metrics", "sagemaker", "vertex-ai")]
    return command, {
        "LD_LIBRARY_PATH": f"{sys.base_prefix}/lib",
        # The backend's interpreter takes the environment of the first Python on the path.
        "PATH": f"{environment}/bin:{os.environ['PATH']}",
        "PYTHONPATH": "",
    }


def _prepare_mlserver(
    case: Case, max_batch: int, folder: Path, port: int
) -> tuple[list[object], Mapping[str, str]]:
    """Infers in the server's own process, since a worker process would only add a copy."""
    http_port, metrics_port = [each for each in _free_ports(3) if each != port][:2]
    settings = {
        "host": LOOPBACK,
        "grpc_port": port,
        "http_port": http_port,
        "metrics_port": metrics_port,
        "metrics_endpoint": None,
        "debug": False,
        "parallel_workers": 0,
    }
    model: dict[str, object] = {"name": SERVED_NAME, "implementation": "mlserver_model.OnnxModel"}
    if max_batch > 1:
        model |= {"max_batch_size": max_batch, "max_batch_time": MLSERVER_BATCH_WAIT_S}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps(model))
    command: list[object] = [peer_environment("mlserver") / "bin/mlserver", "start", folder]
    return command, {"PYTHONPATH": str(PEER_FILES)}


PEERS = {"triton": _prepare_triton, "mlserver": _prepare_mlserver}


def _is_ready(server: Running) -> bool:
    try:
        return server.client.is_model_ready(SERVED_NAME, client_timeout=PATIENCE_S)
    except InferenceServerException:
        return False


def _check_loopback(server: Running) -> None:
    for process in server.processes():
        for each in process.net_connections():
            address = ipaddress.ip_address(each.laddr.ip.removeprefix("::ffff:"))
            if not address.is_loopback:
                raise RuntimeError(f"{server.name} has a socket on {address}")


@contextlib.contextmanager
def peer(name: str, case: Case, max_batch: int, threads: int = 1) -> Iterator[Running]:
    """One default onnxruntime session behind a peer. A `max_batch` of 1 turns batching off."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        [port] = _free_ports(1)
        command, variables = PEERS[name](case, max_batch, Path(folder), port)
        model = {"PEER_MODEL": str(case.path), "PEER_THREADS": str(threads)}
        silence = {"ORT_DISABLE_TELEMETRY": "1", "OTEL_SDK_DISABLED": "true"}
        process = subprocess.Popen(
            [str(part) for part in command],
            env={**os.environ, **variables, **model, **silence},
            cwd=folder,
            stdout=log,
            stderr=log,
            process_group=0,
        )
        # By default a refused connection is retried only after a second or more.
        retries = [(f"grpc.{each}_reconnect_backoff_ms", 100) for each in ("initial", "max")]
        address = f"{LOOPBACK}:{port}"
        try:
            with triton.InferenceServerClient(address, channel_args=retries) as client:
                server = Running(name, address, client, psutil.Process(process.pid), max_batch)
                eventually(lambda: process.poll() is not None or _is_ready(server))
                if process.poll() is not None:
                    raise RuntimeError(f"{name} exited:\n{Path(log.name).read_text()[-2000:]}")
                _check_loopback(server)
                yield server
        finally:
            _stop(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Triton takes seconds to shut down, so it is killed, and its shared memory freed here."""
    with contextlib.suppress(psutil.NoSuchProcess):
        maps = psutil.Process(process.pid).memory_maps()
        os.killpg(process.pid, signal.SIGKILL)
        for each in maps:
            if each.path.startswith("/dev/shm/triton_python_backend"):
                Path(each.path).unlink(missing_ok=True)
    process.wait()
