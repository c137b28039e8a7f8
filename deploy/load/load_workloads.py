"""What the load tests call, and the request files that ghz sends."""

import base64
import json
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import catalog
import numpy as np
import octavo
import small_embedder
from harness import BINARY, PATIENCE_S, ROOT
from numpy.typing import NDArray

# Behind a balancer each Prepare reaches one replica. This is twice the slots in haproxy.cfg.
PREPARE_CALLS = 64

Layer = tuple[octavo.Program, NDArray[np.uint8]]


@dataclass(frozen=True)
class Workload:
    name: str
    # The folder here that holds its ghz configurations.
    configs: str
    # The default for --p99-ms.
    p99_ms: float
    # Its folder in a model repository. With neither this nor a layer, it is the embedded model.
    model: Path | None = None
    shapes: Sequence[str] = ()
    layer: Callable[[], Layer] | None = None
    # A file of texts, which ghz has embedded one at a time, in rotation.
    texts: Path | None = None

    def config(self, pattern: str) -> Path:
        return Path(__file__).parent / self.configs / f"{pattern}.toml"

    def write_request(self, address: str, folder: Path) -> Path:
        """Also prepares its program, if it has one, since the request holds only a handle."""
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{self.name}.json"
        if self.layer:
            path.write_text(_prepared_request(address, *self.layer()))
        elif self.texts:
            # They name no model, and so suit any server that has one for embeddings.
            lines = self.texts.read_text(encoding="utf-8").splitlines()
            path.write_text(json.dumps([{"texts": [line]} for line in lines]))
        else:
            command = [str(BINARY), "request", "--address", address, "--output", str(path)]
            command += [f"--shape={shape}" for shape in self.shapes]
            subprocess.run([*command, "--", self.name], check=True, stdout=subprocess.DEVNULL)
        return path


def _prepared_request(address: str, program: octavo.Program, x: NDArray[np.uint8]) -> str:
    with octavo.Client(address, timeout=PATIENCE_S) as client:
        [handle] = {client.prepare(program).handle for _ in range(PREPARE_CALLS)}
    data = base64.b64encode(x.tobytes()).decode()
    tensor = {"type": "DATA_TYPE_UINT8", "shape": x.shape, "data": data}
    return json.dumps({"handle": handle, "inputs": {"x": tensor}})


def _fused(
    operator: str, operands: Sequence[str], shapes: Sequence[Sequence[int]], **attributes: object
) -> Layer:
    """A product with a bias, ReLU and requantization. Its input comes before its weights."""
    random, program = np.random.default_rng(0), octavo.Program()
    (x, w), (x_shape, w_shape) = operands, shapes
    keywords = {
        x: program.input("x", "uint8", x_shape),
        w: random.integers(-127, 128, w_shape, np.int8),
        f"min_{x}": 0,
        f"max_{x}": 2,
        f"min_{w}": -0.1,
        f"max_{w}": 0.1,
        "bias": random.normal(0, 0.2, w_shape[-1]).astype(np.float32),
        "min_freezed_output": 0,
        "max_freezed_output": 6,
    }
    fused = getattr(program.raw_ops, f"Quantized{operator}WithBiasAndReluAndRequantize")
    program.output("y", fused(**keywords, **attributes)[0])
    return program, random.integers(0, 256, x_shape, np.uint8)


def matmul() -> Layer:
    return _fused("MatMul", ["a", "b"], [(16, 1024), (1024, 1024)], input_quant_mode="SCALED")


def conv() -> Layer:
    shapes = [(1, 28, 28, 128), (3, 3, 128, 128)]
    return _fused("Conv2D", ["input", "filter"], shapes, strides=[1, 1, 1, 1], padding="SAME")


def own_model(folder: Path, shapes: Sequence[str]) -> Workload:
    """ResNet-50's configurations suit any model, once the request and the rates are replaced."""
    return Workload(folder.name, "resnet50", 200, folder, shapes)


WORKLOADS = {
    "digits": Workload("digits", "digits", 10),
    "resnet50": own_model(catalog.REPOSITORY / "resnet50", ["input=1,3,224,224"]),
    "embed": Workload(
        "embed", "embed", 100, small_embedder.FOLDER, texts=ROOT / "examples/sentences.txt"
    ),
    "matmul": Workload("matmul", "matmul", 20, layer=matmul),
    "conv": Workload("conv", "conv", 50, layer=conv),
}
