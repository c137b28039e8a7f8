"""The load tool's accounting, and the ghz configurations. Nothing here depends on speed."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import ghz
import graphs
import load_report
import pytest
import text_folders
import tomllib
from harness import ROOT, Server
from load_runs import best_run, ramp_steps
from load_workloads import WORKLOADS, own_model
from topology import DEPLOY


def run_load(output, *arguments, **variables):
    command = [sys.executable, DEPLOY / "load/run_load.py", "--output", output, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_ghz_and_the_server_agree_on_what_was_answered_and_refused(tmp_path):
    arguments = ["digits", "--seconds", "0.3", "--rates", "10", "--p99-ms", "60000"]
    done = run_load(tmp_path, *arguments, OCTAVO_MAX_QUEUED_REQUESTS="1")
    assert done.returncode == 0, done.stderr
    [result] = json.loads((tmp_path / "results.json").read_text())
    lone, crowd, _, ramp = runs = result["runs"]
    assert [run["pattern"] for run in runs] == ["closed", "closed", "fixed", "ramp"]
    assert (lone["failed"], lone["mean_batch"]) == (0, 1)
    assert crowd["failed"] == crowd["server_codes"]["RESOURCE_EXHAUSTED"] > 0
    for run in (lone, crowd):
        assert run["ok"] == run["server_codes"]["OK"] == run["ok_within_target"] > 0
        assert run["ok_per_second"] * run["seconds"] == pytest.approx(run["ok"])
        assert run["histogram"][-1]["ghz"] == run["ok"]
        assert run["histogram"][-1]["server"] == run["ok"] + run["failed"]
        assert run["server_cpu_seconds"] > 0
    # Each call took longer for ghz than for the server.
    assert all(bucket["server"] >= bucket["ghz"] for bucket in lone["histogram"])
    assert round(sum(step["ok_per_second"] * 0.15 for step in ramp["steps"])) <= ramp["ok"]
    report = (tmp_path / "report.md").read_text()
    assert f"| {crowd['ok']} | {crowd['failed']} ResourceExhausted |" in report
    assert "digits" in ElementTree.parse(tmp_path / "latency-throughput.svg").getroot().itertext()


def test_the_best_rate_counts_a_failed_call_as_a_miss():
    def run(rate, ok, failed, in_time, pattern="fixed"):
        counts = {"ok": ok, "failed": failed, "ok_within_target": in_time}
        return {"pattern": pattern, "ok_per_second": rate, **counts}

    met = [run(10, 100, 0, 100), run(20, 199, 1, 198)]
    missed = [run(30, 300, 0, 296), run(40, 400, 5, 400), run(0, 0, 0, 0)]
    assert best_run([*met, *missed, run(50, 500, 0, 500, "closed")]) == met[1]
    assert best_run(missed) is None


def test_a_server_percentile_is_the_bucket_that_holds_it():
    counts = {1: 0, 2.5: 50, 5: 50, 10: 98, None: 100}
    run = {"histogram": [{"bound_ms": bound, "server": count} for bound, count in counts.items()]}
    found = [load_report.server_percentile(run, percent) for percent in (50, 95, 99)]
    assert found == ["1 to 2.5", "5 to 10", "over 10"]


def test_a_step_of_the_ramp_gets_the_replies_that_came_during_it():
    load = ghz.Load({}, 0, {}, 0, [1, 3, 7, 9], [0.5, 1.9, 4.1, 8.2], 8.3)
    steps = [tuple(step.values()) for step in ramp_steps(load, 10, 2)]
    assert steps == [(10, 1, 3), (20, 0, None), (30, 0.5, 7), (40, 0, None)]


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_configuration_runs_in_plain_ghz(name, tmp_path):
    workload, flags = WORKLOADS[name], ["--duration", "0s", "--total", 2, "--timeout", "60s"]
    # ghz can panic if its last call goes out while it is still starting workers.
    flags += ["--concurrency", 1]
    if workload.texts:
        text_folders.embedder(tmp_path / name)
    elif workload.model:
        # A stand-in under the same name.
        graphs.publish(tmp_path, name, graphs.adder(1))
        workload = own_model(tmp_path / name, ["x=1,4"])
    with Server(tmp_path if workload.model else None) as server:
        request = workload.write_request(server.grpc, tmp_path / ".requests")
        for config in map(workload.config, ("closed", "fixed", "ramp")):
            named, replaced = tomllib.loads(config.read_text())["data-file"], []
            if name != "digits":
                assert ROOT / named == ROOT / "build/load/requests" / request.name
                replaced = ["--data-file", request]
            load = ghz.Process(server.grpc, "--config", config, *flags, *replaced).wait()
            assert load.codes == {"OK": 2}, config


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["resnet"], "there is no workload 'resnet'"),
        (["--seconds", "0"], "0 is not from"),
        (["--model", "README.md"], "must be a folder"),
    ],
)
def test_a_bad_argument_is_named(arguments, message, tmp_path):
    done = run_load(tmp_path, *arguments)
    assert done.returncode == 2
    assert message in done.stderr
