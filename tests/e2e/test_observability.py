"""Metrics and the log."""

import json
import re

import graphs
import numpy as np
import pytest
from calls import connect, fails, request
from harness import ROOT, eventually, http_get

FORGERY = 'a"b\\\nlevel=error event=forged'


@pytest.fixture
def repository(tmp_path):
    graphs.publish(tmp_path, "add", graphs.adder(1))
    graphs.publish(tmp_path, "lookup", graphs.lookup(np.float32([1, 2])))
    return tmp_path


def scrape(server):
    status, page = http_get(f"http://{server.metrics}/metrics")
    assert status == 200
    return page


def test_each_request_is_observed_once(serve, repository):
    server = serve(repository)
    stub = connect(server)
    for _ in range(3):
        stub.ModelInfer(request("add"))
    with fails("INVALID_ARGUMENT"):
        stub.ModelInfer(request("add", np.int8([1])))

    add = {"model": "add", "version": "1"}
    assert server.metric("octavo_requests_total", code="OK", **add) == 3
    assert server.metric("octavo_requests_total", code="INVALID_ARGUMENT", **add) == 1
    assert server.metric("octavo_batch_size_sum", **add) == 3
    assert server.metric("octavo_requests_in_flight") == 0
    seconds = {}
    for part in ("request", "queue", "compute"):
        name = f"octavo_{part}_duration_seconds"
        assert server.metric(f"{name}_count", **add) == 4
        seconds[part] = server.metric(f"{name}_sum", **add)
        bounds = re.findall(rf'{name}_bucket{{model="add".*le="(.*)"', scrape(server))
        assert [float(bounds[i]) for i in (0, -2)] == [50e-6, 10]
    assert 0 < seconds["queue"] < seconds["queue"] + seconds["compute"] <= seconds["request"]
    assert server.metric("octavo_build_info", version=server.client.get_server_metadata().version)


def test_names_from_requests_never_become_labels(serve, repository):
    server = serve(repository)
    for fields in ({"model": "intruder"}, {"model": "add", "model_version": "intruder"}):
        with fails("NOT_FOUND"):
            connect(server).ModelInfer(request(**fields))
    assert "intruder" not in scrape(server)
    assert server.metric("octavo_requests_total", model="", code="NOT_FOUND") == 2


def test_odd_model_names_stay_text_in_labels(serve, tmp_path):
    graphs.publish(tmp_path, 'a"b\nc', graphs.adder(1))
    assert r'octavo_model_ready{model="a\"b\nc",version="1"} 1' in scrape(serve(tmp_path))


def test_the_manual_lists_every_metric(serve, repository):
    manual = (ROOT / "docs/operations.md").read_text()
    served = set(re.findall(r"^# TYPE (\S+)", scrape(serve(repository)), re.MULTILINE))
    assert served == set(re.findall(r"^\| `((?:octavo|process)_\w+)`", manual, re.MULTILINE))


def test_json_log_has_request_ids_and_no_tensor_data(serve, repository):
    server = serve(repository, "--log-format", "json", "--log-level", "debug")
    stub = connect(server)
    stub.ModelInfer(request("add", id=FORGERY))
    with fails("INVALID_ARGUMENT", "987654321"):
        stub.ModelInfer(request("lookup", np.int64([987654321])), metadata=[("x-request-id", "h")])

    events = [json.loads(line) for line in server.log().splitlines()]
    requests = [(e["id"], e["target"], e["code"]) for e in events if e["event"] == "request"]
    assert requests == [(FORGERY, "add", "OK"), ("h", "lookup", "INVALID_ARGUMENT")]
    assert "987654321" not in server.log()


def test_text_log_has_failures_only_and_cannot_be_forged(serve, repository):
    server = serve(repository)
    stub = connect(server)
    stub.ModelInfer(request("add"))
    with fails("NOT_FOUND"):
        stub.ModelInfer(request("absent", id=FORGERY))
    (line,) = (line for line in server.log().splitlines() if "event=request" in line)
    assert f"level=warning event=request id={json.dumps(FORGERY)} " in line


def test_a_flood_of_failures_is_summarized(serve, repository):
    server = serve(repository)
    stub = connect(server)

    def fail_and_look_for_a_summary():
        for call in [stub.ModelInfer.future(request("absent")) for _ in range(50)]:
            call.exception()
        return re.search("skipped=[1-9]", server.log())

    eventually(fail_and_look_for_a_summary)
    assert server.log().count("event=request") < server.metric("octavo_requests_total") / 2
