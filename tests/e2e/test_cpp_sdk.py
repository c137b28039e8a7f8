"""Runs the C++ SDK's own tests, then installs it and builds outside projects against it."""

import os
import re
import shutil
import socket
import subprocess

import pytest
import test_security
from harness import BINARY, ROOT
from manual import snippets
from sdk_replay import built

pki = test_security.pki


def run(*command, **variables):
    environment = os.environ | variables
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_its_own_tests_pass(serve, embedded_server, text_server, pki):
    guards = "--tls-client-ca", pki / "ca.crt", "--token-file", pki / "token"
    forgetful = serve(None, "--max-program-bytes", "1500KiB")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        report = run(
            built("cpp_sdk_test"),
            PLAIN_SERVER=embedded_server.grpc,
            TEXT_SERVER=text_server.grpc,
            SECURE_SERVER=serve(None, *test_security.tls_flags(pki), *guards).grpc,
            FORGETFUL_SERVER=forgetful.grpc,
            SILENT_SERVER=f"127.0.0.1:{silent.getsockname()[1]}",
            PKI=str(pki),
        )
    assert re.search(r"PASSED +\] [1-9]", report)
    assert forgetful.metric("octavo_requests_total", code="NOT_FOUND") == 1


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The SDK, installed and then moved."""
    folder = tmp_path_factory.mktemp("sdk")
    run("cmake", "--install", BINARY.parent, "--component", "sdk", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_the_package_names_no_folder_of_this_machine(prefix):
    files = list(prefix.rglob("*.cmake"))
    assert files
    for file in files:
        assert not re.search(r'[";]/\w', file.read_text()), file


def test_the_example_and_the_manuals_program_build_outside(prefix, embedded_server, tmp_path):
    source = shutil.copytree(ROOT / "client/cpp/examples/classify", tmp_path / "source")
    (manual,) = snippets("clients.md", "cpp")
    (source / "manual.cc").write_text(manual.replace("127.0.0.1:8001", embedded_server.grpc))
    with (source / "CMakeLists.txt").open("a") as file:
        file.write("add_executable(manual manual.cc)\n")
        file.write("target_link_libraries(manual PRIVATE Octavo::client)\n")
    # A library built with a sanitizer needs the same compiler and flags in what links it.
    cache = (BINARY.parent / "CMakeCache.txt").read_text()
    cc, cxx, flags = (
        re.findall(rf"^CMAKE_{name}:\w+=(.*)", cache, re.MULTILINE)[0]
        for name in ("C_COMPILER", "CXX_COMPILER", "CXX_FLAGS_RELEASE")
    )
    build = tmp_path / "build"
    options = "-G", "Ninja", f"-DOctavo_ROOT={prefix}"
    run("cmake", "-S", source, "-B", build, *options, CC=cc, CXX=cxx, CXXFLAGS=f"{flags} -O0")
    run("cmake", "--build", build)
    assert run(build / "classify", embedded_server.grpc) == "7\n"
    assert run(build / "manual").splitlines() == re.findall(r"std::cout .*;  // (.*)", manual)
