"""Follows the manual from a Keras model and from an int8 .tflite file, for compare.py.

python bench/real_files/make_tensorflow_files.py
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import shelf  # isort: split

import keras
import no_telemetry  # noqa: F401
import numpy as np
import tensorflow as tf
from shelf import MODEL, Made

SIDE = 128
IMAGES = np.random.default_rng(0).uniform(-1, 1, (9, SIDE, SIDE, 3)).astype(np.float32)
SAMPLES, REQUEST = IMAGES[1:], IMAGES[:1]


def mobilenet() -> Any:
    """Seeded weights, with the statistics of the samples, and logits for an output."""
    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNet(
        (SIDE, SIDE, 3), alpha=0.5, weights=None, classifier_activation=None
    )
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0
    model(SAMPLES, training=True)
    return model


def run_block(marker: str) -> None:
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(
        ["sh", "-ec", shelf.manual_block(marker)], env=os.environ | {"PATH": path}, check=True
    )


def from_keras() -> Made:
    exec(shelf.manual_block("model.export"), {"model": mobilenet(), "tf": tf})
    run_block("--saved-model")
    shutil.move("float.onnx", MODEL)
    return Made({"input": REQUEST})


def from_keras_quantized() -> Made:
    shutil.copyfile(shelf.model_path("keras"), "float.onnx")
    exec(shelf.manual_block("class Calibration"), {"samples": SAMPLES})
    shutil.move("models/classifier/1/model.onnx", MODEL)
    return Made({"input": REQUEST}, "quantized", shelf.model_path("keras"))


def from_tflite() -> Made:
    exec(shelf.manual_block("model.export"), {"model": mobilenet(), "tf": tf})
    converter = tf.lite.TFLiteConverter.from_saved_model("saved_model")
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in SAMPLES)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    Path("model.tflite").write_bytes(converter.convert())
    run_block("--tflite")
    shutil.move("models/classifier/1/model.onnx", MODEL)
    return Made({"serving_default_input:0": REQUEST}, "quantized", shelf.model_path("keras"))


if __name__ == "__main__":
    shelf.make("keras", from_keras)
    shelf.make("keras-int8", from_keras_quantized)
    shelf.make("tflite-int8", from_tflite)
