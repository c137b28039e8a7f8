"""Strings that tokenizers find hard, and a model that shows the server's token ids."""

import random

import graphs
import numpy as np
from graphs import FLOAT, node, tensor
from harness import triton_inputs
from onnx import TensorProto

WORDS = """
the quick brown fox isn't we'll I'M unbelievable naïve Ångström İstanbul ǅ ß ΟΔΟΣ
e\u0301 ﬁ ① ½ \uff21\uff22 ㍿ 2024 3.14 ٣٤٥ $5 a@b.c x.y/z?q=1 ... !? — “quoted”
東京 こんにちは 한국어 \u1112\u1161\u11ab 𠮷 привет שלום مرحبا हिन्दी ภาษาไทย
🙂 👩\u200d👩\u200d👧 🇫🇷 👍🏽 ❤️ [SEP] [MASK] <s> </s> <mask> ▁ Ġ ##ing
"""
PIECES = [
    *WORDS.split(),
    *"\0\x01\x1b\x7f\x85\xa0\xad\u200b\u200d\u2028\u202e\u3000\ufeff\ufffd\U000e0041\U0010ffff",
    *["\t", "\n", "\r\n", "  ", " " * 9, "x" * 120],
]


def varied_strings(count, seed=0):
    source = random.Random(seed)

    def piece():
        if source.random() < 0.9:
            return source.choice(PIECES)
        return chr(
            source.choice([source.randrange(0x20, 0xD800), source.randrange(0xE000, 0x20000)])
        )

    def string():
        length = source.choice([1, 2, 5, 10, 20, 80])
        return "".join(piece() + source.choice(["", " ", " "]) for _ in range(length))

    return [string() for _ in range(count)]


def id_probe(limit):
    """Its logits are 1 + 2 * id + type for each token, and then zeros."""
    names = "input_ids", "token_type_ids"
    nodes = [
        node("Add", ["input_ids", "input_ids"], ["doubled"]),
        node("Add", ["doubled", "token_type_ids"], ["typed"]),
        node("Add", ["typed", "one"], ["codes"]),
        node("Concat", ["codes", "zeros"], ["padded"], axis=1),
        node("Slice", ["padded", "zero", "limit", "one"], ["cut"]),
        node("Cast", ["cut"], ["logits"], to=FLOAT),
    ]
    inputs = [tensor(name, TensorProto.INT64, [1, "tokens"]) for name in names]
    constants = {"one": [1], "zero": [0], "limit": [limit], "zeros": np.zeros((1, limit), "i8")}
    return graphs.model(nodes, inputs, [tensor("logits", FLOAT, [1, limit])], **constants)


def token_differences(server, model, tokenizer, limit, count=2000):
    """The strings and pairs, of `count` each, whose ids or types are not those of `tokenizer`."""
    tokenizer.no_padding()
    tokenizer.enable_truncation(limit)
    texts, seconds = varied_strings(count), varied_strings(count, seed=1)
    differences = []
    for lists in ({"text": texts}, {"text": texts, "text_pair": seconds}):
        inputs = triton_inputs({name: np.array(each, object) for name, each in lists.items()})
        reply = server.client.infer(model, inputs, parameters={"raw_scores": True})
        for row, *case in zip(reply.as_numpy("scores"), *lists.values(), strict=True):
            tokens = tokenizer.encode(*case)
            codes = 1 + 2 * np.int64(tokens.ids) + tokens.type_ids
            if row[row > 0].tolist() != codes.tolist():
                differences.append(case)
    return differences
