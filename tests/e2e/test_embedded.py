"""What a new user sees first: the embedded model and the start banner."""

import base64
import json
import os
import subprocess

import numpy as np
import onnxruntime
from harness import ROOT
from sklearn.datasets import load_digits

MODEL = ROOT / "server/embedded/digits.onnx"


def held_out():
    digits = load_digits()
    return digits.images[::4, None].astype(np.float32), digits.target[::4]


def test_accuracy_on_images_that_training_never_saw(embedded_server):
    images, labels = held_out()
    logits = embedded_server.infer("digits", {"image": images})["logits"]
    assert np.mean(logits.argmax(1) == labels) >= 0.98
    assert MODEL.stat().st_size < 200_000


def test_agrees_with_the_unoptimized_onnxruntime(embedded_server):
    images, _ = held_out()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    (expected,) = onnxruntime.InferenceSession(MODEL, options).run(None, {"image": images})
    logits = embedded_server.infer("digits", {"image": images})["logits"]
    step = np.diff(np.unique(expected)).min()
    # onnxruntime sums in float32, so a value near a tie may round the other way.
    assert np.abs(logits - expected).max() < 1.5 * step


def test_the_call_in_the_banner_reads_a_seven(embedded_server):
    call = embedded_server.banner.splitlines()[-1]
    reply = json.loads(subprocess.check_output(call, shell=True, timeout=60))
    logits = np.frombuffer(base64.b64decode(reply["raw_output_contents"][0]), np.float32)
    assert logits.argmax() == 7


def test_the_banner_describes_the_server(embedded_server):
    assert "digits v1: image FP32[-1,1,8,8] -> logits FP32[-1,10]" in embedded_server.banner
    workers = int(embedded_server.metric("octavo_workers"))
    assert 1 <= workers <= len(os.sched_getaffinity(0))
    assert f"Workers  {workers}," in embedded_server.banner
    isa = embedded_server.banner.split(", using ")[1].split()[0]
    assert embedded_server.metric("octavo_cpu_info", isa=isa) == 1
