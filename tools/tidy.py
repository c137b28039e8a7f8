#!/usr/bin/env python3
"""Runs clang-tidy on every source file of a finished build, and remembers which ones passed.

Usage, from the project's root: tidy.py BUILD_FOLDER CACHE_FOLDER [ONLY_THIS_FOLDER...]
"""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path.cwd()
TIDY_VERSION = subprocess.check_output(["clang-tidy", "--version"])
# Clang has no omp.h of its own here.
GCC_HEADERS = subprocess.check_output([os.environ["CXX"], "-print-file-name=include"], text=True)


def fingerprint(build: Path, unit: dict[str, str]) -> str:
    """Covers the command, the settings and every file of the project that the unit includes."""
    target = os.path.relpath(build / unit["output"], build)
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps", target], text=True)
    included = [Path(os.path.normpath(build / line.strip())) for line in listing.splitlines()[1:]]
    digest = hashlib.sha256(TIDY_VERSION + unit["command"].replace(str(ROOT), "").encode())
    for path in [ROOT / ".clang-tidy", Path(unit["file"]), *included]:
        if path.is_relative_to(ROOT) and path.is_file():
            digest.update(path.read_bytes())
    return digest.hexdigest()


def check(build: Path, cache: Path, unit: dict[str, str]) -> bool:
    passed = cache / fingerprint(build, unit)
    if passed.exists():
        return True
    command = ["clang-tidy", "-p", str(build), "--quiet", unit["file"]]
    command.append(f"--extra-arg=-idirafter{GCC_HEADERS.strip()}")
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(result.stdout if result.returncode else os.path.relpath(unit["file"]), flush=True)
    if result.returncode == 0:
        passed.touch()
    return result.returncode == 0


def main(build: Path, cache: Path, folders: list[Path]) -> int:
    cache.mkdir(parents=True, exist_ok=True)
    commands = json.loads((build / "compile_commands.json").read_text())
    wanted = tuple(f"{ROOT / folder}/" for folder in folders or [ROOT])
    units = {
        unit["file"]: unit
        for unit in commands
        if unit["file"].startswith(wanted) and not unit["file"].startswith(f"{build}/")
    }
    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(lambda unit: check(build, cache, unit), units.values()))
    print(f"clang-tidy: {sum(results)} of {len(results)} files pass")
    return int(not all(results))


if __name__ == "__main__":
    build_folder, cache_folder, *only = map(Path, sys.argv[1:])
    sys.exit(main(build_folder.absolute(), cache_folder, only))
