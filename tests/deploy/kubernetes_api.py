"""A real kube-apiserver and etcd on loopback. With no nodes or controllers, they run nothing."""

import contextlib
import json
import secrets
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import PATIENCE_S, eventually


class Kubectl:
    """Talks to one server, through a kubeconfig of its own."""

    def __init__(self, folder: Path, port: int, token: str) -> None:
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
        }
        (folder / "kubeconfig").write_text(json.dumps(config))
        self._command = ["kubectl", f"--kubeconfig={folder}/kubeconfig", f"--cache-dir={folder}"]

    def attempt(self, *arguments: str, text: str = "") -> subprocess.CompletedProcess[str]:
        command = [*self._command, *arguments]
        return subprocess.run(
            command, input=text, capture_output=True, text=True, timeout=PATIENCE_S
        )

    def __call__(self, *arguments: str, text: str = "") -> str:
        result = self.attempt(*arguments, text=text)
        if result.returncode != 0:
            raise RuntimeError(result.stderr)
        return result.stdout


def unused_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = (socket.create_server(("127.0.0.1", 0)) for _ in range(count))
        return [stack.enter_context(each).getsockname()[1] for each in sockets]


@contextlib.contextmanager
def api_server(folder: Path) -> Iterator[Kubectl]:
    api_port, client_port, peer_port = unused_ports(3)
    clients, peers = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "accounts.key"], check=True)
    etcd = f"""etcd --listen-client-urls={clients} --advertise-client-urls={clients}
        --listen-peer-urls={peers} --initial-advertise-peer-urls={peers}
        --initial-cluster=default={peers}"""
    # No controller makes the default service account, which admission would require of a pod.
    api = f"""kube-apiserver --etcd-servers={clients} --secure-port={api_port} --cert-dir=.
        --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
        --token-auth-file=tokens.csv --authorization-mode=RBAC
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
        --service-account-issuer=test --disable-admission-plugins=ServiceAccount
        --service-cluster-ip-range=192.0.2.0/24"""
    kubectl = Kubectl(folder, api_port, token)
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        processes = []
        for command in (etcd, api):
            process = subprocess.Popen(command.split(), cwd=folder, stdout=log, stderr=log)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)

        def is_ready() -> bool:
            if any(process.poll() is not None for process in processes):
                raise RuntimeError((folder / "log").read_text()[-4000:])
            return kubectl.attempt("get", "--raw=/readyz").returncode == 0

        eventually(is_ready, 2 * PATIENCE_S)
        yield kubectl
