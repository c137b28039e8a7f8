"""Runs the code blocks of the README and the docs, with the test's server in place of port 8001."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import graphs
import numpy as np
import onnx
import pytest
import text_folders
from harness import BINARY, FREE_PORTS, PATIENCE_S, ROOT, Server
from manual import PAGES, blocks

DIGITS = ROOT / "server/embedded/digits.onnx"
# Commands that are not run here, each with what does run it.
ELSEWHERE = {
    r"\./run test|pytest ": "CI",
    r"\./run package|tar -xf|/opt/octavo|pip install (dist|\./client|'git)": "test_package.py",
    r"go mod edit": "test_go_sdk.py",
    r"\./run (build|exec cmake)": "test_cpp_sdk.py",
    r"\./run load|.*sdk_replay\.py": "tests/deploy",
    r"\./run bench|.*bench/|python3 -m venv": "by hand: they download or time",
    r"python -m tf2onnx|.*/tensorflow-env/": "bench/real_files/make_tensorflow_files.py",
    r".*examples/": "by hand: they download models",
    r"deploy/check-image\.sh": "by hand: it needs root",
    r"docker ": "nothing: see docs/deployment.md",
}
SERVE = r"(?:\./run|(?:build/)?octavo) serve\b"


def pages_with(*languages):
    pages = [page for page in PAGES if blocks(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def readdress(text, server):
    ports = {"8000": server.http, "8001": server.grpc, "8002": server.metrics}
    return re.sub(r"(?:127\.0\.0\.1|localhost):(800[012])\b", lambda match: ports[match[1]], text)


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def page_server(page, request):
    return request.getfixturevalue("text_server" if page.name == "text.md" else "embedded_server")


@pytest.fixture
def checkout(tmp_path, embedded_server):
    """A folder like the checkout, with the files that the manual takes the reader to have."""
    (tmp_path / "server").symlink_to(ROOT / "server")
    script(tmp_path / "run", '[ "$1" = exec ] && shift && exec "$@"')
    script(
        tmp_path / "build/octavo",
        f"""case $1 in health | models | infer | request)
          case $* in *--address*) ;; *) set -- "$@" --address {embedded_server.grpc} ;; esac
        esac
        exec {shlex.quote(str(BINARY))} "$@" """,
    )
    text_folders.embedder(tmp_path / "downloaded")
    shutil.copy(DIGITS, tmp_path / "resnet-int8.onnx")
    graphs.publish(tmp_path / "models", "classifier", DIGITS.read_bytes())

    rows = [graphs.tensor(name, graphs.FLOAT, ["rows", 128]) for name in ("input", "logits")]
    weights = np.random.default_rng(0).normal(size=(128, 128)).astype("f4")
    product = graphs.node("MatMul", ["input", "weights"], ["logits"])
    for name in ("model.onnx", "float.onnx"):
        onnx.save(graphs.model([product], rows[:1], rows[1:], weights=weights), tmp_path / name)
    np.save(tmp_path / "image.npy", np.eye(1, 128, dtype="f4"))
    np.save(tmp_path / "right.npy", weights[:1])
    return tmp_path


def run(command, folder):
    # The manual shows the kernels of a CPU with AVX2.
    variables = os.environ | FREE_PORTS | {"ONEDNN_MAX_CPU_ISA": "AVX2", "no_proxy": "*"}
    done = subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}{done.stderr}"
    return done.stdout


def start_and_stop(command, folder):
    command = re.sub(r"\$\(hf download \S+\)", "downloaded", command)
    flags = shlex.split(re.sub(SERVE, "", command), comments=True)
    with Server(None, *flags, wrapper=["env", f"--chdir={folder}"]) as server:
        index = server.client.get_model_repository_index().models
        assert {model.state for model in index} == {"READY"}, command


@pages_with("sh", "console")
def test_the_commands_succeed_and_print_what_is_shown(page, checkout, page_server):
    ran = 0
    for block in blocks(page, "sh", "console"):
        for command, shown in block.commands():
            if any(re.match(pattern, command) for pattern in ELSEWHERE):
                continue
            ran += 1
            if re.match(SERVE, command):
                start_and_stop(command, checkout)
                continue
            command = readdress(command, page_server)
            # A benchmark's figures are not checked, so it can be short.
            command = command.replace("octavo bench ", "octavo bench --seconds 0.05 ")
            output = run(["bash", "-o", "pipefail", "-ec", command], checkout)
            if command.startswith(("curl", "./run exec curl")) and output.startswith("{"):
                assert "error" not in json.loads(output), command
            for line in shown:
                for part in line.split("..."):
                    assert " ".join(part.split()) in " ".join(output.split()), command
    if not ran:
        pytest.skip("all of its commands are run elsewhere")


@pages_with("python")
def test_the_python_blocks_print_what_their_comments_say(page, checkout, page_server):
    """A page's blocks run in order, as one program."""
    # bench/real_files runs those of PyTorch and Keras, and pytest the one that is a test.
    elsewhere = ("torch.", "signature = [tf.", "def test_")
    found = [b for b in blocks(page, "python") if not b.text.startswith(elsewhere)]
    if not found:
        pytest.skip("none of its blocks is a program")
    source = "import numpy\nsamples = numpy.eye(128, dtype='f4')\n"
    source += readdress("\n".join(block.text for block in found), page_server)
    printed = iter(run([sys.executable, "-c", source], checkout).splitlines())
    for promised in (line for block in found for line in block.promised_output()):
        assert promised in printed


def test_the_models_that_the_manual_quantizes_give_nearly_the_float_answer(checkout, serve):
    source = "".join(block.text for block in blocks(ROOT / "docs/models.md", "python")[1:3])
    run(
        [sys.executable, "-c", f"import numpy\nsamples = numpy.eye(128, dtype='f4')\n{source}"],
        checkout,
    )
    server, right = serve(checkout / "models"), np.load(checkout / "right.npy")
    for name in ("classifier", "encoder"):
        logits = server.infer(name, {"input": np.load(checkout / "image.npy")})["logits"]
        # Half a step for the weight and half for the output, each about 4 / 127.
        np.testing.assert_allclose(logits, right, atol=0.04)
        assert not np.array_equal(logits, right)


def test_the_sample_test_passes(serve, tmp_path):
    (block,) = blocks(ROOT / "docs/development.md", "python")
    names = {"graphs": graphs, "np": np}
    exec(block.text, names)
    names["test_adds_one"](serve, tmp_path)


def test_every_block_is_of_a_kind_that_some_test_runs_or_is_not_code():
    tested_in = {
        "go": "clients.md",
        "cpp": "clients.md",
        "cmake": "clients.md",
        "yaml": "kubernetes.md",
    }
    for block in (block for page in PAGES for block in blocks(page)):
        if block.language not in ("sh", "console", "python", "text", "json", ""):
            assert tested_in.get(block.language) == block.page.name, block
