"""What ./run package and cmake --install make works outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import octavo
import pytest
import text_folders
from harness import FREE_PORTS, ROOT, Server
from sample_request import SEVEN
from scratch_git import commit_all

pytestmark = pytest.mark.release_build

TOOLCHAIN = Path(sys.prefix).resolve()
GLIBC = r"ld-linux-x86-64\.so\.2|lib(c|dl|m|pthread|resolv|rt|nss_\w+)\.so\.\d"


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def serve_alone(binary, *flags):
    """With no variables but those for free ports, and far from the checkout."""
    empty = ["env", "--ignore-environment", "--chdir=/", *map("=".join, FREE_PORTS.items())]
    return Server(None, *flags, wrapper=empty, binary=binary)


def check_it_embeds(binary, folder):
    with serve_alone(binary, text_folders.embedder(folder / "m")) as server:
        vectors = octavo.Client(server.grpc).embed("m", text_folders.TEXTS)
    text_folders.assert_close(vectors, text_folders.embeddings(text_folders.TEXTS))


def loaded_libraries(server):
    maps = Path(f"/proc/{server.process.pid}/maps").read_text()
    return set(map(Path, re.findall(r" (/.*\.so[.\d]*)$", maps, re.MULTILINE)))


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(ROOT / "run", "package", folder)
    return folder


@pytest.fixture(scope="module")
def unpacked(dist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder with spaces")
    (tarball,) = dist.glob("octavo-*-linux-x86_64.tar.gz")
    with tarfile.open(tarball) as archive:
        archive.extractall(folder, filter="data")
    return (folder / tarball.name.removesuffix(".tar.gz")).rename(folder / "moved")


@pytest.fixture(scope="module")
def server(unpacked, tmp_path_factory):
    link = tmp_path_factory.mktemp("bin") / "octavo"
    link.symlink_to(unpacked / "bin/octavo")
    with serve_alone(link) as server:
        yield server


def test_the_tarball_gives_the_bytes_that_the_build_does(server, embedded_server):
    images = {"image": np.random.default_rng(0).uniform(0, 16, (32, 1, 8, 8)).astype("f4")}
    logits, expected = (s.infer("digits", images)["logits"] for s in (server, embedded_server))
    assert logits.tobytes() == expected.tobytes()
    assert server.infer("digits", SEVEN)["logits"].argmax() == 7


def test_the_tarball_serves_a_text_model(unpacked, tmp_path):
    check_it_embeds(unpacked / "bin/octavo", tmp_path)
    (licence,) = unpacked.glob("share/octavo/licenses/crates/tokenizers-*/LICENSE")
    assert "Apache License" in licence.read_text()


def test_it_loads_only_its_own_libraries_and_glibc(server, unpacked):
    server.infer("digits", SEVEN)
    loaded, shipped = loaded_libraries(server), set((unpacked / "lib").iterdir())
    assert loaded >= shipped
    for library in loaded - shipped:
        assert re.fullmatch(GLIBC, library.name)
        assert not library.is_relative_to(TOOLCHAIN)


def test_the_library_path_does_not_displace_its_libraries(unpacked):
    misleading = os.environ | {"LD_LIBRARY_PATH": str(TOOLCHAIN / "lib")}
    listing = run("ldd", unpacked / "bin/octavo", env=misleading)
    assert f"libdnnl.so.3 => {unpacked}" in listing
    assert str(TOOLCHAIN) not in listing


def test_its_code_is_stripped_and_asks_little_of_the_host(unpacked):
    code = [unpacked / "bin/octavo", *(unpacked / "lib").iterdir()]
    assert [file for file in code if os.fsencode(TOOLCHAIN) in file.read_bytes()] == []
    listing = run("x86_64-conda-linux-gnu-readelf", "--sections", "--version-info", *code)
    assert ".symtab" not in listing
    assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", listing))) <= 34


def test_it_has_the_sample_request_and_each_librarys_licence(unpacked):
    share = unpacked / "share/octavo"
    assert (share / "request.json").read_text() == (
        ROOT / "server/embedded/request.json"
    ).read_text()
    section = (ROOT / "environment.yml").read_text().split("# Libraries")[1].split("# Tests")[0]
    for name in [*re.findall(r"- ([\w-]+)", section), "libgcc", "libgomp", "libstdcxx", "c-ares"]:
        (folder,) = share.glob(f"licenses/*{name}")
        texts = (file.read_text(errors="replace") for file in folder.iterdir() if file.is_file())
        assert any("copyright" in text.lower() for text in texts), name


def test_cmake_installs_a_working_server(dist, tmp_path):
    run("cmake", "--install", ROOT / "build", "--prefix", tmp_path)
    with serve_alone(tmp_path / "bin/octavo") as server:
        assert server.infer("digits", SEVEN)["logits"].argmax() == 7
        # The control for the tarball: this one does use the toolchain's libraries.
        assert any(library.is_relative_to(TOOLCHAIN) for library in loaded_libraries(server))


@pytest.fixture
def wheel(dist):
    (path,) = dist.glob("octavo-*-py3-none-any.whl")
    return path


@pytest.fixture
def git_url(tmp_path):
    shutil.copytree(ROOT / "client/python", tmp_path / "repository/client/python")
    shutil.copy(ROOT / ".gitignore", tmp_path / "repository")
    commit_all(tmp_path / "repository")
    return f"git+{tmp_path.as_uri()}/repository#subdirectory=client/python"


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_the_python_sdk_installs_from(source, request, server, text_server, tmp_path):
    # Its dependencies come from the toolchain, so that no index is needed.
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", tmp_path / "venv")
    python = [tmp_path / "venv/bin/python", "-I"]
    install = ["-m", "pip", "install", "--no-index", "--no-build-isolation"]
    run(*python, *install, request.getfixturevalue(source))
    script = f"""
import numpy, octavo, octavo.aio
image = numpy.array({SEVEN["image"].tolist()}, "f4")
print(octavo.Client("{server.grpc}").infer("digits", {{"image": image}})["logits"].argmax())
print(octavo.Client("{text_server.grpc}").embed("embedder", "a cat").size)
print(octavo.__path__[0])"""
    digit, width, folder = run(*python, "-c", script, cwd=tmp_path, env={}).splitlines()
    assert (digit, int(width)) == ("7", text_folders.WIDTH)
    assert Path(folder).is_relative_to(tmp_path / "venv")
    assert Path(folder, "py.typed").exists()


def test_the_platform_wheel_serves_from_a_fresh_environment(dist, embedded_server, tmp_path):
    venv = tmp_path / "a venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    # Of the two wheels, pip prefers this one. The server needs none of the SDK's dependencies.
    run(*pip, "install", "--no-index", "--no-deps", "--find-links", dist, "octavo")
    with serve_alone(venv / "bin/octavo") as server:
        logits, expected = (s.infer("digits", SEVEN)["logits"] for s in (server, embedded_server))
        assert logits.tobytes() == expected.tobytes()
        for library in loaded_libraries(server) - set((venv / "lib/octavo").iterdir()):
            assert re.fullmatch(GLIBC, library.name)
            assert not library.is_relative_to(TOOLCHAIN)
    check_it_embeds(venv / "bin/octavo", tmp_path)
    assert (venv / "share/octavo/licenses/INDEX").exists()
    assert list(venv.glob("lib/python*/site-packages/octavo/descriptors.binpb"))

    run(*pip, "uninstall", "--yes", "octavo")
    assert [path for path in venv.glob("**/octavo/**/*") if path.is_file()] == []
    assert not (venv / "bin/octavo").exists()


def test_the_wheel_has_the_servers_version(wheel, unpacked):
    assert run(unpacked / "bin/octavo", "--version").split() == wheel.name.split("-")[:2]


def test_an_outside_go_module_reads_the_seven(server, tmp_path):
    shutil.copy(ROOT / "client/go/examples/classify/main.go", tmp_path)
    (tmp_path / "go.mod").write_text(f'module outside\nreplace octavo => "{ROOT}/client/go"\n')
    run("go", "mod", "tidy", cwd=tmp_path)
    run("go", "build", cwd=tmp_path)
    assert run(tmp_path / "outside", "-address", server.grpc, env={}) == "7\n"
