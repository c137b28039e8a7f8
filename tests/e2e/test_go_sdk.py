"""Runs the Go SDK's own tests and its example, and uses it from a module outside the checkout."""

import os
import subprocess

from harness import BINARY, ROOT
from manual import snippets

MODULE = ROOT / "client/go"


def go(*arguments, cwd=MODULE, **variables):
    environment = os.environ | {"OCTAVO": str(BINARY.resolve())} | variables
    result = subprocess.run(
        ["go", *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_its_own_tests_pass(text_server):
    report = go("test", "-count=1", "-timeout=100s", "-v", ".", TEXT_SERVER=text_server.grpc)
    assert "--- PASS: TestModels" in report
    assert "--- PASS: TestText" in report


def test_the_example_reads_a_seven(embedded_server):
    assert go("run", "./examples/classify", "-address", embedded_server.grpc) == "7\n"


def test_the_manuals_program_runs_in_an_outside_module(embedded_server, tmp_path):
    (source,) = snippets("clients.md", "go")
    (tmp_path / "main.go").write_text(source.replace("127.0.0.1:8001", embedded_server.grpc))
    go("mod", "init", "outside", cwd=tmp_path)
    go("mod", "edit", f"-replace=octavo={MODULE}", cwd=tmp_path)
    go("mod", "tidy", cwd=tmp_path)
    assert go("run", ".", cwd=tmp_path) == "[-4 510]\n"
