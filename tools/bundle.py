#!/usr/bin/env python3
"""Copies the server and the libraries that it needs into a folder that runs wherever it is moved.

Usage, with the Python of the environment that built the server: bundle.py BINARY NEW_FOLDER
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PREFIX = Path(sys.prefix).resolve()
# Libraries whose code may be inside the binary, where the loader does not list it.
COMPILED_IN = ("cli11", "libboost-headers", "libhwy", "libonnx", "nlohmann_json", "rust")
GLIBC = re.compile(r"(ld-linux-x86-64|lib(c|dl|m|mvec|pthread|resolv|rt|util))\.so\.\d+")
# OpenSSL reads settings and loads modules from the prefix in which it was installed. On another
# machine anyone might own that path, so the copies name one that belongs to root.
NEUTRAL_PREFIX = b"/opt/octavo"

Package = dict[str, Any]


def needed_libraries(binary: Path) -> dict[str, Path]:
    """All but glibc, by the name that the loader asks for."""
    listing = subprocess.check_output(["ldd", binary], env={"PATH": os.defpath}, text=True)
    libraries = {}
    for name, path in re.findall(r"^\t(\S+) => (.*?)(?: \(0x\w+\))?$", listing, re.MULTILINE):
        if GLIBC.fullmatch(Path(name).name):
            continue
        libraries[name] = Path(path).resolve()
        if not libraries[name].is_relative_to(PREFIX):
            sys.exit(f"{binary} needs {name} ({path}), which is not in {PREFIX}")
    return libraries


def copy_code(source: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    subprocess.run(["x86_64-conda-linux-gnu-strip", "-o", target, source], check=True)
    # Slashes keep the length, and so every offset in the file.
    prefix = os.fsencode(PREFIX)
    target.write_bytes(target.read_bytes().replace(prefix, NEUTRAL_PREFIX.ljust(len(prefix), b"/")))
    target.chmod(0o755)


def set_library_path(binary: Path, path: str) -> None:
    # Unlike a RUNPATH, an RPATH also serves the libraries, and comes before LD_LIBRARY_PATH.
    subprocess.run(["patchelf", "--force-rpath", "--set-rpath", path, binary], check=True)


def cached_licenses(package: Package) -> Path:
    return Path(package["extracted_package_dir"], "info/licenses")


def license_files(package: Package, installed: dict[str, Package]) -> list[Path]:
    if "GCC-exception" not in package["license"]:
        return [cached_licenses(package)]
    # GCC's runtime libraries come with the exception, but without the GPL that it amends.
    gpl = cached_licenses(installed["binutils_impl_linux-64"]) / "COPYING3"
    return [gpl, *(PREFIX / f for f in package["files"] if f.startswith("share/licenses/"))]


def copy_licenses(libraries: list[Path], folder: Path) -> None:
    records = (json.loads(path.read_bytes()) for path in PREFIX.glob("conda-meta/*.json"))
    installed = {package["name"]: package for package in records}
    owners = {file: name for name, package in installed.items() for file in package["files"]}
    names = {owners[str(path.relative_to(PREFIX))] for path in libraries}.union(COMPILED_IN)
    index = ""
    for name in sorted(names):
        package = installed[name]
        index += f"{name} {package['version']}: {package['license']}\n"
        (folder / name).mkdir(parents=True)
        for source in license_files(package, installed):
            if source.is_dir():
                shutil.copytree(source, folder / name, dirs_exist_ok=True)
            elif source.is_file():
                shutil.copy(source, folder / name)
            else:
                sys.exit(f"{name}'s licence is not at {source}. Delete {PREFIX} to reinstall it.")
    (folder / "INDEX").write_text(index)


def copy_crate_licenses(folder: Path) -> None:
    """Of the tokenizer's crates, with those that only its build uses."""
    command = ["cargo", "metadata", "--locked", "--format-version=1"]
    command += ["--filter-platform=x86_64-unknown-linux-gnu"]
    metadata = json.loads(subprocess.check_output(command, cwd=ROOT / "server/text/tokenizer_ffi"))
    with (folder / "INDEX").open("a") as index:
        for crate in (each for each in metadata["packages"] if each["source"]):
            index.write(f"crates/{crate['name']} {crate['version']}: {crate['license']}\n")
            target = folder / "crates" / f"{crate['name']}-{crate['version']}"
            target.mkdir(parents=True)
            for file in Path(crate["manifest_path"]).parent.iterdir():
                if file.is_file() and re.match("LICEN[CS]E|COPYING|NOTICE", file.name, re.I):
                    shutil.copy(file, target)


def bundle(binary: Path, folder: Path) -> None:
    libraries = needed_libraries(binary)
    folder.mkdir(parents=True)
    for name, path in libraries.items():
        copy_code(path, folder / "lib" / name)
    server = folder / "bin/octavo"
    copy_code(binary, server)
    set_library_path(server, "$ORIGIN/../lib")
    copy_licenses(list(libraries.values()), folder / "share/octavo/licenses")
    copy_crate_licenses(folder / "share/octavo/licenses")
    shutil.copy(ROOT / "server/embedded/request.json", folder / "share/octavo")
    # Whatever the builder's umask, any user may run it and only its owner may change it.
    subprocess.run(["chmod", "-R", "u=rwX,go=rX", folder], check=True)


if __name__ == "__main__":
    binary_path, new_folder = map(Path, sys.argv[1:])
    bundle(binary_path, new_folder)
