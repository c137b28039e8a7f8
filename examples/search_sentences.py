"""Finds the lines of a file that are nearest in meaning to a question."""

import argparse
import sys
from pathlib import Path

import numpy as np
import octavo

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("question")
parser.add_argument("file", nargs="?", type=Path, default=Path(__file__).with_name("sentences.txt"))
parser.add_argument("--address", default="127.0.0.1:8001", help="the server's gRPC port")
parser.add_argument("--model", default="", help="by default the server's one embedding model")
parser.add_argument("--top", type=int, default=3, help="how many sentences to show")
options = parser.parse_args()

try:
    lines = options.file.read_text(encoding="utf-8-sig").splitlines()
    if not (sentences := [line.strip() for line in lines if line.strip()]):
        sys.exit(f"search_sentences: {options.file} has no sentences")
    with octavo.Client(options.address, timeout=60) as client:
        question = client.embed(options.model, options.question)
        parts = (sentences[start : start + 512] for start in range(0, len(sentences), 512))
        cosines = np.concatenate([client.embed(options.model, part) @ question for part in parts])
except UnicodeDecodeError:
    sys.exit(f"search_sentences: {options.file} is not UTF-8 text")
except (octavo.Error, OSError) as error:
    sys.exit(f"search_sentences: {error}")
for index in np.argsort(-cosines, kind="stable")[: max(options.top, 0)]:
    print(f"{cosines[index]:5.2f}  {sentences[index]}")
