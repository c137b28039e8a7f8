"""Where the real files are kept: a model repository, with a request beside each model."""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "bench"), str(ROOT / "bench/real_models")]

from catalog import CACHE  # noqa: E402

SHELF = CACHE / "real-files"
# What a recipe writes, in a current folder that is its own.
MODEL = Path("made/model.onnx")


@dataclass
class Made:
    request: Mapping[str, Any]
    # Names a rule of verdicts.py.
    rule: str = "float32"
    # The float model, for a rule that needs it.
    twin: Path | None = None


def model_path(name: str) -> Path:
    return SHELF / name / "1/model.onnx"


def read(name: str) -> Made:
    about = json.loads((SHELF / name / "about.json").read_text())
    request = dict(np.load(SHELF / name / "request.npz"))
    return Made(request, about["rule"], about["twin"] and Path(about["twin"]))


def make(name: str, recipe: Callable[[], Made]) -> None:
    """Does nothing if the file is there. A recipe that fails leaves nothing behind."""
    if not model_path(name).exists():
        print(f"making {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            MODEL.parent.mkdir()
            made = recipe()
            (SHELF / name).mkdir(parents=True, exist_ok=True)
            np.savez(SHELF / name / "request.npz", **made.request)
            about = {"rule": made.rule, "twin": made.twin and str(made.twin)}
            (SHELF / name / "about.json").write_text(json.dumps(about))
            shutil.move(MODEL.parent, model_path(name).parent)


def manual_block(marker: str) -> str:
    """The one code block of docs/models.md that holds `marker`, so that the manual is what runs."""
    page = (ROOT / "docs/models.md").read_text()
    [block] = [text for text in re.findall(r"```\w+\n(.*?)```", page, re.DOTALL) if marker in text]
    return block
