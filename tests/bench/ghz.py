"""Loads a server with ghz, which finds the service by reflection."""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from google.protobuf import json_format
from harness import Server


class Listener(Protocol):
    grpc: str


@dataclass
class Load:
    codes: dict[str, int]
    ok_per_second: float
    milliseconds: dict[int, float]
    # Of one CPU. Figures mean little if the client was the one that ran out.
    client_cpu: float
    ok_milliseconds: list[float]

    def __str__(self) -> str:
        latency = ", ".join(f"p{p} {self.milliseconds.get(p, 0):.2f} ms" for p in (50, 99))
        return (
            f"{self.ok_per_second:.0f} OK/s, {latency}, ghz CPU {self.client_cpu:.0%}, {self.codes}"
        )


def cpu_name(server: Server) -> str:
    return re.findall(r"CPU +(.*)", server.banner)[0]


def run(server: Listener, request: Any, *flags: object, method: str = "ModelInfer") -> Load:
    """Repeats a request. `flags` say how often and how many at once."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "request.json"
        data.write_text(json_format.MessageToJson(request))
        command = [
            *("ghz", "--insecure", "--call", f"inference.GRPCInferenceService/{method}"),
            *("--data-file", data, "--disable-template-data", "--disable-template-functions"),
            *("--duration-stop", "wait", "--cpus", 1, "--format", "json", *flags, server.grpc),
        ]
        before = os.times()
        report = json.loads(subprocess.check_output([str(part) for part in command], timeout=600))
        after = os.times()
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    codes = report["statusCodeDistribution"]
    # The report's own rate counts refusals too.
    return Load(
        codes,
        codes.get("OK", 0) / (report["total"] / 1e9),
        {each["percentage"]: each["latency"] / 1e6 for each in report["latencyDistribution"] or []},
        cpu / (after.elapsed - before.elapsed),
        [each["latency"] / 1e6 for each in report["details"] if each["status"] == "OK"],
    )
