"""Loads a server with ghz, which finds the service by reflection."""

import json
import os
import re
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

from google.protobuf import json_format
from harness import ROOT, Server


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
    # When each of those replies came, in seconds from the start.
    ok_times: list[float]
    seconds: float

    def __str__(self) -> str:
        latency = ", ".join(f"p{p} {self.milliseconds.get(p, 0):.2f} ms" for p in (50, 99))
        return (
            f"{self.ok_per_second:.0f} OK/s, {latency}, ghz CPU {self.client_cpu:.0%}, {self.codes}"
        )


def cpu_name(server: Server) -> str:
    return re.findall(r"CPU +(.*)", server.banner)[0]


def _read(report: dict[str, Any], client_cpu: float) -> Load:
    codes, seconds = report["statusCodeDistribution"], report["total"] / 1e9
    start = datetime.fromisoformat(report["date"]).timestamp() - seconds
    replies = [each for each in report["details"] or [] if each["status"] == "OK"]
    return Load(
        codes,
        # The report's own rate counts refusals too.
        codes.get("OK", 0) / seconds,
        {each["percentage"]: each["latency"] / 1e6 for each in report["latencyDistribution"] or []},
        client_cpu,
        [each["latency"] / 1e6 for each in replies],
        [datetime.fromisoformat(each["timestamp"]).timestamp() - start for each in replies],
        seconds,
    )


class Process:
    """ghz, running from the top of the checkout until its flags or `stop` end it."""

    def __init__(self, address: str, *flags: object) -> None:
        self._before = os.times()
        command = [str(part) for part in ("ghz", "--format", "json", *flags, address)]
        self._process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE)

    def wait(self, timeout: float = 600) -> Load:
        with self._process as process:
            try:
                output, _ = process.communicate(timeout=timeout)
            finally:
                process.kill()
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        before, after = self._before, os.times()
        cpu = after.children_user + after.children_system
        cpu -= before.children_user + before.children_system
        return _read(json.loads(output), cpu / (after.elapsed - before.elapsed))

    def stop(self) -> Load:
        self._process.send_signal(signal.SIGINT)
        return self.wait()


def run(server: Listener, request: Any, *flags: object, method: str = "ModelInfer") -> Load:
    """Repeats a request. `flags` say how often and how many at once."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "request.json"
        data.write_text(json_format.MessageToJson(request))
        return Process(
            server.grpc,
            *("--insecure", "--call", f"inference.GRPCInferenceService/{method}"),
            *("--data-file", data, "--disable-template-data", "--disable-template-functions"),
            *("--duration-stop", "wait", "--cpus", 1, *flags),
        ).wait()
