"""Installs the clients that cannot share the tests' environment, once, and gives their commands."""

import fcntl
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Callable
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "octavo"
FILES = Path(__file__).parent / "stock"


def cached(name: str, install: Callable[[Path, Path], None]) -> Path:
    """The folder that `install` fills from stock/NAME.txt."""
    folder, requirements = CACHE / f"{name}-env", FILES / f"{name}.txt"
    stamp = folder / ".applied"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != requirements.read_text():
            shutil.rmtree(folder, ignore_errors=True)
            install(folder, requirements)
            shutil.copy(requirements, stamp)
    return folder


def pip_install(python: Path | str, *arguments: Path | str) -> None:
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", *arguments], check=True)


def kserve_call() -> list[Path | str]:
    """KServe and tritonclient each define the protocol's messages, so they need two processes."""

    def install(folder: Path, requirements: Path) -> None:
        venv.create(folder, symlinks=True, with_pip=True)
        pip_install(folder / "bin/python", "-r", requirements)

    return [cached("kserve", install) / "bin/python", FILES / "kserve_call.py"]


def perf_analyzer() -> list[Path | str]:
    """Its only wheel needs a newer glibc than many systems have, so it runs on conda-forge's."""

    def install(folder: Path, requirements: Path) -> None:
        manager = shutil.which("micromamba") or shutil.which("mamba") or "conda"
        glibc = ["--override-channels", "--channel", "conda-forge", "sysroot_linux-64=2.39"]
        subprocess.run([manager, "create", "-qy", "--prefix", folder, *glibc], check=True)
        platform = ["--platform", "manylinux_2_38_x86_64", "--no-deps"]
        pip_install(sys.executable, *platform, "--target", folder / "wheel", "-r", requirements)

    folder = cached("perf-analyzer", install)
    glibc = folder / "x86_64-conda-linux-gnu/sysroot/lib64"
    loader: list[Path | str] = [glibc / "ld-linux-x86-64.so.2", "--library-path"]
    return [*loader, f"{glibc}:{sys.prefix}/lib", folder / "wheel/perf_analyzer/bin/perf_analyzer"]
