#!/usr/bin/env python
"""Installs what an example needs, and starts it.

./run exec examples/run.py serve MODEL... [FLAG...]    makes the models, and serves them
./run exec examples/run.py EXAMPLE [ARGUMENT...]       runs an example beside this file
"""

import itertools
import os
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
ROOT = FOLDER.parent
EXAMPLES = ("classify_photo", "search_sentences")

sys.path += [str(ROOT / "bench" / each) for each in ("suite", "real_models")]
import installs  # noqa: E402
import small_embedder  # noqa: E402
from catalog import REPOSITORY  # noqa: E402


def make_repository(models: list[str]) -> Path:
    repository = small_embedder.FOLDER.parent
    repository.mkdir(parents=True, exist_ok=True)
    for name in models:
        if name == small_embedder.FOLDER.name:
            small_embedder.fetch()
            continue
        installs.make_models([name])
        if not (repository / name).is_symlink():
            (repository / name).symlink_to(REPOSITORY / name)
    return repository


def main(name: str = "", *arguments: str) -> None:
    command: list[str | Path]
    models = list(itertools.takewhile(lambda word: not word.startswith("-"), arguments))
    if name == "serve" and models:
        flags = arguments[len(models) :]
        command = [ROOT / "run", "serve", "--model-repository", make_repository(models), *flags]
    elif name in EXAMPLES:
        environment = installs.environment("examples", FOLDER / "requirements.txt")
        command = [environment / "bin/python", FOLDER / f"{name}.py", *arguments]
    else:
        print(f"{__doc__}\nThe examples are {' and '.join(EXAMPLES)}.", file=sys.stderr)
        sys.exit(2)
    os.execv(command[0], tuple(command))


if __name__ == "__main__":
    main(*sys.argv[1:])
