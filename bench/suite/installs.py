"""Installs the server peers and makes the models, unless they are in the cache already."""

import os
import subprocess
import sys
import venv
from collections.abc import Iterable
from pathlib import Path

from catalog import quantized_path
from harness import ROOT

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "octavo"
PEER_FILES = Path(__file__).parent / "peers"


def environment(name: str, requirements: Path) -> Path:
    folder = CACHE / f"{name}-env"
    stamp, wanted = folder / ".applied", requirements.read_text()
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {requirements.relative_to(ROOT)} into {folder}", file=sys.stderr)
        venv.create(folder, symlinks=True, with_pip=True)
        subprocess.run([folder / "bin/pip", "install", "-qr", requirements], check=True)
        stamp.write_text(wanted)
    return folder


def peer_environment(name: str) -> Path:
    return environment(name, PEER_FILES / f"{name}.txt")


def make_models(names: Iterable[str]) -> None:
    """PyTorch is large, so it is installed only if a model is missing."""
    if missing := [name for name in names if not quantized_path(name).exists()]:
        scripts = ROOT / "bench/real_models"
        python = environment("models", scripts / "requirements.txt") / "bin/python"
        subprocess.run([python, scripts / "make_models.py", *missing], check=True)
