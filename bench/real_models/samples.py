"""Photographs and sentences that come with the installed packages, printed lines, and sound."""

import functools
import re
from pydoc_data.topics import topics

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from skimage import data
from sklearn.datasets import load_sample_images

IMAGE_SIZE = 224
LINE_HEIGHT = 48
SAMPLE_RATE = 16_000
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


@functools.cache
def _all_sentences() -> list[str]:
    text = " ".join(" ".join(topics.values()).split())
    return sorted(set(re.findall(r"(?<=\. )[A-Z][A-Za-z ,;'-]{30,300}\.", text)))


def sentences(count: int, seed: int) -> list[str]:
    """Sentences of plain prose from the Python language reference."""
    found = _all_sentences()
    chosen = np.random.default_rng(seed).choice(len(found), count, replace=False)
    return [found[index] for index in chosen]


def scenes(count: int, seed: int) -> NDArray[np.float32]:
    """Crops with values from 0 to 1, for a model that normalizes them itself."""
    return crops(count, seed, (0, 0, 0), (1, 1, 1))


def printed_line(text: str, width: int) -> NDArray[np.float32]:
    """As much of the text as fits, black on white, as [3, 48, width] with values from -1 to 1."""
    line = Image.new("RGB", (width, LINE_HEIGHT), "white")
    ImageDraw.Draw(line).text((4, 4), text, "black", ImageFont.load_default(32))
    return (np.asarray(line) / 127.5 - 1).transpose(2, 0, 1).astype(np.float32, "C")


def printed_page(lines: list[str], side: int) -> NDArray[np.float32]:
    """One line under another, as [3, side, side]."""
    return np.concatenate([printed_line(text, side) for text in lines], axis=1)[:, :side]


def babble(length: int, seed: int) -> NDArray[np.float32]:
    """Synthetic vowels of unit variance: a voice's harmonics under two gliding formants."""
    random = np.random.default_rng(seed)
    seconds = np.arange(length) / SAMPLE_RATE
    knots = np.arange(0, seconds[-1] + 0.2, 0.1)

    def glide(low: float, high: float) -> NDArray[np.float64]:
        return np.interp(seconds, knots, random.uniform(low, high, len(knots)))

    pitch, formants = glide(100, 160), (glide(300, 800), glide(900, 2300))
    harmonics = np.arange(1, 30)[:, np.newaxis]
    gains = sum(1 / (1 + ((harmonics * pitch - formant) / 80) ** 2) for formant in formants)
    voice = (gains * np.sin(2 * np.pi * harmonics * pitch.cumsum() / SAMPLE_RATE)).sum(0)
    sound = voice * glide(-0.3, 1).clip(0) + 0.01 * random.standard_normal(length)
    return (sound / sound.std()).astype(np.float32)


def log_mel(sound: NDArray[np.float32]) -> NDArray[np.float32]:
    """What Whisper hears of 30 s: 80 mel bands every 10 ms, over a range of 80 dB."""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(sound, 200), 400)[::160][:3000]
    power = np.abs(np.fft.rfft(frames * np.hanning(400))) ** 2
    mels = np.log1p(np.linspace(0, SAMPLE_RATE / 2, power.shape[1]) / 700)
    centres, spacing = np.linspace(0, mels[-1], 82, retstep=True)
    bands = (1 - np.abs(mels - centres[1:-1, np.newaxis]) / spacing).clip(0)
    level = np.log10(bands @ power.T / 1e4 + 1e-10)
    return (level.clip(level.max() - 8) / 4 + 1).astype(np.float32)
