"""compose.yaml as Compose reads it, and against the files that it mounts."""

import re
from pathlib import Path

import pytest
import rest
import text_folders
from harness import ROOT, Server
from topology import DEPLOY, compose_config


@pytest.fixture(scope="module")
def services():
    return compose_config("--profile", "load")


def mounted(service, path):
    """The file of the checkout that a container sees at a path."""
    [source] = [
        Path(volume["source"], Path(path).relative_to(volume["target"]))
        for volume in service["volumes"]
        if Path(path).is_relative_to(volume["target"])
    ]
    return source


def test_ghz_runs_only_under_its_profile(services):
    assert set(compose_config()) == {"octavo", "haproxy", "prometheus", "grafana"}
    assert set(services) - set(compose_config()) == {"load"}


def test_every_image_is_pinned_or_built_here(services):
    images = [service["image"] for service in services.values() if "build" not in service]
    images.append(re.findall(r"FROM (\S+)", (DEPLOY / "load/Dockerfile").read_text())[0])
    assert all(re.search(r":v?\d+\.\d+\.\d+", image) for image in images), images
    assert services["octavo"]["build"]["context"] == str(ROOT)


def test_the_image_has_the_ghz_that_the_tests_run():
    [package] = re.findall(r"\S+/ghz@\S+", (DEPLOY / "load/Dockerfile").read_text())
    assert package in (ROOT / "run").read_text()


def test_containers_reach_nothing_of_the_host_but_the_checkout(services):
    for name, service in services.items():
        assert service["read_only"], name
        assert service["cap_drop"] == ["ALL"], name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", [])), name
        for volume in service["volumes"]:
            if volume["type"] == "bind":
                assert volume["read_only"], volume
                assert Path(volume["source"]).is_relative_to(ROOT), volume
                assert Path(volume["source"]).is_dir(), volume


def test_each_program_finds_its_files(services):
    grafana, load = services["grafana"], services["load"]
    provider = mounted(grafana, "/etc/grafana/provisioning/dashboards/octavo.yml").read_text()
    for service, path in [
        (services["haproxy"], "/usr/local/etc/haproxy/haproxy.cfg"),
        (services["prometheus"], "/etc/prometheus/prometheus.yml"),
        (grafana, "/etc/grafana/provisioning/datasources/prometheus.yml"),
        (grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]),
        (grafana, re.findall(r"path: (.*)", provider)[0] + "/octavo.json"),
        (load, f"{load['working_dir']}/{load['command'][-1]}"),
    ]:
        assert mounted(service, path).is_file(), path


def test_haproxy_listens_on_the_published_ports(services):
    bound = re.findall(r"bind :(\d+)", (DEPLOY / "haproxy/haproxy.cfg").read_text())
    assert {port["target"] for port in services["haproxy"]["ports"]} == set(map(int, bound))


def test_variables_set_the_replicas_their_limits_and_the_models(tmp_path):
    octavo = compose_config(
        OCTAVO_REPLICAS="5", OCTAVO_CPUS="2.5", OCTAVO_MEMORY="1g", OCTAVO_MODELS=str(tmp_path)
    )["octavo"]
    assert octavo["deploy"]["replicas"] == 5
    assert octavo["deploy"]["resources"]["limits"] == {"cpus": 2.5, "memory": str(1 << 30)}
    assert mounted(octavo, octavo["environment"]["OCTAVO_MODEL_REPOSITORY"]) == tmp_path


@pytest.mark.parametrize("quantize", ["", "1"])
def test_a_replicas_environment_serves_a_text_model(quantize, tmp_path):
    text_folders.embedder(tmp_path / "m", {"1_Pooling/config.json": None})
    variables = {"OCTAVO_MODELS": str(tmp_path), "OCTAVO_POOLING": "mean"}
    service = compose_config(**variables, OCTAVO_QUANTIZE=quantize)["octavo"]
    outside = {
        "OCTAVO_MODEL_REPOSITORY": str(mounted(service, "/models")),
        "OCTAVO_DRAIN_DELAY": "0",
    }
    with Server(env=service["environment"] | outside) as server:
        assert (", quantized" in server.banner) == bool(quantize)
        (entry,) = rest.call(server, "/v1/embeddings", {"input": "a cat"}).json["data"]
    assert text_folders.embeddings(["a cat"]) @ entry["embedding"] > 0.999
