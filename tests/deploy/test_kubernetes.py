"""deploy/kubernetes against a real API server, and its containers' settings on the real binary."""

import copy
import json
import re
import shutil
import subprocess
import time

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from harness import FREE_PORTS, PATIENCE_S, ROOT, Server, eventually, http_get, run_octavo
from kubernetes_api import api_server
from manual import snippets
from sample_request import SEVEN

BASE = ROOT / "deploy/kubernetes"
APPLY = ["apply", "--namespace=restricted", "--validate=strict", "--warnings-as-errors", "-f-"]
PROBES = ("startupProbe", "readinessProbe", "livenessProbe")


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as kubectl:
        kubectl("create", "namespace", "restricted")
        levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        kubectl("label", "namespace", "restricted", *levels)
        yield kubectl


def kustomize(folder):
    return subprocess.check_output(["kustomize", "build", folder], text=True)


def admitted(kubectl, manifests, *flags):
    """Each object as the API server holds it, by "Kind/name"."""
    listing = json.loads(kubectl(*APPLY, "--output=json", *flags, text=manifests))
    items = listing.get("items", [listing])
    return {f"{item['kind']}/{item['metadata']['name']}": item for item in items}


@pytest.fixture(scope="module")
def objects(kubectl):
    return admitted(kubectl, kustomize(BASE))


@pytest.fixture(scope="module")
def template(objects):
    return objects["Deployment/octavo"]["spec"]["template"]


@pytest.fixture(scope="module")
def runtime(kubectl):
    """The API server lacks this kind, so kubectl only turns the YAML into JSON."""
    file = BASE / "kserve/serving-runtime.yaml"
    return json.loads(kubectl("label", "--local", f"-f{file}", "--output=json", "a=b"))["spec"]


def pod(spec):
    return json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec})


def variables(container):
    return {variable["name"]: variable["value"] for variable in container["env"]}


def start(container, **moved):
    """Serves as the container would, but on free loopback ports."""
    command, *flags = container["args"]
    assert command == "serve"
    return Server(None, *flags, env=variables(container) | FREE_PORTS | moved)


def port_of(container, kind):
    """Where the container's server listens: as set, or else by the binary's default."""
    default = re.search(rf"--{kind}-port N \[(\d+)\]", run_octavo("serve", "--help").stdout)[1]
    return int(variables(container).get(f"OCTAVO_{kind.upper()}_PORT", default))


def passes(probe, server):
    with grpc.insecure_channel(server.grpc) as channel:
        request = health_pb2.HealthCheckRequest(service=probe["grpc"]["service"])
        reply = health_pb2_grpc.HealthStub(channel).Check(request, timeout=PATIENCE_S)
    return reply.status == reply.SERVING


def reads_the_seven(server):
    return server.infer("digits", SEVEN)["logits"].argmax() == 7


def test_the_base_and_both_kinds_of_pod_are_admitted(kubectl, objects, template, runtime):
    assert sorted(objects) == [
        "Deployment/octavo",
        "HorizontalPodAutoscaler/octavo",
        "PodDisruptionBudget/octavo",
        "Service/octavo",
        "Service/octavo-pods",
    ]
    for spec in (template["spec"], {"containers": runtime["containers"]}):
        (container,) = admitted(kubectl, pod(spec), "--dry-run=server")["Pod/a"]["spec"][
            "containers"
        ]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["image"] == run_octavo("--version").stdout.strip().replace(" ", ":")


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("readinessProbe:", "readynessProbe:", "unknown field"),
        ("maxReplicas: 10", "maxReplicas: 1", "spec.maxReplicas"),
        ("runAsNonRoot: true", "runAsNonRoot: false", 'PodSecurity "restricted'),
    ],
)
def test_a_broken_object_is_refused(kubectl, right, wrong, complaint):
    result = kubectl.attempt(*APPLY, "--dry-run=server", text=kustomize(BASE).replace(right, wrong))
    assert result.returncode != 0
    assert complaint in result.stderr


def test_a_pod_that_may_gain_privileges_is_refused(kubectl, template):
    spec = copy.deepcopy(template["spec"])
    spec["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = True
    assert "is forbidden: violates PodSecurity" in kubectl.attempt(*APPLY, text=pod(spec)).stderr


def test_the_objects_find_each_other(objects, template):
    labels = template["metadata"]["labels"]
    (container,) = template["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    for name in ("Service/octavo", "Service/octavo-pods"):
        assert objects[name]["spec"]["selector"] == labels
        assert all(ports[p["targetPort"]] == p["port"] for p in objects[name]["spec"]["ports"])
    assert objects["PodDisruptionBudget/octavo"]["spec"]["selector"]["matchLabels"] == labels
    target = objects["HorizontalPodAutoscaler/octavo"]["spec"]["scaleTargetRef"]
    assert objects[f"{target['kind']}/{target['name']}"]["apiVersion"] == target["apiVersion"]


def test_the_ports_are_those_on_which_the_server_listens(template, runtime):
    (container,) = template["spec"]["containers"]
    ports = {kind: port_of(container, kind) for kind in ("http", "grpc", "metrics")}
    assert {port["name"]: port["containerPort"] for port in container["ports"]} == ports
    assert {container[probe]["grpc"]["port"] for probe in PROBES} == {ports["grpc"]}
    assert template["metadata"]["annotations"]["prometheus.io/port"] == str(ports["metrics"])

    (container,) = runtime["containers"]
    scraped = int(runtime["annotations"]["prometheus.kserve.io/port"])
    assert [port_of(container, kind) for kind in ports] == [8080, 9000, scraped]


def test_the_server_reads_every_variable(template, runtime):
    known = set(re.findall(r"OCTAVO_\w+", run_octavo("serve", "--help").stdout))
    for container in template["spec"]["containers"] + runtime["containers"]:
        assert set(variables(container)) <= known


def test_a_pod_passes_its_probes_and_drains_on_sigterm(template):
    (container,) = template["spec"]["containers"]
    delay = float(variables(container)["OCTAVO_DRAIN_DELAY"].removesuffix("s"))
    with start(container) as server:
        assert all(passes(container[probe], server) for probe in PROBES)
        assert reads_the_seven(server)
        signalled = time.monotonic()
        server.process.terminate()
        eventually(lambda: not passes(container["readinessProbe"], server))
        assert reads_the_seven(server)
        assert server.process.wait(template["spec"]["terminationGracePeriodSeconds"]) == 0
        assert time.monotonic() - signalled >= delay


def test_the_manuals_overlay_is_admitted_and_stops_at_a_bad_model(kubectl, tmp_path):
    shutil.copytree(BASE, tmp_path / "deploy/kubernetes")
    (tmp_path / "production").mkdir()
    (overlay,) = (
        text for text in snippets("kubernetes.md", "yaml") if text.startswith("# production/")
    )
    (tmp_path / "production/kustomization.yaml").write_text(overlay)
    objects = admitted(kubectl, kustomize(tmp_path / "production"), "--dry-run=server")
    (container,) = objects["Deployment/octavo"]["spec"]["template"]["spec"]["containers"]
    assert (
        container["volumeMounts"][0]["mountPath"] == variables(container)["OCTAVO_MODEL_REPOSITORY"]
    )

    (tmp_path / "models/broken/1").mkdir(parents=True)
    (tmp_path / "models/broken/1/model.onnx").write_text("not a model")
    with pytest.raises(RuntimeError, match=r"(?s)exited at its start.*broken"):
        start(container, OCTAVO_MODEL_REPOSITORY=str(tmp_path / "models"))


def test_the_serving_runtime_serves_a_download_and_passes_its_probe(runtime, tmp_path):
    (container,) = runtime["containers"]
    assert variables(container)["OCTAVO_MODEL_REPOSITORY"] == "/mnt/models"
    shutil.copy(ROOT / "server/embedded/digits.onnx", tmp_path / "model.onnx")
    name = variables(container)["OCTAVO_MODEL_NAME"].replace("{{.Name}}", "digits")
    program, *arguments = container["readinessProbe"]["exec"]["command"]
    assert program == "octavo"
    with start(container, OCTAVO_MODEL_REPOSITORY=str(tmp_path), OCTAVO_MODEL_NAME=name) as server:
        addresses = {"OCTAVO_GRPC_PORT": server.grpc, "OCTAVO_HTTP_PORT": server.http}
        moved = variables(container) | {name: a.split(":")[1] for name, a in addresses.items()}
        assert run_octavo(*arguments, **moved).returncode == 0
        assert reads_the_seven(server)
        path = runtime["annotations"]["prometheus.kserve.io/path"]
        assert 'model="digits"' in http_get(f"http://{server.metrics}{path}")[1]
        server.process.terminate()
        eventually(lambda: run_octavo(*arguments, **moved).returncode != 0)
        assert server.process.poll() is None
