#!/usr/bin/env python3
"""Trains and quantizes the embedded model, and writes digits.onnx and request.json.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository, CC BY 4.0). Every fourth image is held out for the test.

Needs torch, onnx, onnxruntime and scikit-learn.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from onnxruntime import quantization
from sklearn.datasets import load_digits
from torch import nn

FOLDER = Path(__file__).parent
CHANNELS = 16
EPOCHS = 12
BATCH = 32


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs)
    )


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            convolution(channels, channels), nn.ReLU(), convolution(channels, channels)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.branch(x) + x)


def train(images: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    model = nn.Sequential(
        convolution(1, CHANNELS),
        nn.ReLU(),
        Residual(CHANNELS),
        convolution(CHANNELS, 2 * CHANNELS, stride=2),
        nn.ReLU(),
        Residual(2 * CHANNELS),
        nn.Flatten(),
        nn.Linear(2 * CHANNELS * 4 * 4, 10),
    )
    optimizer = torch.optim.AdamW(model.parameters())
    steps = EPOCHS * -(-len(images) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.005, total_steps=steps)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
            optimizer.step()
            schedule.step()
    return model.eval()


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, images: np.ndarray) -> None:
        self.batches = iter([{"image": images}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.batches, None)


def export(model: nn.Module, images: np.ndarray) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        float_model = Path(scratch) / "float.onnx"
        torch.onnx.export(
            model,
            (torch.from_numpy(images[:1]),),
            float_model,
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )
        quantization.quantize_static(
            float_model,
            FOLDER / "digits.onnx",
            Calibration(images),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )


def write_request(image: np.ndarray) -> None:
    tensor = {
        "name": "image",
        "datatype": "FP32",
        "shape": [1, *image.shape],
        "contents": {"fp32_contents": image.astype(int).ravel().tolist()},
    }
    request = json.dumps({"model_name": "digits", "inputs": [tensor]}, separators=(",", ":"))
    (FOLDER / "request.json").write_text(request + "\n")


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    digits = load_digits()
    images = digits.images[:, None].astype(np.float32)
    held_out = np.arange(len(images)) % 4 == 0
    model = train(torch.from_numpy(images[~held_out]), torch.from_numpy(digits.target[~held_out]))
    guesses = model(torch.from_numpy(images[held_out])).argmax(1).numpy()
    print(f"float accuracy on held-out images: {np.mean(guesses == digits.target[held_out]):.4f}")
    export(model, images[~held_out])
    write_request(images[held_out & (digits.target == 7)][0])


if __name__ == "__main__":
    main()
