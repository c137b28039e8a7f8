"""Says what photographs show, with an int8 ResNet-50."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import octavo
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps

# As the model was evaluated: the middle 95% of the shorter side, scaled to 224 pixels.
SIZE, CROP = 224, 0.95
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def read_photo(path: Path) -> NDArray[np.float32]:
    """Gives [1, 3, 224, 224]."""
    with Image.open(path) as file:
        # A camera stores the pixels as its sensor saw them, with a tag for the way up.
        photo = ImageOps.exif_transpose(file)
    if photo.mode.startswith("I;16"):  # Converting would clip these, and not scale them.
        photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    side = min(photo.size) * CROP
    left, top = ((length - side) / 2 for length in photo.size)
    box = left, top, left + side, top + side
    pixels = np.asarray(photo.convert("RGB").resize((SIZE, SIZE), Image.Resampling.BICUBIC, box))
    return ((pixels / 255 - MEAN) / STD).transpose(2, 0, 1)[np.newaxis].astype(np.float32)


def read_labels(config: str | None) -> dict[str, str]:
    # Every ImageNet classifier numbers its classes alike, and this one's files name them.
    config = config or hf_hub_download("microsoft/resnet-50", "config.json")
    return json.loads(Path(config).read_bytes())["id2label"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path, metavar="PHOTO")
    parser.add_argument("--address", default="127.0.0.1:8001", help="the server's gRPC port")
    parser.add_argument("--top", type=int, default=3, help="how many classes to show")
    parser.add_argument("--config", help="a config.json with id2label; by default ImageNet's")
    arguments = parser.parse_args()
    if arguments.top < 1:
        parser.error("--top must be at least 1")

    labels = read_labels(arguments.config)
    with octavo.Client(arguments.address, timeout=60) as client:
        for path in arguments.photos:
            [logits] = client.infer("resnet50", {"input": read_photo(path)})["logits"]
            odds = np.exp(logits - logits.max())
            print(path)
            for index in np.argsort(-logits, kind="stable")[: arguments.top]:
                print(f"  {odds[index] / odds.sum():6.1%}  {labels[str(index)]}")


if __name__ == "__main__":
    try:
        main()
    except (octavo.Error, OSError) as error:
        sys.exit(f"classify_photo: {error}")
