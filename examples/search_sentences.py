"""Finds the lines of a file that are nearest in meaning to a question, with an int8 MiniLM."""

import argparse
import functools
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import octavo
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

# The longest text that the model is meant for. The rest of a longer line is ignored.
MAX_TOKENS = 256
CALLS_IN_FLIGHT = 16


def read_sentences(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        sys.exit(f"search_sentences: {path} is not UTF-8 text")
    return [line.strip() for line in lines if line.strip()]


def load_tokenizer(path: str | None) -> Tokenizer:
    path = path or hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")
    tokenizer = Tokenizer.from_buffer(Path(path).read_bytes())
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    return tokenizer


def embed(client: octavo.Client, tokenizer: Tokenizer, text: str) -> NDArray[np.float32]:
    """The mean of the tokens' vectors, scaled to length 1."""
    ids = np.array([tokenizer.encode(text).ids], np.int64)
    inputs = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    vector = client.infer("minilm", inputs)["last_hidden_state"][0].mean(axis=0)
    return vector / np.linalg.norm(vector)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question")
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        default=Path(__file__).with_name("sentences.txt"),
        help="one sentence a line; by default those beside this script",
    )
    parser.add_argument("--address", default="127.0.0.1:8001", help="the server's gRPC port")
    parser.add_argument("--top", type=int, default=3, help="how many sentences to show")
    parser.add_argument("--tokenizer", help="a tokenizer.json; by default MiniLM's")
    arguments = parser.parse_args()
    if arguments.top < 1:
        parser.error("--top must be at least 1")
    if not (sentences := read_sentences(arguments.file)):
        sys.exit(f"search_sentences: {arguments.file} has no sentences")

    tokenizer = load_tokenizer(arguments.tokenizer)
    # A call for each sentence needs no padding, and the server batches the calls that wait.
    with (
        octavo.Client(arguments.address, timeout=60) as client,
        ThreadPoolExecutor(CALLS_IN_FLIGHT) as pool,
    ):
        texts = [arguments.question, *sentences]
        question, *vectors = pool.map(functools.partial(embed, client, tokenizer), texts)
    cosines = np.stack(vectors) @ question
    for index in np.argsort(-cosines, kind="stable")[: arguments.top]:
        print(f"{cosines[index]:5.2f}  {sentences[index]}")


if __name__ == "__main__":
    try:
        main()
    except (octavo.Error, OSError) as error:
        sys.exit(f"search_sentences: {error}")
