"""Requests for each model, of real data where there is some."""

import functools

import numpy as np
import oracle
import samples
from catalog import (
    GPT2_CACHE,
    GPT2_HEAD_WIDTH,
    GPT2_HEADS,
    HUB_NAMES,
    MLP_WIDTH,
    ORIGINALS,
    VIT_MEAN,
    VIT_STD,
    quantized_path,
)
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from oracle import Tensors
from tokenizers import Tokenizer

# Calibration draws its samples with another seed.
SEED = 1
LONGEST_PAST = 256


@functools.cache
def _tokenizer(name: str) -> Tokenizer:
    # Both encoders use the uncased vocabulary of BERT.
    source = HUB_NAMES["minilm" if name == "distilbert" else name]
    tokenizer = Tokenizer.from_file(hf_hub_download(source, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _token_ids(name: str, text: str) -> NDArray[np.int64]:
    return np.array([_tokenizer(name).encode(text).ids], np.int64)


@functools.cache
def _prose() -> str:
    return " ".join(samples.sentences(100, SEED))


@functools.cache
def _prose_ids(name: str) -> NDArray[np.int64]:
    return _token_ids(name, _prose())


def _encoder_request(name: str, ids: NDArray[np.int64]) -> Tensors:
    request: Tensors = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return request | {"token_type_ids": np.zeros_like(ids)} if name == "minilm" else request


def _decoder_request(tokens: int, cache: list[NDArray[np.float32]]) -> Tensors:
    past = cache[0].shape[2]
    return {
        "input_ids": _prose_ids("gpt2-step")[:, past : past + tokens],
        "attention_mask": np.ones((1, past + tokens), np.int64),
        "position_ids": np.arange(past, past + tokens)[np.newaxis],
    } | {f"past_key_values.{each}": x for each, x in zip(GPT2_CACHE, cache, strict=True)}


@functools.cache
def _prose_cache() -> list[NDArray[np.float32]]:
    """The decoder's keys and values. It is causal, so their start is the past of a shorter text."""
    empty = np.zeros((1, GPT2_HEADS, 0, GPT2_HEAD_WIDTH), np.float32)
    request = _decoder_request(LONGEST_PAST, [empty] * len(GPT2_CACHE))
    return oracle.reference(quantized_path("gpt2-step")).run(None, request)[1:]


def _speech_request(seed: int) -> Tensors:
    return {"input": samples.log_mel(samples.babble(30 * samples.SAMPLE_RATE, seed))[np.newaxis]}


def _transcript_request(tokens: int, seed: int) -> Tensors:
    [heard] = oracle.precise(quantized_path("whisper-encoder")).run(None, _speech_request(seed))
    ids = _prose_ids("whisper-decoder")[:, :tokens]
    return {"input_ids": ids, "encoder_hidden_states": heard}


def sized(name: str, size: int, seed: int = SEED) -> Tensors:
    """A request with this many tokens, tokens of the past, samples of sound or pixels of width."""
    name = ORIGINALS.get(name, name)
    if name == "whisper-decoder":
        return _transcript_request(size, seed)
    if name == "ocr-detector":
        lines = samples.sentences(size // samples.LINE_HEIGHT + 1, seed)
        return {"x": samples.printed_page(lines, size)[np.newaxis]}
    if name == "gpt2-step":
        return _decoder_request(1, [each[:, :, :size].copy() for each in _prose_cache()])
    if name == "wav2vec2":
        return {"input": samples.babble(size, seed)[np.newaxis]}
    if name == "ocr":
        text = " ".join(samples.sentences(3, seed))
        return {"x": samples.printed_line(text, size)[np.newaxis]}
    # The last token marks the end.
    return _encoder_request(name, _prose_ids(name)[:, [*range(size - 1), -1]])


def natural_lengths(count: int, random: np.random.Generator) -> list[int]:
    """In tokens, spread as those of sentences and short passages are."""
    return random.lognormal(np.log(30), 0.7, count).round().clip(4, 256).astype(int).tolist()


def requests(name: str, count: int, seed: int = SEED) -> list[Tensors]:
    """Each holds one sentence, step, sound, line, image or row."""
    name = ORIGINALS.get(name, name)
    random = np.random.default_rng(seed)
    sizes = {"gpt2-step": (1, LONGEST_PAST), "wav2vec2": (8_000, 32_000), "ocr": (96, 640)}
    if name in sizes:
        drawn = random.integers(*sizes[name], count).tolist()
        return [sized(name, size, each) for each, size in enumerate(drawn, seed)]
    if name in ("minilm", "distilbert"):
        sentences = samples.sentences(count, seed)
        return [_encoder_request(name, _token_ids(name, sentence)) for sentence in sentences]
    if name == "whisper-encoder":
        return [_speech_request(seed + index) for index in range(count)]
    if name == "mlp":
        rows = random.standard_normal((count, MLP_WIDTH), np.float32)
    elif name == "vit":
        rows = samples.crops(count, seed, VIT_MEAN, VIT_STD)
    elif name.startswith("ssdlite"):
        rows = samples.scenes(count, seed)
        # The last bit of a resized pixel can move its rounding, and seeded weights amplify that
        # until few boxes agree. So only the float detector is made to resize.
        if name == "ssdlite":
            rows = np.pad(rows, [(0, 0), (0, 0), (48, 48), (48, 48)], "reflect")
    else:
        rows = samples.crops(count, seed)
    return [{"input": row[np.newaxis]} for row in rows]
