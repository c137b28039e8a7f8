"""Metrics and the log."""

import json
import re

import graphs
import numpy as np
import pytest
from calls import connect, fails, request
from harness import ROOT, eventually, http_get
from rest import body, infer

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

    eventually(lambda: "INVALID_ARGUMENT" in server.log())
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
    eventually(lambda: "event=request" in server.log())
    (line,) = (line for line in server.log().splitlines() if "event=request" in line)
    assert f"level=warning event=request id={json.dumps(FORGERY)} " in line


def test_a_failure_is_logged_with_its_kind_its_trace_and_the_name_asked_for(serve, repository):
    server = serve(repository, "--log-format", "json")
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    header = {"traceparent": f"00-{trace}-00f067aa0ba902b7-01"}
    with fails("NOT_FOUND"):
        connect(server).ModelInfer(request(FORGERY), metadata=list(header.items()))
    infer(server, "lookup", body([5], [1], "INT64"), header).check(400)
    infer(server, "add", b"{", {"traceparent": "00-nonsense"}).check(400)
    eventually(lambda: server.log().count('"request"') == 3)
    events = [e for e in map(json.loads, server.log().splitlines()) if e["event"] == "request"]
    assert [(e["target"], e["reason"], e.get("trace_id")) for e in events] == [
        (FORGERY, "unknown_target", trace),
        ("lookup", "bad_data", trace),
        ("add", "bad_request", None),
    ]


def test_error_counters_start_at_zero(serve, repository):
    line = 'octavo_requests_total{model="add",version="1",code="RESOURCE_EXHAUSTED"} 0'
    assert line in scrape(serve(repository))


def test_callers_learn_their_queue_and_compute_times(serve, repository):
    server = serve(repository)
    stub = connect(server)
    (streamed,) = stub.ModelStreamInfer(iter([request("add")]))
    timings = [
        dict(stub.ModelInfer.with_call(request("add"))[1].trailing_metadata())["server-timing"],
        streamed.infer_response.parameters["server_timing"].string_param,
        infer(server, "add", body()).headers["Server-Timing"],
    ]
    times = np.float64([re.findall(r"^queue;dur=(.+), compute;dur=(.+)$", t)[0] for t in timings])
    for part, milliseconds in zip(("queue", "compute"), times.sum(axis=0), strict=True):
        recorded = server.metric(f"octavo_{part}_duration_seconds_sum") * 1e3
        # Each of the three is rounded down to a microsecond.
        assert milliseconds == pytest.approx(recorded, abs=0.003)


def test_a_flood_of_failures_is_summarized(serve, repository):
    server = serve(repository)
    stub = connect(server)

    def fail_and_look_for_a_summary():
        for call in [stub.ModelInfer.future(request("absent")) for _ in range(50)]:
            call.exception()
        return re.search("skipped=[1-9]", server.log())

    eventually(fail_and_look_for_a_summary)
    assert server.log().count("event=request") < server.metric("octavo_requests_total") / 2
