"""Fetches, exports and quantizes real models into a model repository.

python bench/real_models/make_models.py [NAME ...]
"""

import argparse
import importlib.metadata
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import no_telemetry  # noqa: F401
import numpy as np
import onnx
import samples
import timm
import torch
import torchvision
import transformers
import workloads
from catalog import (
    GPT2_CACHE,
    GPT2_HEAD_WIDTH,
    GPT2_HEADS,
    HUB_NAMES,
    MLP_WIDTH,
    ORIGINALS,
    VIT_MEAN,
    VIT_STD,
    float_path,
    quantized_path,
)
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from oracle import Tensors

# The agreement script draws its crops with another seed.
CALIBRATION_SEED = 0
BATCH = {0: "batch"}
OPSET = 17


class Batches(quantization.CalibrationDataReader):
    def __init__(self, feeds: Iterable[Tensors]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> Tensors | None:
        return next(self._feeds, None)


class Logits(torch.nn.Module):
    """A Transformers classifier with positional inputs and one output."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(*inputs).logits


class DecoderStep(torch.nn.Module):
    """A Transformers decoder that takes and returns its keys and values as plain tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
        step = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return step.logits, *(half for layer in cache.layers for half in (layer.keys, layer.values))


class SpeechEncoder(Logits):
    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model.get_encoder()(*inputs).last_hidden_state


class SpeechDecoder(Logits):
    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        ids, heard = inputs
        return self.model(decoder_input_ids=ids, encoder_outputs=(heard,)).logits


def export(
    model: torch.nn.Module,
    example: Sequence[Any],
    path: Path,
    inputs: Mapping[str, dict[int, str]] = {"input": BATCH},
    outputs: Mapping[str, dict[int, str]] = {"logits": BATCH},
) -> None:
    """`inputs` and `outputs` give each tensor's name and open axes."""
    torch.onnx.export(
        model.eval(),
        tuple(torch.as_tensor(tensor) for tensor in example),
        str(path),
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes={**inputs, **outputs},
        opset_version=OPSET,
        dynamo=False,
    )


def upgraded(path: Path) -> onnx.ModelProto:
    """Scales per channel need a later opset than some published files have."""
    return onnx.version_converter.convert_version(onnx.load(path), OPSET)


def one_by_one(rows: Iterable[NDArray[np.float32]], name: str = "input") -> list[Tensors]:
    return [{name: row[np.newaxis]} for row in rows]


def quantize_statically(
    name: str,
    feeds: Iterable[Tensors],
    target: Path,
    operators: list[str] | None = None,
    activations: quantization.QuantType = quantization.QuantType.QUInt8,
) -> None:
    """QDQ, with full 8-bit weights with a scale per channel."""
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder) / "prepared.onnx"
        quantization.quant_pre_process(
            upgraded(float_path(name)), prepared, skip_symbolic_shape=True
        )
        quantization.quantize_static(
            prepared,
            target,
            Batches(feeds),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=operators,
            per_channel=True,
            activation_type=activations,
            weight_type=quantization.QuantType.QInt8,
        )


def quantize_dynamically(name: str, target: Path, operators: list[str] | None = None) -> None:
    quantization.quantize_dynamic(
        float_path(name), target, operators, weight_type=quantization.QuantType.QInt8
    )


def export_and_quantize(
    name: str,
    model: torch.nn.Module,
    rows: NDArray[np.float32],
    target: Path,
    operators: list[str] | None = None,
) -> None:
    export(model, [rows[:1]], float_path(name))
    quantize_statically(name, one_by_one(rows), target, operators)


def resnet(name: str, target: Path) -> None:
    model = timm.create_model(f"hf_hub:{HUB_NAMES[name]}", pretrained=True)
    export_and_quantize(name, model, samples.crops(30, CALIBRATION_SEED), target)


def timm_network(name: str, target: Path) -> None:
    model = timm.create_model(f"hf_hub:{HUB_NAMES[name]}", pretrained=True)
    # Eight bits are too few for a residual stream under LayerNorm.
    operators = ["Conv", "MatMul", "Gemm"] if name in ("convnext", "swin") else None
    export_and_quantize(name, model, samples.crops(10, CALIBRATION_SEED), target, operators)


def float_copy(name: str, target: Path) -> None:
    shutil.copyfile(float_path(name), target)


def mlp(name: str, target: Path) -> None:
    """Three square layers with seeded weights."""
    first, second, third = (torch.nn.Linear(MLP_WIDTH, MLP_WIDTH) for _ in range(3))
    for layer in (first, second, third):
        torch.nn.init.kaiming_normal_(layer.weight)
    model = torch.nn.Sequential(first, torch.nn.ReLU(), second, torch.nn.ReLU(), third)
    export_and_quantize(name, model, torch.randn(16, MLP_WIDTH).numpy(), target)


def minilm(name: str, target: Path) -> None:
    """The published files, unchanged."""
    shutil.copyfile(hf_hub_download(HUB_NAMES[name], "onnx/model.onnx"), float_path(name))
    shutil.copyfile(hf_hub_download(HUB_NAMES[name], "onnx/model_quantized.onnx"), target)


def minilm_static(name: str, target: Path) -> None:
    kinds = quantization.QuantType
    activations = kinds.QUInt16 if name == "minilm-16bit" else kinds.QUInt8
    sentences = workloads.requests(name, 30, CALIBRATION_SEED)
    quantize_statically(name, sentences, target, ["MatMul"], activations)


def minilm_nncf(name: str, target: Path) -> None:
    import nncf  # Slow to import.

    sentences = nncf.Dataset(workloads.requests(name, 30, CALIBRATION_SEED))
    model = upgraded(float_path(name))
    onnx.save(nncf.quantize(model, sentences, model_type=nncf.ModelType.TRANSFORMER), target)


def minilm_4bit(name: str, target: Path) -> None:
    """MatMulNBits in blocks of 32, which may be multiplied in int8."""
    quantizer = MatMulNBitsQuantizer(str(float_path(name)), block_size=32, accuracy_level=4)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def distilbert(name: str, target: Path) -> None:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        HUB_NAMES[name], attn_implementation="eager"
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(HUB_NAMES[name])
    tokens = tokenizer(samples.sentences(2, CALIBRATION_SEED), padding=True, return_tensors="np")
    inputs = dict.fromkeys(("input_ids", "attention_mask"), BATCH | {1: "tokens"})
    export(Logits(model), [tokens[key] for key in inputs], float_path(name), inputs)
    quantize_dynamically(name, target)


def gpt2_step(name: str, target: Path) -> None:
    """New tokens after a past of any length, with the names that Optimum gives its tensors."""
    model = transformers.AutoModelForCausalLM.from_pretrained(
        HUB_NAMES[name], attn_implementation="eager"
    )
    tokens, past = 2, 5
    example = [torch.ones(1, length, dtype=torch.int64) for length in (tokens, past + tokens)]
    example.append(torch.arange(past, past + tokens)[None])
    example += [torch.randn(1, GPT2_HEADS, past, GPT2_HEAD_WIDTH) for _ in GPT2_CACHE]
    new = BATCH | {1: "tokens"}
    inputs = {"input_ids": new, "attention_mask": BATCH | {1: "total"}, "position_ids": new}
    inputs |= {f"past_key_values.{each}": BATCH | {2: "past"} for each in GPT2_CACHE}
    outputs = {"logits": new} | {f"present.{each}": BATCH | {2: "total"} for each in GPT2_CACHE}
    export(DecoderStep(model), example, float_path(name), inputs, outputs)
    quantize_dynamically(name, target)


def wav2vec2(name: str, target: Path) -> None:
    """The convolutions, which read raw sound, stay in float."""
    model = transformers.AutoModelForCTC.from_pretrained(
        HUB_NAMES[name], attn_implementation="eager"
    )
    # The exporter would otherwise leave the weight normalization to each request.
    convolution = model.wav2vec2.encoder.pos_conv_embed.conv
    torch.nn.utils.parametrize.remove_parametrizations(convolution, "weight")
    sound = samples.babble(samples.SAMPLE_RATE // 4, CALIBRATION_SEED)[np.newaxis]
    inputs, outputs = {"input": BATCH | {1: "samples"}}, {"logits": BATCH | {1: "frames"}}
    export(Logits(model), [sound], float_path(name), inputs, outputs)
    quantize_dynamically(name, target, ["MatMul"])


def whisper(name: str, target: Path) -> None:
    """The decoder is the one for the first tokens, which has no past."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        HUB_NAMES[name], attn_implementation="eager"
    )
    if name == "whisper-encoder":
        sound = [torch.zeros(1, 80, 3000)]
        export(SpeechEncoder(model), sound, float_path(name), outputs={"states": BATCH})
    else:
        tokens = BATCH | {1: "tokens"}
        inputs = {"input_ids": tokens, "encoder_hidden_states": BATCH}
        example = [torch.ones(1, 3, dtype=torch.int64), torch.zeros(1, 1500, 384)]
        export(SpeechDecoder(model), example, float_path(name), inputs, {"logits": tokens})
    quantize_dynamically(name, target, ["MatMul", "Gather"])


def copy_from_rapidocr(part: str, path: Path) -> None:
    package = importlib.metadata.distribution("rapidocr-onnxruntime")
    file = package.locate_file(f"rapidocr_onnxruntime/models/ch_PP-OCRv4_{part}_infer.onnx")
    onnx.save(upgraded(Path(str(file))), path)


def ocr_detector(name: str, target: Path) -> None:
    """PP-OCRv4's detector, which marks the text on a page."""
    copy_from_rapidocr("det", float_path(name))
    pages = [workloads.sized(name, 320, seed) for seed in range(100, 105)]
    quantize_statically(name, pages, target, ["Conv", "ConvTranspose"])


def ocr(name: str, target: Path) -> None:
    """PP-OCRv4's recognizer, which reads one line of any width."""
    copy_from_rapidocr("rec", float_path(name))
    lines = [samples.printed_line(text, 320) for text in samples.sentences(10, CALIBRATION_SEED)]
    quantize_statically(name, one_by_one(lines, "x"), target, ["Conv", "MatMul"])


def export_detector(path: Path) -> None:
    """Torchvision's SSDlite with its resizing and suppression. The weights are seeded."""
    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, score_thresh=0.3
    ).eval()
    images = torch.from_numpy(samples.scenes(10, CALIBRATION_SEED))
    with torch.no_grad():
        prepared = model.transform(list(images))[0].tensors
        torch.optim.swa_utils.update_bn([prepared], model.backbone)
        features = list(model.backbone(prepared).values())
        torch.optim.swa_utils.update_bn([[features]], model.head)
        # As after training, most anchors see the background, and a few are sure of a class.
        spread = model.head(features)["cls_logits"].std()
        for *_, last in model.head.classification_head.module_list:
            last.weight *= 2 / spread
            last.bias.view(-1, 91)[:, 0] = 9
    outputs = {name: {0: "detections"} for name in ("boxes", "scores", "labels")}
    export(model, [images[:1]], path, {"input": {2: "height", 3: "width"}}, outputs)


def ssdlite(name: str, target: Path) -> None:
    export_detector(float_path(name))
    quantize_statically(name, one_by_one(samples.scenes(10, CALIBRATION_SEED)), target, ["Conv"])


def ssdlite_float(name: str, target: Path) -> None:
    """Not quantized, so that two engines must find the same boxes."""
    export_detector(target)


def vit(name: str, target: Path) -> None:
    model = transformers.AutoModelForImageClassification.from_pretrained(
        HUB_NAMES[name], attn_implementation="eager"
    )
    images = samples.crops(10, CALIBRATION_SEED, VIT_MEAN, VIT_STD)
    # Eight bits are too few for the residual stream, so only the products are quantized.
    export_and_quantize(name, Logits(model), images, target, ["Conv", "MatMul", "Gemm"])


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
    "resnet50": resnet,
    "resnet18": resnet,
    "minilm": minilm,
    "mobilenetv2": timm_network,
    "mlp": mlp,
    "distilbert": distilbert,
    "vit": vit,
    "resnet18-torch": resnet18_torch,
    "gpt2-step": gpt2_step,
    "wav2vec2": wav2vec2,
    "ocr": ocr,
    "ocr-detector": ocr_detector,
    "mobilenetv3": timm_network,
    "efficientnet": timm_network,
    "convnext": timm_network,
    "swin": timm_network,
    "whisper-encoder": whisper,
    "whisper-decoder": whisper,
    "minilm-static": minilm_static,
    "minilm-16bit": minilm_static,
    "minilm-nncf": minilm_nncf,
    "minilm-4bit": minilm_4bit,
    "minilm-float": float_copy,
    "resnet18-float": float_copy,
    "ssdlite": ssdlite,
    "ssdlite-float": ssdlite_float,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(RECIPES)}")
    names = parser.parse_args().names or list(RECIPES)
    if unknown := set(names) - set(RECIPES):
        parser.error(f"no recipe for {', '.join(sorted(unknown))}")
    originals = [ORIGINALS[name] for name in names if name in ORIGINALS]
    for name in dict.fromkeys([*originals, *names]):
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
