#!/usr/bin/env python3
"""Runs clang-tidy on every source file of a finished build, and remembers which ones passed.

It takes the files in the groups that the build compiles, since most of the cost is their headers.
Usage, from the project's root: tidy.py BUILD_FOLDER CACHE_FOLDER [ONLY_THIS_FOLDER...]
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT

ROOT = Path.cwd()
TIDY_VERSION = subprocess.check_output(["clang-tidy", "--version"])
# Clang has no omp.h of its own here.
GCC_HEADERS = subprocess.check_output([os.environ["CXX"], "-print-file-name=include"], text=True)
# Without GCC's precompiled header, a missing include is an error here.
GCC_ONLY = re.compile(
    r" (-Winvalid-pch|-include (\"[^\"]*\"|\S+)|--param=\S+|-munroll-\S+|-Wno-subobject-linkage)"
)


@dataclass
class Unit:
    file: Path
    output: str
    # The compiler and its flags.
    command: list[str]
    # The project's files that it compiles: itself, or a group's members.
    sources: list[Path]


def read_unit(build: Path, entry: dict[str, str]) -> Unit:
    file = Path(entry["file"])
    command = shlex.split(GCC_ONLY.sub("", entry["command"]))
    sources = [file]
    if file.is_relative_to(build):
        members = re.findall(r'^#include "(.*\.cc)"', file.read_text(), re.MULTILINE)
        sources = [ROOT / member for member in members]
    output = os.path.relpath(build / entry["output"], build)
    return Unit(file, output, command[: command.index("-o")], sources)


def fingerprint(build: Path, unit: Unit) -> str:
    """Covers the command, the settings and every file of the project that the unit includes."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps", unit.output], text=True)
    included = [Path(os.path.normpath(build / line.strip())) for line in listing.splitlines()[1:]]
    digest = hashlib.sha256(TIDY_VERSION + " ".join(unit.command).replace(str(ROOT), "").encode())
    for path in [Path(__file__).absolute(), ROOT / ".clang-tidy", *unit.sources, *included]:
        if path.is_relative_to(ROOT) and path.is_file():
            digest.update(path.read_bytes())
    return digest.hexdigest()


def check(build: Path, cache: Path, unit: Unit) -> bool:
    passed = cache / fingerprint(build, unit)
    if passed.exists():
        return True
    arguments = [*unit.command, f"-idirafter{GCC_HEADERS.strip()}", str(unit.file)]
    entry = {"directory": str(build), "file": str(unit.file), "arguments": arguments}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps([entry]))
        command = ["clang-tidy", "-p", folder, "--quiet", str(unit.file)]
        result = subprocess.run(command, stdout=PIPE, stderr=STDOUT, text=True)
    names = "\n".join(os.path.relpath(source) for source in unit.sources)
    print(result.stdout if result.returncode else names, flush=True)
    if result.returncode == 0:
        passed.touch()
    return result.returncode == 0


def main(build: Path, cache: Path, folders: list[Path]) -> int:
    cache.mkdir(parents=True, exist_ok=True)
    wanted = tuple(f"{ROOT / folder}/" for folder in folders or [ROOT])
    entries = json.loads((build / "compile_commands.json").read_text())
    units = [
        unit
        for unit in (read_unit(build, entry) for entry in entries)
        if any(str(source).startswith(wanted) for source in unit.sources)
    ]
    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(lambda unit: check(build, cache, unit), units))
    files = sum(len(unit.sources) for unit in units)
    print(f"clang-tidy: {sum(results)} of {len(results)} groups pass, which hold {files} files")
    return int(not all(results) or not results)


if __name__ == "__main__":
    build_folder, cache_folder, *only = map(Path, sys.argv[1:])
    sys.exit(main(build_folder.absolute(), cache_folder, only))
