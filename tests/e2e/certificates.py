"""Makes certificates for tests with the openssl command."""

import subprocess
from pathlib import Path


def issue(folder: Path, name: str, authority: str | None = None) -> None:
    """Writes NAME.crt and NAME.key, for 127.0.0.1. Without an authority it signs itself."""
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 "
        f"-subj /CN={name} -keyout {name}.key -out {name}.crt"
    )
    if authority:
        command += f" -CA {authority}.crt -CAkey {authority}.key"
        command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
