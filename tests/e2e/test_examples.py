"""The scripts of examples/, with small models in place of those that they fetch."""

import subprocess
import sys

import graphs
import numpy as np
import pytest
from graphs import FLOAT, node, tensor
from harness import ROOT, Server
from onnx import TensorProto
from text_folders import write_files

WORDS = {"unknown": [0, 0, 1], "cat": [4, 0, 0], "kitten": [4, 3, 0], "train": [0, 4, 0]}


def brightest_channel():
    """Has ResNet-50's input and output, and a class for each colour."""
    nodes = [node("ReduceMean", ["input"], ["logits"], axes=[2, 3], keepdims=0)]
    ports = [tensor("input", FLOAT, ["n", 3, 224, 224])], [tensor("logits", FLOAT, ["n", 3])]
    return graphs.model(nodes, *ports)


def word_vectors():
    """Has MiniLM's inputs and output."""
    names = "input_ids", "attention_mask", "token_type_ids"
    inputs = [tensor(name, TensorProto.INT64, ["n", "tokens"]) for name in names]
    outputs = [tensor("last_hidden_state", FLOAT, ["n", "tokens", 3])]
    nodes = [node("Gather", ["table", "input_ids"], ["last_hidden_state"])]
    return graphs.model(nodes, inputs, outputs, table=np.float32(list(WORDS.values())))


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    graphs.publish(folder, "resnet50", brightest_channel())
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    files = {
        "minilm/model.onnx": word_vectors(),
        "minilm/tokenizer.json": {
            "pre_tokenizer": {"type": "Whitespace"},
            "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "unknown"},
        },
        "minilm/tokenizer_config.json": {"model_max_length": 8},
        "classes.json": {"id2label": dict(enumerate(["red", "green", "blue"]))},
    }
    write_files(folder, files)

    def run(name, *arguments, code=0):
        flags = ["--address", server.grpc]
        flags += ["--config", folder / "classes.json"] if name == "classify_photo" else []
        command = sys.executable, ROOT / "examples/run.py", name, *arguments, *flags
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == code, result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr if code else result.stdout

    with Server(folder, "--pooling", "mean") as server:
        yield run


def test_a_photo_is_cropped_normalized_and_ranked(example, tmp_path):
    pixels = np.full((100, 400, 3), (255, 0, 0), np.uint8)
    pixels[:, 140:260] = 0, 128, 255
    photo = tmp_path / "wide.ppm"
    photo.write_bytes(b"P6 400 100 255\n" + pixels.tobytes())
    # The softmax of (0 - .485) / .229, (128 / 255 - .456) / .224 and (1 - .406) / .225.
    lines = example("classify_photo", photo, "--top", "2").splitlines()
    assert lines == [str(photo), "   91.2%  blue", "    8.0%  green"]


def test_sentences_are_ranked_by_cosine(example, tmp_path):
    file = tmp_path / "lines.txt"
    file.write_bytes("\ufeffkitten\r\n\r\ntrain\r\n cat train \r\ncat cat".encode())
    lines = example("search_sentences", "cat", file).splitlines()
    assert lines == [" 1.00  cat cat", " 0.80  kitten", " 0.71  cat train"]


def test_a_file_that_cannot_be_used_is_named(example, tmp_path):
    file = tmp_path / "file"
    file.write_text("cat", "utf-16")
    assert f"{file} is not UTF-8" in example("search_sentences", "cat", file, code=1)
    assert str(file) in example("classify_photo", file, code=1)
    file.write_text("\n")
    assert f"{file} has no sentences" in example("search_sentences", "cat", file, code=1)
