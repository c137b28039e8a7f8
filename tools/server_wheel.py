#!/usr/bin/env python3
"""Writes, beside the SDK's wheel, one for x86-64 Linux that also holds the server.

Usage: server_wheel.py SDK_WHEEL FOLDER_FROM_BUNDLE_PY
"""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from bundle import set_library_path

# The glibc is that of environment.yml's sysroot.
TAG = "py3-none-manylinux_2_34_x86_64"


def add_server(bundle: Path, data: Path) -> None:
    """Installers put scripts/ in PREFIX/bin and data/ in PREFIX, so the command needs no Python."""
    shutil.copytree(bundle / "bin", data / "scripts")
    shutil.copytree(bundle / "share", data / "data/share")
    # In a folder of their own, since PREFIX/lib may have other copies of the same libraries.
    shutil.copytree(bundle / "lib", data / "data/lib/octavo")
    set_library_path(data / "scripts/octavo", "$ORIGIN/../lib/octavo")


def main(sdk_wheel: Path, bundle: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(sdk_wheel) as archive:
        archive.extractall(folder)
        (metadata,) = Path(folder).glob("*.dist-info")
        add_server(bundle, metadata.with_suffix(".data"))
        tags = metadata / "WHEEL"
        tags.write_text(tags.read_text().replace("py3-none-any", TAG))
        pack = [sys.executable, "-m", "wheel", "pack", "--dest-dir", str(sdk_wheel.parent), folder]
        subprocess.run(pack, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
