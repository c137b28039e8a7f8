"""Makes files with the usual tools, or fetches published ones, for compare.py.

python bench/real_files/make_files.py [NAME ...]
"""

import argparse
import importlib.metadata
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import shelf  # isort: split

import make_models
import no_telemetry  # noqa: F401
import numpy as np
import onnx
import onnxruntime
import oracle
import samples
import timm
import torch
import torch_models
import transformers
import workloads
from catalog import HUB_NAMES, float_path, quantized_path
from huggingface_hub import hf_hub_download
from make_models import BATCH, export
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import float16, optimizer
from shelf import MODEL, Made

SEED = 1
TOKENS = 32
PAST = 64
T5 = "google-t5/t5-small"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def real_model(name: str) -> Path:
    """One of bench/real_models, which also leaves its float twin."""
    if not quantized_path(name).exists():
        subprocess.run([sys.executable, make_models.__file__, name], check=True)
    return quantized_path(name)


def float_model(name: str) -> Path:
    real_model(name)
    return float_path(name)


def other_file(name: str) -> tuple[Path, Any]:
    shelf.make(name, RECIPES[name])
    return shelf.model_path(name), shelf.read(name).request


def token_ids(source: str, count: int) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    return np.array([tokenizer(" ".join(samples.sentences(12, SEED))).input_ids[:count]])


def sentence() -> oracle.Tensors:
    ids = token_ids(HUB_NAMES["minilm"], TOKENS)
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def photograph() -> oracle.Tensors:
    return {"input": samples.crops(1, SEED)}


def optimized_minilm() -> Made:
    optimizer.optimize_model(str(float_model("minilm")), "bert", 12, 384).save_model_to_file(
        str(MODEL)
    )
    return Made(sentence())


def dynamic(source: str) -> Made:
    path, request = other_file(source)
    quantization.quantize_dynamic(
        path,
        MODEL,
        weight_type=quantization.QuantType.QInt8,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
    return Made(request, "quantized", path)


def save_session(source: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(MODEL)
    options.log_severity_level = 3
    onnxruntime.InferenceSession(source, options)


def minilm_session() -> Made:
    save_session(other_file("minilm-optimized-int8")[0])
    return Made(sentence(), "quantized", float_model("minilm"))


def cnn_session(name: str) -> Made:
    save_session(real_model(name))
    return Made(photograph(), "quantized", float_model(name))


def few_bits(name: str, request: Callable[[], oracle.Tensors], **options: Any) -> Made:
    # For int4 tensors the quantizer relabels a model as opset 21, and converts none of its nodes.
    model = onnx.version_converter.convert_version(onnx.load(float_model(name)), 21)
    model.ir_version = 10
    quantizer = MatMulNBitsQuantizer(model, **options)
    quantizer.process()
    quantizer.model.save_model_to_file(str(MODEL))
    if options.get("accuracy_level") == 4:
        return Made(request(), "quantized", float_model(name))
    return Made(request())


def normal_float4() -> Made:
    quantizer = MatMulBnb4Quantizer(onnx.load(float_model("minilm")), MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    quantizer.model.save_model_to_file(str(MODEL))
    return Made(sentence())


def halved(name: str, request: Callable[[], oracle.Tensors], keep_io_types: bool) -> Made:
    model = onnx.load(float_model(name))
    onnx.save(float16.convert_float_to_float16(model, keep_io_types=keep_io_types), MODEL)
    narrowed = {
        key: x.astype(np.float16) if x.dtype == np.float32 and not keep_io_types else x
        for key, x in request().items()
    }
    return Made(narrowed, "float16")


def tagger(kind: type[torch.nn.RNNBase]) -> Made:
    ids = torch.randint(torch_models.VOCABULARY, (1, 64))
    axes = BATCH | {1: "tokens"}
    export(torch_models.Tagger(kind), [ids], MODEL, {"input": axes}, {"logits": axes})
    return Made({"input": ids.numpy()})


def gpt2_request() -> oracle.Tensors:
    return workloads.sized("gpt2-step", PAST, SEED)


def speech_request() -> oracle.Tensors:
    return workloads.requests("whisper-encoder", 1)[0]


def transcript_request() -> oracle.Tensors:
    return workloads.sized("whisper-decoder", 16, SEED)


def published(name: str, request: Callable[[], oracle.Tensors]) -> Made:
    shutil.copyfile(real_model(name), MODEL)
    return Made(request(), "quantized", float_model(name))


def t5_encoder() -> Made:
    model = transformers.T5EncoderModel.from_pretrained(T5)
    ids = token_ids(T5, TOKENS)
    request = {"input_ids": ids, "attention_mask": ids * 0 + 1}
    axes = BATCH | {1: "tokens"}
    inputs = dict.fromkeys(request, axes)
    export(torch_models.States(model), list(request.values()), MODEL, inputs, {"states": axes})
    return Made(request)


def t5_step() -> Made:
    model = transformers.T5ForConditionalGeneration.from_pretrained(T5)
    ids = torch.from_numpy(token_ids(T5, TOKENS))
    with torch.no_grad():
        first = model(ids, decoder_input_ids=ids[:, :16], use_cache=True)
    request = {"input_ids": ids[:, 16:17], "states": first.encoder_last_hidden_state}
    inputs = {"input_ids": BATCH, "states": BATCH | {1: "source"}}
    outputs = {"logits": BATCH}
    cache = first.past_key_values
    for side, part in ("past", cache.self_attention_cache), ("source", cache.cross_attention_cache):
        for index, layer in enumerate(part.layers):
            for half, tensor in ("key", layer.keys), ("value", layer.values):
                request[f"{side}.{index}.{half}"] = tensor
                inputs[f"{side}.{index}.{half}"] = BATCH | {2: side}
                if side == "past":
                    outputs[f"present.{index}.{half}"] = BATCH | {2: "total"}
    export(torch_models.TranslationStep(model), list(request.values()), MODEL, inputs, outputs)
    # With the source's keys and values given, nothing reads the states themselves.
    del request["states"]
    return Made({key: x.contiguous().numpy() for key, x in request.items()})


def smollm(precision: str) -> Made:
    """A Llama decoder as onnxruntime-genai builds it, one token after a past of its own making."""
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
    flags = ["-m", SMOLLM, "-o", "built", "-p", precision, "-e", "cpu"]
    subprocess.run([*builder, *flags, "--extra_options", "hf_token=false"], check=True)
    for file in Path("built").glob("model.onnx*"):
        shutil.move(file, MODEL.parent)
    session = oracle.default(MODEL)
    ids = token_ids(SMOLLM, PAST + 1)
    caches = [port.name for port in session.get_inputs() if port.name.startswith("past")]
    prompt = {"input_ids": ids[:, :PAST], "attention_mask": ids[:, :PAST] * 0 + 1}
    empty = dict.fromkeys(caches, np.zeros((1, 3, 0, 64), np.float32))
    past = session.run([x.replace("past_key_values", "present") for x in caches], prompt | empty)
    request = {"input_ids": ids[:, PAST:], "attention_mask": ids * 0 + 1}
    request |= dict(zip(caches, past, strict=True))
    if precision == "fp32":
        return Made(request)
    return Made(request, "quantized", other_file("smollm2")[0])


def silero_vad() -> Made:
    package = importlib.metadata.distribution("silero-vad")
    shutil.copyfile(str(package.locate_file("silero_vad/data/silero_vad.onnx")), MODEL)
    sound = samples.babble(samples.SAMPLE_RATE, SEED)[None, 4000:4576] / 10
    state = np.zeros((2, 1, 128), np.float32)
    return Made({"input": sound, "state": state, "sr": np.array(samples.SAMPLE_RATE)})


def piper() -> Made:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", voice), MODEL)
    # "hello world" in Piper's phonemes, each followed by its blank.
    phonemes = [1, 20, 59, 24, 120, 27, 100, 3, 35, 120, 62, 122, 24, 17, 2]
    ids = np.array([[each for phoneme in phonemes for each in (phoneme, 0)][:-1]])
    # The random numbers are drawn, and scaled by zero so that two engines can agree.
    scales = np.array([0, 1, 0], np.float32)
    return Made({"input": ids, "input_lengths": np.array([ids.size]), "scales": scales})


def kokoro() -> Made:
    source = "onnx-community/Kokoro-82M-v1.0-ONNX"
    shutil.copyfile(hf_hub_download(source, "onnx/model_quantized.onnx"), MODEL)
    # "hello" in Kokoro's phonemes, in a made-up voice.
    ids = np.array([[0, 50, 83, 54, 156, 57, 135, 0]])
    style = np.random.default_rng(SEED).normal(0, 0.1, (1, 256)).astype(np.float32)
    return Made({"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)}, "pieces")


def spectrogram() -> Made:
    sound = samples.babble(5 * samples.SAMPLE_RATE, SEED)[np.newaxis]
    inputs, outputs = {"input": BATCH | {1: "samples"}}, {"power": BATCH | {2: "frames"}}
    export(torch_models.Spectrogram(), [sound], MODEL, inputs, outputs)
    return Made({"input": sound})


def exported_by_the_manual() -> Made:
    rows = samples.crops(10, make_models.CALIBRATION_SEED)
    model = timm.create_model(f"hf_hub:{HUB_NAMES['resnet18']}", pretrained=True)
    names = {"torch": torch, "model": model, "example": torch.from_numpy(rows[:2]), "samples": rows}
    exec(shelf.manual_block("torch.onnx.export"), names)
    exec(shelf.manual_block("class Calibration"), names)
    shutil.move("models/classifier/1/model.onnx", MODEL)
    return Made(photograph(), "quantized", float_model("resnet18"))


minilm_bits = partial(few_bits, "minilm", sentence, block_size=32, is_symmetric=True)

RECIPES: dict[str, Callable[[], Made]] = {
    "minilm-optimized": optimized_minilm,
    "minilm-optimized-int8": partial(dynamic, "minilm-optimized"),
    "minilm-session": minilm_session,
    "minilm-4bit": minilm_bits,
    "minilm-4bit-level4": partial(minilm_bits, accuracy_level=4),
    "minilm-4bit-tables": partial(
        minilm_bits, block_size=128, is_symmetric=False, op_types_to_quantize=("MatMul", "Gather")
    ),
    "minilm-8bit": partial(minilm_bits, bits=8),
    "minilm-8bit-level4": partial(minilm_bits, bits=8, accuracy_level=4),
    "minilm-int4-qdq": partial(minilm_bits, quant_format=quantization.QuantFormat.QDQ),
    "minilm-nf4": normal_float4,
    "minilm-float16": partial(halved, "minilm", sentence, keep_io_types=True),
    "lstm": partial(tagger, torch.nn.LSTM),
    "lstm-int8": partial(dynamic, "lstm"),
    "gru": partial(tagger, torch.nn.GRU),
    "gru-int8": partial(dynamic, "gru"),
    "silero-vad": silero_vad,
    "piper": piper,
    "kokoro": kokoro,
    "spectrogram": spectrogram,
    "resnet18-session": partial(cnn_session, "resnet18"),
    "mobilenetv2-session": partial(cnn_session, "mobilenetv2"),
    "resnet18-float16": partial(halved, "resnet18", photograph, keep_io_types=False),
    "resnet18-dynamo": exported_by_the_manual,
    "t5-encoder": t5_encoder,
    "t5-step": t5_step,
    "t5-step-int8": partial(dynamic, "t5-step"),
    "gpt2-step-int8": partial(published, "gpt2-step", gpt2_request),
    "whisper-encoder": partial(published, "whisper-encoder", speech_request),
    "whisper-decoder": partial(published, "whisper-decoder", transcript_request),
    "smollm2": partial(smollm, "fp32"),
    "smollm2-4bit": partial(smollm, "int4"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(RECIPES)}")
    names = parser.parse_args().names or list(RECIPES)
    if unknown := set(names) - set(RECIPES):
        parser.error(f"no recipe for {', '.join(sorted(unknown))}")
    for name in names:
        torch.manual_seed(0)
        shelf.make(name, RECIPES[name])


if __name__ == "__main__":
    main()
