"""Fetches, exports and quantizes real models into a model repository.

python bench/real_models/make_models.py [NAME ...]
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import no_telemetry  # noqa: F401
import numpy as np
import samples
import timm
import torch
import torchvision
import transformers
from catalog import HUB_NAMES, MLP_WIDTH, VIT_MEAN, VIT_STD, float_path, quantized_path
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnxruntime import quantization

# The agreement script draws its crops with another seed.
CALIBRATION_SEED = 0


class Batches(quantization.CalibrationDataReader):
    def __init__(self, rows: NDArray[np.float32]) -> None:
        self._feeds = ({"input": row[np.newaxis]} for row in rows)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self._feeds, None)


class Logits(torch.nn.Module):
    """A Transformers classifier with positional inputs and one output."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(*inputs).logits


def export(
    model: torch.nn.Module,
    example: Sequence[Any],
    path: Path,
    names: Sequence[str] = ("input",),
    open_axes: Sequence[str] = ("batch",),
) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(torch.as_tensor(tensor) for tensor in example),
        str(path),
        input_names=list(names),
        output_names=["logits"],
        dynamic_axes={name: dict(enumerate(open_axes)) for name in names}
        | {"logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


def quantize_statically(
    name: str,
    model: torch.nn.Module,
    rows: NDArray[np.float32],
    target: Path,
    operators: list[str] | None = None,
) -> None:
    """QDQ, uint8 activations, and full 8-bit weights with a scale per channel."""
    export(model, [rows[:1]], float_path(name))
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder) / "prepared.onnx"
        quantization.quant_pre_process(float_path(name), prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            target,
            Batches(rows),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=operators,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )


def resnet50(name: str, target: Path) -> None:
    model = timm.create_model(f"hf_hub:{HUB_NAMES[name]}", pretrained=True)
    quantize_statically(name, model, samples.crops(30, CALIBRATION_SEED), target)


def mobilenetv2(name: str, target: Path) -> None:
    """Torchvision's architecture with seeded weights, so it is good for timing only."""
    images = samples.crops(10, CALIBRATION_SEED)
    model = torchvision.models.mobilenet_v2()
    # Statistics from real images keep the activations in a trained network's range.
    with torch.no_grad():
        torch.optim.swa_utils.update_bn([torch.from_numpy(images)], model)
    quantize_statically(name, model, images, target)


def mlp(name: str, target: Path) -> None:
    """Three square layers with seeded weights."""
    first, second, third = (torch.nn.Linear(MLP_WIDTH, MLP_WIDTH) for _ in range(3))
    for layer in (first, second, third):
        torch.nn.init.kaiming_normal_(layer.weight)
    model = torch.nn.Sequential(first, torch.nn.ReLU(), second, torch.nn.ReLU(), third)
    quantize_statically(name, model, torch.randn(16, MLP_WIDTH).numpy(), target)


def minilm(name: str, target: Path) -> None:
    """The published files, unchanged."""
    shutil.copyfile(hf_hub_download(HUB_NAMES[name], "onnx/model.onnx"), float_path(name))
    shutil.copyfile(hf_hub_download(HUB_NAMES[name], "onnx/model_quantized.onnx"), target)


def distilbert(name: str, target: Path) -> None:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        HUB_NAMES[name], attn_implementation="eager"
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(HUB_NAMES[name])
    tokens = tokenizer(samples.sentences(2, CALIBRATION_SEED), padding=True, return_tensors="np")
    names = ("input_ids", "attention_mask")
    export(
        Logits(model), [tokens[key] for key in names], float_path(name), names, ("batch", "tokens")
    )
    quantization.quantize_dynamic(
        float_path(name), target, weight_type=quantization.QuantType.QInt8
    )


def vit(name: str, target: Path) -> None:
    model = transformers.AutoModelForImageClassification.from_pretrained(
        HUB_NAMES[name], attn_implementation="eager"
    )
    images = samples.crops(10, CALIBRATION_SEED, VIT_MEAN, VIT_STD)
    # Eight bits are too few for the residual stream, so only the products are quantized.
    quantize_statically(name, Logits(model), images, target, ["Conv", "MatMul", "Gemm"])


def resnet18_torch(name: str, target: Path) -> None:
    """Quantized by PyTorch itself, in eager mode, and exported as it stands."""
    weights = timm.create_model(f"hf_hub:{HUB_NAMES[name]}", pretrained=True).state_dict()
    model = torchvision.models.quantization.resnet18()
    model.load_state_dict(weights)
    images = samples.crops(20, CALIBRATION_SEED)
    export(model, [images[:1]], float_path(name))
    model.fuse_model()
    model.qconfig = torch.ao.quantization.get_default_qconfig("x86")
    torch.ao.quantization.prepare(model, inplace=True)
    with torch.no_grad():
        model(torch.from_numpy(images))
    export(torch.ao.quantization.convert(model), [images[:1]], target)


RECIPES: dict[str, Callable[[str, Path], None]] = {
    "resnet50": resnet50,
    "minilm": minilm,
    "mobilenetv2": mobilenetv2,
    "mlp": mlp,
    "distilbert": distilbert,
    "vit": vit,
    "resnet18-torch": resnet18_torch,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(RECIPES)}")
    names = parser.parse_args().names or list(RECIPES)
    if unknown := set(names) - set(RECIPES):
        parser.error(f"no recipe for {', '.join(sorted(unknown))}")
    for name in names:
        target = quantized_path(name)
        if not target.exists():
            print(f"making {name}", flush=True)
            torch.manual_seed(0)
            float_path(name).parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory() as folder:
                RECIPES[name](name, Path(folder) / target.name)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(Path(folder) / target.name, target)
        print(f"{target}: {target.stat().st_size / 1e6:.1f} MB", flush=True)


if __name__ == "__main__":
    main()
