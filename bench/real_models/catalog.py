"""Where the real models come from, and where their files go."""

from pathlib import Path

CACHE = Path.home() / ".cache" / "octavo"
REPOSITORY = CACHE / "models"

HUB_NAMES = {
    "resnet50": "timm/resnet50.a1_in1k",
    "resnet18-torch": "timm/resnet18.a1_in1k",
    "vit": "google/vit-base-patch16-224",
    "minilm": "Xenova/all-MiniLM-L6-v2",
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}
VIT_MEAN = VIT_STD = (0.5, 0.5, 0.5)
MLP_WIDTH = 4096


def quantized_path(name: str) -> Path:
    return REPOSITORY / name / "1" / "model.onnx"


def float_path(name: str) -> Path:
    return CACHE / "float-models" / f"{name}.onnx"
