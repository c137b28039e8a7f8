"""Requests of real data for each model."""

import functools

import numpy as np
import samples
from catalog import HUB_NAMES, MLP_WIDTH, VIT_MEAN, VIT_STD
from huggingface_hub import hf_hub_download
from oracle import Tensors
from tokenizers import Tokenizer

# Calibration draws its crops with another seed.
SEED = 1


@functools.cache
def _tokenizer_file() -> str:
    # Both text models use the uncased vocabulary of BERT.
    return hf_hub_download(HUB_NAMES["minilm"], "tokenizer.json")


def _tokenizer() -> Tokenizer:
    tokenizer = Tokenizer.from_file(_tokenizer_file())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _text(name: str, text: str, tokenizer: Tokenizer) -> Tensors:
    ids = np.array([tokenizer.encode(text).ids], np.int64)
    request: Tensors = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return request | {"token_type_ids": np.zeros_like(ids)} if name == "minilm" else request


def requests(name: str, count: int) -> list[Tensors]:
    """Each holds one sentence, one image or one row."""
    if name in ("minilm", "distilbert"):
        tokenizer = _tokenizer()
        return [_text(name, sentence, tokenizer) for sentence in samples.sentences(count, SEED)]
    if name == "mlp":
        rows = np.random.default_rng(SEED).standard_normal((count, MLP_WIDTH), np.float32)
    elif name == "vit":
        rows = samples.crops(count, SEED, VIT_MEAN, VIT_STD)
    else:
        rows = samples.crops(count, SEED)
    return [{"input": row[np.newaxis]} for row in rows]


def passage(name: str, tokens: int) -> Tensors:
    """Running text, cut to a length of at least 2."""
    tokenizer = _tokenizer()
    tokenizer.enable_truncation(tokens)
    return _text(name, " ".join(samples.sentences(100, SEED)), tokenizer)
