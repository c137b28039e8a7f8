"""What compose.yaml describes, as plain processes on loopback. Only the addresses differ."""

import contextlib
import csv
import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import urllib.parse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest
from harness import PATIENCE_S, ROOT, Server, eventually, http_get
from name_server import NameServer

DEPLOY = ROOT / "deploy"
LOOPBACK = "127.0.0.1"
# Debian keeps it off the PATH of ordinary users.
HAPROXY = shutil.which("haproxy") or "/usr/sbin/haproxy"


def haproxy_version() -> tuple[int, ...]:
    banner = subprocess.check_output([HAPROXY, "-v"], text=True)
    return tuple(map(int, re.findall(r"version (\d+)\.(\d+)\.(\d+)", banner)[0]))


def compose_config(*flags: str, **variables: str) -> dict[str, Any]:
    """The services, as Compose understands them with only these variables set."""
    command = ["docker-compose", "--file", str(DEPLOY / "compose.yaml"), "--env-file", os.devnull]
    output = subprocess.check_output(
        [*command, *flags, "config", "--format", "json"],
        env={"PATH": os.environ["PATH"], **variables},
    )
    return json.loads(output)["services"]


def readdress(source: Path, target: Path, addresses: Mapping[str, str]) -> Path:
    """Copies a file. Fails unless it holds each address, so none can be left by a rewording."""
    text = source.read_text()
    for old in addresses:
        assert old in text, f"{source} no longer holds {old!r}"
    target.write_text(re.sub("|".join(map(re.escape, addresses)), lambda m: addresses[m[0]], text))
    return target


def free_ports(host: str, count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server((host, 0))).getsockname()[1]
            for _ in range(count)
        ]


class Topology(contextlib.ExitStack):
    """Each replica has an address 127.0.0.x of its own and the same ports, as containers do.

    `grpc`, `http` and `stats` are HAProxy's, as host:port.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.replicas: dict[str, Server] = {}
        self._folder = folder
        self._service = compose_config()["octavo"]
        self._ports = dict(
            zip(("HTTP", "GRPC", "METRICS"), free_ports("127.0.0.100", 3), strict=True)
        )
        self._hosts = (f"127.0.0.{number}" for number in itertools.count(100))

    def start(self) -> None:
        self._dns = self.enter_context(NameServer())
        self.callback(self._stop_replicas)
        self._start_haproxy()
        for host in [self._launch() for _ in range(self._service["deploy"]["replicas"])]:
            self._await_up(host)

    def _spawn(self, *command: object, **options: Any) -> None:
        process = self.enter_context(subprocess.Popen(list(map(str, command)), **options))
        self.callback(process.kill)

    def _start_haproxy(self) -> None:
        listeners = {port: socket.create_server((LOOPBACK, 0)) for port in (8000, 8001, 8404)}
        self.http, self.grpc, self.stats = (
            f"{LOOPBACK}:{each.getsockname()[1]}" for each in listeners.values()
        )
        config = readdress(
            DEPLOY / "haproxy/haproxy.cfg",
            self._folder / "haproxy.cfg",
            {
                "127.0.0.11:53": self._dns.address,
                "octavo:8001": f"octavo:{self._ports['GRPC']}",
                "octavo:8000": f"octavo:{self._ports['HTTP']}",
                "port 8000": f"port {self._ports['HTTP']}",
                **{f"bind :{port}": f"bind fd@{each.fileno()}" for port, each in listeners.items()},
            },
        )
        self._spawn(HAPROXY, "-db", "-f", config, pass_fds=[s.fileno() for s in listeners.values()])
        for listener in listeners.values():
            listener.close()

    def start_prometheus(self) -> None:
        """It can ask only the resolver in /etc/resolv.conf, so here it is told the replicas."""
        source = DEPLOY / "prometheus/prometheus.yml"
        [discovery] = re.findall(r"dns_sd_configs: .*", source.read_text())
        targets = json.dumps([replica.metrics for replica in self.replicas.values()])
        addresses = {
            discovery: f"static_configs: [{{targets: {targets}}}]",
            "haproxy:8404": self.stats,
        }
        config = readdress(source, self._folder / source.name, addresses)
        shutil.copy(source.with_name("alerts.yml"), self._folder)
        self.prometheus = f"127.0.0.99:{free_ports('127.0.0.99', 1)[0]}"
        self._spawn(
            "prometheus",
            f"--config.file={config}",
            f"--storage.tsdb.path={self._folder / 'data'}",
            f"--web.listen-address={self.prometheus}",
            "--log.level=warn",
        )
        eventually(self._prometheus_is_ready)

    def _prometheus_is_ready(self) -> bool:
        with contextlib.suppress(OSError):
            return http_get(f"http://{self.prometheus}/-/ready")[0] == 200
        return False

    def ask_prometheus(self, route: str, **parameters: str) -> Any:
        query = urllib.parse.urlencode(parameters)
        status, body = http_get(f"http://{self.prometheus}/api/v1/{route}?{query}")
        assert status == 200, body
        return json.loads(body)["data"]

    def slot(self, proxy: str, host: str) -> dict[str, str]:
        """HAProxy's statistics for a replica, or nothing if it has not found it."""
        rows = csv.DictReader(http_get(f"http://{self.stats}/;csv")[1].splitlines())
        found = (
            row for row in rows if row["# pxname"] == proxy and row["addr"].startswith(f"{host}:")
        )
        return next(found, {})

    def _is_up(self, proxy: str, host: str) -> bool:
        slot = self.slot(proxy, host)
        return slot.get("status") == "UP" and "L7OK" in slot["check_status"]

    def _await_up(self, host: str) -> None:
        eventually(lambda: self._is_up("grpc", host) and self._is_up("http", host))

    def _launch(self, host: str | None = None) -> str:
        host = host or next(self._hosts)
        ports = {f"OCTAVO_{kind}_PORT": str(port) for kind, port in self._ports.items()}
        variables = {**self._service["environment"], **ports, "OCTAVO_HOST": host}
        # Docker lists a container from its start, before it listens.
        self._dns.addresses.append(host)
        # One worker, as under the CPU limit.
        self.replicas[host] = Server(None, "--workers", 1, env=variables)
        return host

    def start_replica(self, host: str | None = None) -> str:
        """At a new address by default. Returns the address, once HAProxy sends it calls."""
        host = self._launch(host)
        self._await_up(host)
        return host

    def await_lookup(self) -> None:
        """Until HAProxy has acted on the present DNS answer, as its next question shows."""
        seen = self._dns.answers
        eventually(lambda: self._dns.answers >= seen + 2)

    def stop_replica(self, host: str, how: signal.Signals = signal.SIGTERM) -> None:
        replica = self.replicas.pop(host)
        replica.process.send_signal(how)
        expected = (
            pytest.raises(RuntimeError) if how == signal.SIGKILL else contextlib.nullcontext()
        )
        with expected, replica:
            replica.process.wait(PATIENCE_S)
        self._dns.addresses.remove(host)

    def _stop_replicas(self) -> None:
        with contextlib.ExitStack() as stack:
            for host in list(self.replicas):
                stack.callback(self.stop_replica, host, signal.SIGINT)
