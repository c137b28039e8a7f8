"""Where the real models come from, and where their files go."""

from pathlib import Path

CACHE = Path.home() / ".cache" / "octavo"
REPOSITORY = CACHE / "models"

HUB_NAMES = {
    "resnet50": "timm/resnet50.a1_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet18-torch": "timm/resnet18.a1_in1k",
    "mobilenetv2": "timm/mobilenetv2_100.ra_in1k",
    "mobilenetv3": "timm/mobilenetv3_large_100.ra_in1k",
    "efficientnet": "timm/efficientnet_b0.ra_in1k",
    "convnext": "timm/convnext_tiny.fb_in1k",
    "swin": "timm/swin_tiny_patch4_window7_224.ms_in1k",
    "whisper-encoder": "openai/whisper-tiny",
    "whisper-decoder": "openai/whisper-tiny",
    "vit": "google/vit-base-patch16-224",
    "minilm": "Xenova/all-MiniLM-L6-v2",
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "gpt2-step": "distilbert/distilgpt2",
    "wav2vec2": "facebook/wav2vec2-base-960h",
}
# Other forms of a model, which share its float file and its requests.
ORIGINALS = {
    "minilm-static": "minilm",
    "minilm-nncf": "minilm",
    "minilm-16bit": "minilm",
    "minilm-4bit": "minilm",
    "minilm-float": "minilm",
    "resnet18-float": "resnet18",
}
VIT_MEAN = VIT_STD = (0.5, 0.5, 0.5)
MLP_WIDTH = 4096
GPT2_LAYERS, GPT2_HEADS, GPT2_HEAD_WIDTH = 6, 12, 64
GPT2_CACHE = [f"{layer}.{half}" for layer in range(GPT2_LAYERS) for half in ("key", "value")]


def quantized_path(name: str) -> Path:
    return REPOSITORY / name / "1" / "model.onnx"


def float_path(name: str) -> Path:
    return CACHE / "float-models" / f"{ORIGINALS.get(name, name)}.onnx"
