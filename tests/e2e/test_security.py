"""TLS, mutual TLS and the bearer token, on both API ports."""

import json
import ssl
import subprocess
import urllib.request

import graphs
import grpc
import pytest
import rest
from calls import connect, fails, floats, open_channel, request
from grpc_health.v1 import health_pb2, health_pb2_grpc
from harness import http_get, run_octavo
from tritonclient.grpc import service_pb2, service_pb2_grpc

TOKEN = "a-token-for-tests"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """NAME.crt and NAME.key for a CA, a server and a client that it signed, and a stranger."""
    folder = tmp_path_factory.mktemp("pki")
    signed = "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
    for name, extra in [("ca", ""), ("stranger", ""), ("server", signed), ("client", signed)]:
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 "
            f"-subj /CN={name} -keyout {name}.key -out {name}.crt {extra}"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "token").write_text(f"{TOKEN}\r\n", "utf-8-sig")
    graphs.publish(folder / "models", "add", graphs.adder(1))
    return folder


def tls_flags(pki):
    return ["--tls-cert", pki / "server.crt", "--tls-key", pki / "server.key"]


def call_grpc(server, pki, identity=None, **options):
    own = [(pki / f"{identity}.{kind}").read_bytes() for kind in ("key", "crt") if identity]
    credentials = grpc.ssl_channel_credentials((pki / "ca.crt").read_bytes(), *own)
    with grpc.secure_channel(server.grpc, credentials) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        return floats(stub.ModelInfer(request("add"), **options))


def call_https(server, pki, identity=None):
    context = ssl.create_default_context(cafile=pki / "ca.crt")
    if identity:
        context.load_cert_chain(pki / f"{identity}.crt", pki / f"{identity}.key")
    url, content = f"https://{server.http}/v2/models/add/infer", json.dumps(rest.body()).encode()
    _, reply = http_get(urllib.request.Request(url, content), context=context)
    return json.loads(reply)["outputs"][0]["data"]


def test_tls(serve, pki):
    server = serve(pki / "models", *tls_flags(pki))
    assert call_grpc(server, pki) == [2, 3, 4, 5]
    assert call_https(server, pki) == [2, 3, 4, 5]
    with fails("UNAVAILABLE"):
        connect(server).ModelInfer(request("add"))
    with pytest.raises(ConnectionError):
        http_get(f"http://{server.http}/v2/health/ready")


def test_mutual_tls(serve, pki):
    server = serve(pki / "models", *tls_flags(pki), "--tls-client-ca", pki / "ca.crt")
    assert call_grpc(server, pki, "client") == [2, 3, 4, 5]
    assert call_https(server, pki, "client") == [2, 3, 4, 5]
    for identity in (None, "stranger"):
        with fails("UNAVAILABLE"):
            call_grpc(server, pki, identity)
        with pytest.raises(OSError, match=r"(?i)alert|reset|EOF|pipe"):
            call_https(server, pki, identity)


def test_token_with_tls(serve, pki):
    server = serve(pki / "models", *tls_flags(pki), "--token-file", pki / "token")
    assert call_grpc(server, pki, metadata=[("authorization", f"Bearer {TOKEN}")]) == [2, 3, 4, 5]
    with fails("UNAUTHENTICATED"):
        call_grpc(server, pki)


def test_every_call_but_a_health_check_needs_the_token(serve, pki):
    server = serve(pki / "models", "--token-file", pki / "token", "--log-level", "debug")
    stub = connect(server)
    for wrong in ("", "Bearer ", TOKEN, f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x"):
        with fails("UNAUTHENTICATED", "Bearer"):
            stub.ModelInfer(request("add"), metadata=[("authorization", wrong)])
    with fails("UNAUTHENTICATED"):
        stub.RepositoryIndex(service_pb2.RepositoryIndexRequest())
    with fails("UNAUTHENTICATED"):
        list(stub.ModelStreamInfer(iter([request("add")])))
    with fails("UNAUTHENTICATED"):
        open_channel(server).unary_unary("/octavo.v1.OperatorService/Run")(b"")
    assert stub.ModelInfer(request("add"), metadata=[("authorization", f"bearer {TOKEN}")])

    assert server.client.is_server_ready()
    assert health_pb2_grpc.HealthStub(open_channel(server)).Check(health_pb2.HealthCheckRequest())
    assert http_get(f"http://{server.http}/v2/health/ready")[0] == 200
    for path, content in [
        ("/v2", None),
        ("/other", None),
        ("/v2/health/ready/../../models/add", None),
        ("/v2/models/add/infer", rest.body()),
        ("/v2/repository/index", b""),
    ]:
        rest.call(server, path, content, {"Authorization": f"Bearer {TOKEN}x"}).check(401, "Bearer")
    reply = rest.infer(server, "add", rest.body(), {"Authorization": f"Bearer {TOKEN}"})
    assert reply.data == [2, 3, 4, 5]
    assert TOKEN not in server.log() + server.banner


def test_unusable_files_stop_the_start(pki):
    (pki / "empty").write_text("\n")
    certificate = ["--tls-cert", pki / "server.crt"]
    for flags, variables, message in [
        (certificate, {}, "requires --tls-key"),
        ([*certificate, "--tls-key", pki / "client.key"], {}, "matches the certificate"),
        ([*tls_flags(pki), "--tls-client-ca", pki / "token"], {}, "PEM"),
        (["--token-file", pki / "empty"], {}, "is empty"),
        ([], {"OCTAVO_TOKEN_FILE": str(pki / "absent")}, "cannot read absent"),
    ]:
        result = run_octavo("serve", *flags, **variables)
        assert result.returncode != 0
        assert message in result.stderr
