"""Times MiniLM embeddings on one CPU: Octavo over HTTP, against its peers in process.

python bench/text/text_speed.py [--rounds N] [--count N] [--infinity PROGRAM]
"""

import argparse
import base64
import contextlib
import functools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace

# The servers inherit it, and so share their CPU with their client.
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
os.environ |= {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / each) for each in ("bench", "bench/real_models", "tests/e2e")]

from text_models import text_model  # noqa: E402

# isort: split
import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402
import paired  # noqa: E402
import rest  # noqa: E402
import samples  # noqa: E402
from fastembed import TextEmbedding  # noqa: E402
from fastembed.common.model_description import ModelSource, PoolingType  # noqa: E402
from harness import Server, eventually  # noqa: E402
from huggingface_hub import hf_hub_download  # noqa: E402
from numpy.typing import NDArray  # noqa: E402
from sentence_transformers import SentenceTransformer  # noqa: E402
from tables import table  # noqa: E402
from tokenizers import Tokenizer  # noqa: E402

Vectors = NDArray[np.float32]
Embed = Callable[[list[str]], Vectors]
Peer = Callable[[int, list[str]], Vectors]

NAME, PUBLISHED_NAME = "all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
FLOAT_FILE, INT8_FILE = "onnx/model.onnx", "onnx/model_quantized.onnx"
BATCH_SIZES = (1, 8, 32)
# What suits onnxruntime best, which it runs on.
INFINITY_BATCH = 8
OURS, OURS_PUBLISHED = "Octavo, --quantize", "Octavo, the published int8 file"
FLOAT_PEER = "sentence-transformers, float"


def prepare(folder: Path) -> Path:
    """The model's folder, with the published ONNX files and a tokenizer that pads no batch out."""
    shutil.copytree(text_model(NAME), folder, ignore=shutil.ignore_patterns("*.onnx", ".*"))
    for file in (FLOAT_FILE, INT8_FILE):
        (folder / file).symlink_to(hf_hub_download(PUBLISHED_NAME, file))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(256)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def over_http(server: Server | SimpleNamespace, texts: list[str]) -> Vectors:
    body = {"input": texts, "encoding_format": "base64"}
    reply = rest.call(server, "/v1/embeddings", body, {"Content-Type": "application/json"})
    rows = (base64.b64decode(each["embedding"]) for each in reply.json["data"])
    return np.array([np.frombuffer(row, np.float32) for row in rows])


def sentence_transformers(folder: Path) -> Peer:
    model = SentenceTransformer(str(folder), device="cpu")
    return lambda batch_size, texts: model.encode(texts, batch_size=batch_size)


def sorted_onnxruntime(folder: Path) -> Peer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / INT8_FILE, options)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()

    def embed(batch_size: int, texts: list[str]) -> Vectors:
        rows = [each.ids for each in tokenizer.encode_batch_fast(texts)]
        order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        sums = np.empty((len(rows), 384), np.float32)
        for start in range(0, len(order), batch_size):
            batch = order[start : start + batch_size]
            longest = len(rows[batch[-1]])
            ids = np.array([rows[i] + [0] * (longest - len(rows[i])) for i in batch])
            mask = (ids != 0).astype(np.int64)
            feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
            sums[batch] = np.einsum("btw,bt->bw", session.run(None, feeds)[0], mask.astype("f4"))
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    return embed


def sorted_fastembed(folder: Path) -> Peer:
    source = ModelSource(hf=PUBLISHED_NAME)
    TextEmbedding.add_custom_model("local/int8", PoolingType.MEAN, True, source, 384, INT8_FILE)
    model = TextEmbedding("local/int8", threads=1, specific_model_path=str(folder))

    def embed(batch_size: int, texts: list[str]) -> Vectors:
        order = np.argsort([len(text) for text in texts])
        vectors = list(model.embed([texts[index] for index in order], batch_size=batch_size))
        return np.array(vectors)[np.argsort(order)]

    return embed


@contextlib.contextmanager
def infinity(program: Path, folder: Path) -> Iterator[Embed]:
    """Its server, which sorts a call's texts."""
    # It finds the file only at the top of its working folder.
    flat = shutil.copytree(folder, folder.with_name("flat"), ignore=shutil.ignore_patterns("onnx"))
    shutil.copy(folder / INT8_FILE, flat)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    flags = f"v2 --engine optimum --device cpu --pooling-method mean --batch-size {INFINITY_BATCH}"
    flags += f" --host {address[0]} --port {address[1]} --url-prefix /v1 --log-level error"
    command = [str(program), *flags.split(), "--no-model-warmup", "--model-id", "."]
    quiet = {"DO_NOT_TRACK": "1", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}

    def is_listening() -> bool:
        with socket.socket() as caller:
            return caller.connect_ex(address) == 0

    with subprocess.Popen(command, env=os.environ | quiet, cwd=flat) as server:
        try:
            eventually(is_listening)
            yield functools.partial(over_http, SimpleNamespace(http=f"{address[0]}:{address[1]}"))
        finally:
            server.kill()


def texts_a_second(embed: Embed, texts: list[str]) -> float:
    start = time.perf_counter()
    embed(texts)
    return len(texts) / (time.perf_counter() - start)


def at_its_best(peer: Peer, texts: list[str]) -> tuple[int, Embed]:
    peer(BATCH_SIZES[-1], texts[: BATCH_SIZES[-1]])
    size = max(BATCH_SIZES, key=lambda size: texts_a_second(functools.partial(peer, size), texts))
    return size, functools.partial(peer, size)


def report(
    contenders: dict[str, Embed], sizes: dict[str, int], texts: list[str], rounds: int
) -> None:
    # This also warms each contender.
    vectors = {name: embed(texts) for name, embed in contenders.items()}
    cosines = {name: (each * vectors[FLOAT_PEER]).sum(1).mean() for name, each in vectors.items()}
    if wrong := [name for name, cosine in cosines.items() if not cosine > 0.95]:
        sys.exit(f"{', '.join(wrong)}: the embeddings are wrong")
    turns = {
        name: functools.partial(texts_a_second, each, texts) for name, each in contenders.items()
    }
    rates = paired.take_turns(turns, rounds)
    medians = paired.medians(rates)
    rows = (
        {
            "Contender": name,
            "Batch": sizes.get(name, ""),
            "Texts a second": medians[name],
            "--quantize over it": paired.describe(paired.ratio(rates[OURS], rates[name])),
            "Mean cosine": f"{cosines[name]:.4f}",
        }
        for name in contenders
    )
    print(table(rows), end="\n\n")
    best_int8 = max(sizes.keys() - {FLOAT_PEER}, key=medians.__getitem__)
    for name, target in {FLOAT_PEER: 2.5, best_int8: 1.3, OURS_PUBLISHED: 0.85}.items():
        median = paired.ratio(rates[OURS], rates[name])[1]
        verdict = "met" if median >= target else "missed"
        print(f"{median:.2f}x {name}: the target of {target}x is {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help="of turns (10)")
    parser.add_argument("--count", type=int, default=256, help="of sentences in a turn (256)")
    parser.add_argument("--infinity", type=Path, help="infinity_emb, in an environment of its own")
    options = parser.parse_args()
    texts = samples.sentences(options.count, seed=0)
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        folder = prepare(Path(scratch, NAME))
        flags = {
            OURS: ["--quantize"],
            OURS_PUBLISHED: ["--model-file", INT8_FILE],
            "Octavo, float": [],
        }
        servers = {
            name: stack.enter_context(Server(None, folder, *each)) for name, each in flags.items()
        }
        contenders: dict[str, Embed] = {
            name: functools.partial(over_http, server) for name, server in servers.items()
        }
        peers = {
            FLOAT_PEER: sentence_transformers,
            "onnxruntime, int8, sorted": sorted_onnxruntime,
            "fastembed, int8, sorted": sorted_fastembed,
        }
        sizes = {}
        for name, make in peers.items():
            sizes[name], contenders[name] = at_its_best(make(folder), texts)
        if options.infinity:
            name = "Infinity, int8, over HTTP"
            sizes[name] = INFINITY_BATCH
            contenders[name] = stack.enter_context(infinity(options.infinity, folder))
        report(contenders, sizes, texts, options.rounds)
        tokens, count = (
            servers[OURS].metric(f"octavo_{n}_total") for n in ("text_tokens", "texts")
        )
        print(f"{len(texts)} sentences of {tokens / count:.1f} tokens on average")
        print(servers[OURS].banner.splitlines()[1].strip())


if __name__ == "__main__":
    main()
