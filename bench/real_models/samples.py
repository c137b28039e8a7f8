"""Real photographs and sentences that come with the installed packages."""

import re
from pydoc_data.topics import topics

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from skimage import data
from sklearn.datasets import load_sample_images

IMAGE_SIZE = 224
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def _photographs() -> list[Image.Image]:
    arrays = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket(), data.camera()]
    arrays += [data.coins(), data.stereo_motorcycle()[0], data.brick()]
    arrays += load_sample_images().images
    return [Image.fromarray(array).convert("RGB") for array in arrays]


def crops(
    count: int,
    seed: int,
    mean: tuple[float, ...] = IMAGENET_MEAN,
    std: tuple[float, ...] = IMAGENET_STD,
) -> NDArray[np.float32]:
    """Normalized square crops of ten photographs in turn, as [count, 3, 224, 224]."""
    random = np.random.default_rng(seed)
    photographs = _photographs()
    images = []
    for index in range(count):
        photograph = photographs[index % len(photographs)]
        side = int(min(photograph.size) * random.uniform(0.5, 1))
        left, top = (int(random.integers(size - side + 1)) for size in photograph.size)
        box = (left, top, left + side, top + side)
        images.append(np.asarray(photograph.resize((IMAGE_SIZE, IMAGE_SIZE), box=box)))
    return ((np.stack(images) / 255 - mean) / std).transpose(0, 3, 1, 2).astype(np.float32, "C")


def sentences(count: int, seed: int) -> list[str]:
    """Sentences of plain prose from the Python language reference."""
    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][A-Za-z ,;'-]{30,300}\.", text)))
    chosen = np.random.default_rng(seed).choice(len(found), count, replace=False)
    return [found[index] for index in chosen]
