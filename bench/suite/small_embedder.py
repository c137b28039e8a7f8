"""Fetches MiniLM as a text model that is served in int8. It needs no PyTorch."""

import subprocess
from pathlib import Path

import installs

FOLDER = installs.CACHE / "example-models" / "minilm"
# This copy has the ONNX file, but none that names its pooling.
HUB_NAME = "Xenova/all-MiniLM-L6-v2"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "onnx/model.onnx")
CONFIG = """\
parameters { key: "pooling" value { string_value: "mean" } }
parameters { key: "quantize" value { string_value: "true" } }
"""


def fetch() -> Path:
    if not (FOLDER / "config.pbtxt").exists():
        requirements = Path(__file__).parents[2] / "examples/requirements.txt"
        hf = installs.environment("examples", requirements) / "bin/hf"
        command = [str(hf), "download", HUB_NAME, *FILES, "--local-dir", str(FOLDER)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        (FOLDER / "config.pbtxt").write_text(CONFIG)
    return FOLDER
