"""The Python SDK against the real server: models, connections, asyncio, and installing it."""

import asyncio
import inspect
import os
import re
import shutil
import subprocess
import sys

import graphs
import ml_dtypes
import numpy as np
import octavo
import pytest
import test_security
from calls import ROW
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc import StatusCode
from harness import ROOT
from manual import snippets
from numpy.testing import assert_array_equal
from test_programs import ROW as INT8_ROW
from test_programs import dot_program, misses

pki = test_security.pki
IMAGE = {"image": np.zeros((2, 1, 8, 8), np.float32)}
DTYPES = ["bool", "uint8", "int16", "uint32", "int64", "float16", "float32", "float64"]


def code_of(call, *arguments, **options):
    with pytest.raises(octavo.Error) as failure:
        call(*arguments, **options)
    return failure.value.code


def python(*arguments, path="", **options):
    environment = os.environ | {"PYTHONPATH": str(path)}
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_bfloat16_comes_back_unchanged(serve, tmp_path):
    graphs.publish(tmp_path, "echo", graphs.echo(ml_dtypes.bfloat16))
    x = np.array([[1.5, -3e30]], ml_dtypes.bfloat16)
    with octavo.Client(serve(tmp_path).grpc) as client:
        y = client.infer("echo", {"x": x})["y"]
        assert client.model_metadata("echo").inputs[0].dtype == y.dtype == x.dtype
    assert y.tolist() == x.tolist()


def test_arrays_of_any_type_layout_and_size_come_back_unchanged(serve, tmp_path):
    for dtype in DTYPES:
        graphs.publish(tmp_path, dtype, graphs.echo(dtype))
    with octavo.Client(serve(tmp_path).grpc) as client:
        for dtype in DTYPES:
            x = np.arange(24).reshape(2, 3, 4).astype(dtype)
            swapped = x.astype(x.dtype.newbyteorder(">"))
            for value in (x, x.T, x[:, ::2], x[:0], x[1, 1, 1], swapped):
                y = client.infer(dtype, {"x": value})["y"]
                assert_array_equal(y, np.asarray(value, dtype), strict=True)
                assert y.flags.writeable
        large = np.arange(2_000_000)
        assert_array_equal(client.infer("int64", {"x": large})["y"], large)
        assert code_of(client.infer, "int64", {"x": ["text"]}) == StatusCode.INVALID_ARGUMENT


def test_versions_metadata_and_readiness(serve, tmp_path):
    for version in (1, 2):
        graphs.publish(tmp_path, "add", graphs.adder(version), version)
    with octavo.Client(serve(tmp_path).grpc) as client:
        assert_array_equal(client.infer("add", {"x": ROW}, version=2, outputs=["y"])["y"], ROW + 2)
        assert code_of(client.infer, "add", {"x": ROW}, version=3) == StatusCode.NOT_FOUND
        assert (
            code_of(client.infer, "add", {"x": ROW}, outputs=["z"]) == StatusCode.INVALID_ARGUMENT
        )
        metadata = client.model_metadata("add")
        assert "2" in metadata.versions
        assert metadata.inputs == (octavo.TensorMetadata("x", np.dtype("float32"), (-1, 4)),)
        assert client.server_metadata().name == "octavo"
        assert (client.is_ready(), client.is_ready("add"), client.is_ready("absent")) == (
            True,
            True,
            False,
        )
    assert code_of(client.is_ready) == StatusCode.CANCELLED


def test_a_calls_timeout_overrides_the_clients(embedded_server):
    with octavo.Client(embedded_server.grpc, timeout=0) as client:
        operator = client.raw_ops.DynamicQuantizeLinear
        assert code_of(client.infer, "digits", IMAGE) == StatusCode.DEADLINE_EXCEEDED
        assert code_of(operator, x=[1]) == StatusCode.DEADLINE_EXCEEDED
        assert client.infer("digits", IMAGE, timeout=60)["logits"].shape == (2, 10)
        assert operator(x=[1], timeout=60)[0] == 255


def test_mutual_tls_and_a_token(serve, pki):
    flags = "--tls-client-ca", pki / "ca.crt", "--token-file", pki / "token"
    address = serve(pki / "models", *test_security.tls_flags(pki), *flags).grpc
    files = {"ca": "ca.crt", "certificate": "client.crt", "key": "client.key"}
    pem = {name: (pki / file).read_bytes() for name, file in files.items()}
    token = (pki / "token").read_text("utf-8")

    def call(address=address, **options):
        with octavo.Client(address, **options) as client:
            return client.infer("add", {"x": ROW})["y"]

    assert_array_equal(call(tls=octavo.Tls(**pem), token=token), ROW + 1)
    named = octavo.Tls(**pem, server_name="127.0.0.1")
    assert_array_equal(call(f"ipv4:{address},{address}", tls=named, token=token), ROW + 1)
    assert code_of(call, tls=octavo.Tls(**pem)) == StatusCode.UNAUTHENTICATED
    assert code_of(call, tls=octavo.Tls(ca=pem["ca"]), token=token) == StatusCode.UNAVAILABLE
    assert code_of(call, token="two\nlines") == StatusCode.INVALID_ARGUMENT


def test_calls_outlive_a_replica_and_a_restart(serve):
    first, second = serve(), serve()
    with octavo.Client(f"ipv4:{first.grpc},{second.grpc}") as client:
        prepared = client.prepare(dot_program())
        expected = prepared.run({"x": INT8_ROW})["y"]
        first.process.terminate()
        while first.process.poll() is None:
            assert_array_equal(prepared.run({"x": INT8_ROW})["y"], expected)
        second.process.terminate()
        second.process.wait()
        assert not client.is_ready()

        restarted = serve(None, "--grpc-port", second.grpc.rpartition(":")[2])
        for _ in range(5):
            assert_array_equal(prepared.run({"x": INT8_ROW})["y"], expected)
        assert misses(restarted) <= 1


def test_asyncio_gives_the_same_answers(sdk, serve):
    server = serve(None, "--max-program-bytes", "1500KiB")  # Room for one program.
    inputs = {"x": INT8_ROW}

    async def run():
        async with octavo.aio.Client(server.grpc) as client:
            assert await client.is_ready("digits")
            assert await client.model_metadata("digits") == sdk.model_metadata("digits")
            assert await client.server_metadata() == sdk.server_metadata()
            with pytest.raises(octavo.Error, match="absent"):
                await client.infer("absent", IMAGE)
            prepared = await client.prepare(dot_program())
            await client.run(dot_program(rows=1), inputs)
            return await asyncio.gather(
                client.infer("digits", IMAGE),
                prepared.run(inputs),
                client.raw_ops.MatMulInteger(a=np.uint8([3, 4]), b=np.int8([5, -6])),
            )

    logits, dot, product = asyncio.run(run())
    assert_array_equal(logits["logits"], sdk.infer("digits", IMAGE)["logits"])
    assert_array_equal(dot["y"], sdk.run(dot_program(), inputs)["y"])
    assert product == -9
    assert misses(server) == 2  # The absent model, and the dropped program.


def test_the_example_reads_a_seven(embedded_server):
    folder = ROOT / "client/python"
    assert python(folder / "examples/classify.py", embedded_server.grpc, path=folder) == "7\n"


def test_both_clients_have_the_same_methods():
    def methods(kind):
        functions = inspect.getmembers(kind, inspect.isfunction)
        return {name: inspect.signature(f).parameters for name, f in functions if name[0] != "_"}

    assert methods(octavo.aio.Client) == methods(octavo.Client)
    assert methods(octavo.aio.PreparedProgram) == methods(octavo.PreparedProgram)


def test_an_operator_describes_itself(sdk):
    assert (
        str(inspect.signature(sdk.raw_ops.MatMulInteger))
        == "(*, a, b, a_zero_point=None, b_zero_point=None)"
    )


@pytest.mark.parametrize("modules", ["octavo, tritonclient.grpc", "tritonclient.grpc, octavo"])
def test_it_imports_beside_tritonclient(modules):
    python("-c", f"import {modules}", path=ROOT / "client/python")


def test_its_descriptors_match_the_protos(tmp_path):
    command = [
        "protoc",
        "--include_imports",
        "-o",
        tmp_path / "set",
        "octavo/v1/operator_service.proto",
    ]
    subprocess.run(command, cwd=ROOT / "protos", check=True)
    shipped = FileDescriptorSet.FromString(
        (ROOT / "client/python/octavo/descriptors.binpb").read_bytes()
    )
    for file in FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file:
        assert file in shipped.file, "run client/generate.sh"


def test_it_installs_from_a_git_url(embedded_server, tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    shutil.copytree(ROOT / "client/python", source / "client/python")
    shutil.copy(ROOT / ".gitignore", source)
    for command in ("init", "add .", "-c user.name=test -c user.email= commit -m SDK"):
        subprocess.run(["git", *command.split()], cwd=source, check=True, capture_output=True)
    url = f"git+{source.as_uri()}#subdirectory=client/python"
    python("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", target, url)
    script = (
        f"import octavo; print(octavo.__file__, octavo.Client('{embedded_server.grpc}').is_ready())"
    )
    assert python("-c", script, path=target, cwd=tmp_path) == f"{target}/octavo/__init__.py True\n"


@pytest.mark.parametrize("page", ["operators.md", "clients.md"])
def test_the_manuals_examples_print_what_they_say(embedded_server, page):
    examples = snippets(page, "python")
    assert examples
    for example in examples:
        script = example.replace("127.0.0.1:8001", embedded_server.grpc)
        printed = python("-c", script, path=ROOT / "client/python").splitlines()
        assert printed == re.findall(r"print\(.*\)  # (.*)", example)
