"""TLS, mutual TLS and the bearer token, on both API ports."""

import json
import shutil
import signal
import ssl
import urllib.request

import graphs
import grpc
import pytest
import rest
from calls import connect, fails, floats, open_channel, request
from certificates import issue
from grpc_health.v1 import health_pb2, health_pb2_grpc
from harness import eventually, http_get, run_octavo
from tritonclient.grpc import service_pb2, service_pb2_grpc

TOKEN = "a-token-for-tests"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """NAME.crt and NAME.key for a CA, a server and a client that it signed, and a stranger."""
    folder = tmp_path_factory.mktemp("pki")
    for name, authority in [("ca", None), ("stranger", None), ("server", "ca"), ("client", "ca")]:
        issue(folder, name, authority)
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


@pytest.mark.parametrize("hang_up", [True, False])
def test_a_new_certificate_is_taken_and_a_broken_one_is_not(serve, pki, tmp_path, hang_up):
    for kind in ("crt", "key"):
        shutil.copy(pki / f"server.{kind}", tmp_path)
    server = serve(pki / "models", *tls_flags(tmp_path))

    def await_event(event):
        if hang_up:
            server.process.send_signal(signal.SIGHUP)
        eventually(lambda: f"event={event}" in server.log())

    shutil.copy(pki / "client.key", tmp_path / "server.key")
    await_event("security_reload_failed")
    assert call_grpc(server, pki) == call_https(server, pki) == [2, 3, 4, 5]
    issue(tmp_path, "ca")
    issue(tmp_path, "server", "ca")
    await_event("security_reloaded")
    assert call_grpc(server, tmp_path) == call_https(server, tmp_path) == [2, 3, 4, 5]


def test_a_token_can_be_rotated(serve, pki, tmp_path):
    def admits(token):
        header = {"authorization": f"Bearer {token}"}
        by_grpc = connect(server).ModelInfer.future(request("add"), metadata=list(header.items()))
        return {rest.call(server, "/v2", None, header).status == 200, not by_grpc.exception()}

    file = tmp_path / "tokens"
    file.write_text("old\r\n\r\n new \r\n")
    server = serve(pki / "models", "--token-file", file)
    assert admits("old") == admits("new") == {True}
    file.write_text("new")
    eventually(lambda: admits("old") == {False})
    assert admits("new") == {True}
    file.write_text("")
    eventually(lambda: "security_reload_failed" in server.log())
    assert admits("") == {False}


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
