"""octavo explain, run and bench."""

import json
import os
import subprocess

import graphs
import numpy as np
import pytest
from graphs import FLOAT, node, tensor
from harness import BINARY, run_octavo


@pytest.fixture
def save(tmp_path):
    """save(model or array) writes a file and returns its path."""

    def write(content):
        name = str(len(list(tmp_path.iterdir())))
        if not isinstance(content, np.ndarray):
            return graphs.publish(tmp_path, name, content)
        np.save(tmp_path / name, content)
        return tmp_path / f"{name}.npy"

    return write


def succeed(*arguments):
    result = run_octavo(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def fail(*arguments, code=1):
    result = run_octavo(*arguments)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout + result.stderr


def dense(output="y", name="dense"):
    nodes = [
        node("MatMul", ["x", "w"], ["p"], name=name),
        node("Relu", ["p"], [output], name="act"),
    ]
    inputs, outputs = [tensor("x", FLOAT, ["rows", 4])], [tensor(output, FLOAT, ["rows", 4])]
    return graphs.model(nodes, inputs, outputs, w=np.eye(4, dtype=np.float32))


def difference():
    a, b, y = (tensor(name, FLOAT, ["n"]) for name in ("a", "a=b", "y"))
    return graphs.model([node("Sub", ["a", "a=b"], ["y"])], [a, b], [y])


@pytest.mark.parametrize(
    "array",
    [
        *(np.arange(6).astype(dtype).reshape(2, 3) for dtype in "?bBhHiIlLefd"),
        np.arange(24, dtype=">f4").reshape(2, 3, 4),
        np.arange(24, dtype=np.int16).reshape(2, 3, 4).T,
        np.array(7, np.int64),
        np.zeros((0, 3), np.float32),
    ],
    ids=lambda array: f"{array.dtype.str}{array.shape}",
)
def test_run_reads_and_writes_arrays_as_numpy_saves_them(save, tmp_path, array):
    dtype = array.dtype.newbyteorder("=")
    succeed("run", "--input", save(array), save(graphs.echo(dtype)), "--output-dir", tmp_path / "o")
    np.testing.assert_array_equal(np.load(tmp_path / "o/y.npy"), array.astype(dtype), strict=True)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_run_reads_later_versions_of_the_format(save, tmp_path, version):
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, np.float32([[1, 2, 3, 4]]), version)
    assert succeed("run", save(graphs.adder(1)), "--input", file.name) == "y float32[1,4] 2 3 4 5\n"


def test_run_names_what_is_wrong_with_a_file(save, tmp_path):
    model, path = save(graphs.adder(1)), tmp_path / "x.npy"
    good = save(np.ones((1, 4), np.float32)).read_bytes()
    for content, cause in [
        (b"", "is not a .npy file"),
        (b"PK\3\4", ".npz archive"),
        (good[:20], "damaged header"),
        (good[:-1], "holds 15 bytes of data, but float32[1,4] takes 16"),
        (good.replace(b"(1, 4)", b"(1, x)"), "damaged shape"),
        (good.replace(b"<f4", b"<U1"), "dtype '<U1'"),
        (save(np.ones((1, 4))).read_bytes(), "has type float64 but must be float32"),
    ]:
        path.write_bytes(content)
        assert cause in fail("run", model, "--input", path)
    assert "No such file" in fail("run", model, "--input", tmp_path / "absent.npy")


def test_run_matches_files_to_inputs_by_name(save):
    model, one, five = save(difference()), save(np.float32([1])), save(np.float32([5]))
    assert "[1] 4\n" in succeed("run", model, "--input", f"a=b={one}", "--input", f"a={five}")
    assert "input 'a=b' needs --input" in fail("run", model, "--input", f"a={one}")
    assert "the model has a, a=b" in fail("run", model, "--input", one)
    assert "given twice" in fail("run", model, "--input", f"a={one}", "--input", f"a={one}")


def test_run_compares_with_expected_outputs(save):
    command = ("run", save(graphs.adder(1)), "--input", save(np.zeros((1, 4), np.float32)))
    close = save(np.float32([[1, 1, 1.25, 1]]))
    assert "1 of 4 elements are out of tolerance" in fail(*command, "--expect", f"y={close}")
    assert "the largest error is 0.25" in succeed(*command, "--expect", close, "--atol", 0.3)
    assert "expected float32[4]" in fail(*command, "--expect", save(np.ones(4, np.float32)))
    for special in (np.nan, np.inf):
        assert "differs" in fail(*command, "--expect", save(np.float32([[1, 1, 1, special]])))


def test_run_keeps_outputs_inside_the_folder(save, tmp_path):
    inputs = ("--input", save(np.ones((1, 4), np.float32)))
    succeed("run", save(dense(output="../y")), *inputs, "--output-dir", tmp_path / "out")
    assert os.listdir(tmp_path / "out") == ["___y.npy"]


def test_explain_lists_the_nodes_of_each_step(save):
    model = save(dense())
    report = json.loads(succeed("explain", model, "--json", "--shape", "3x4"))
    [step] = report["steps"]
    assert step["nodes"] == ["MatMul 'dense'", "Relu 'act'"]
    assert (step["precision"], step["outputs"]) == ("float", ["float32[3,4]"])
    assert not report["batching"]["merges_requests"]
    assert report["memory"]["constant_bytes"] == 64
    assert len(json.loads(succeed("explain", model, "--json", "--unfused"))["steps"]) == 2


def test_explain_describes_integer_products(save):
    model = save(graphs.int8_mlp(width=32, layers=2))
    report = json.loads(succeed("explain", model, "--json"))
    products = [step for step in report["steps"] if step["op"] == "IntegerMatMul"]
    assert [step["precision"] for step in products] == ["int8", "int8"]
    assert all(step["kernel"] and step["exactness"] for step in products)
    assert report["batching"]["merges_requests"]
    assert " Q/DQ\n" in succeed("explain", model)


def test_a_kernel_can_be_forced(save):
    model = save(graphs.int8_mlp(width=32, layers=2))
    steps = json.loads(succeed("explain", model, "--json", "--kernel", "igemm_s16"))["steps"]
    assert [step["kernel"] for step in steps if step["op"] == "IntegerMatMul"] == ["igemm_s16"] * 2
    unknown = run_octavo("bench", model, "--kernel", "fastest")
    assert unknown.returncode != 0
    assert "conv_u8s8_onednn" in unknown.stderr
    assert "Median" in succeed("bench", model, "--uncorrected", "--threads", 1, "--seconds", 0.01)


def test_explain_names_the_vectors_that_a_cap_leaves(save):
    result = run_octavo("explain", save(dense()), "--json", ONEDNN_MAX_CPU_ISA="SSE41")
    report = json.loads(result.stdout)
    assert (report["isa"], report["vectors"]) == ("SSE41", "SSE2")


def test_explain_says_why_a_product_stays_in_float(save):
    assert "is not quantized" in succeed("explain", save(graphs.slow()))


def test_explain_profiles_each_step(save):
    command = ("explain", save(graphs.slow()), "--profile", "--seconds", 0.01)
    steps = json.loads(succeed(*command, "--json"))["steps"]
    assert all(step["ms"] > 0 for step in steps)
    assert sum(step["share"] for step in steps) == pytest.approx(1)
    assert "Share" in succeed(*command)


def test_explain_keeps_names_as_text(save):
    assert "\x1b" not in succeed("explain", save(dense(output="y", name="a\x1b[2Jb")))


def test_explain_refuses_bad_shapes(save):
    model = save(dense())
    assert "must be [-1,4]" in fail("explain", model, "--shape", "x=1,5")
    assert "must be sizes such as" in fail("explain", model, "--shape", "big")
    assert "the model has x" in fail("explain", model, "--shape", "z=1x4")
    assert "working memory limit" in fail("explain", model, "--shape", "10000000000x4")


def test_bench_times_each_combination(save):
    flags = ("--threads", "1,2", "--batch", "1,3", "--seconds", 0.01, "--json")
    report = json.loads(succeed("bench", save(dense()), *flags))
    settings = [(row["workers"], row["threads"], row["batch"]) for row in report["results"]]
    assert settings == [(1, 1, 1), (1, 1, 3), (1, 2, 1), (1, 2, 3)]
    assert all(0 < row["fastest_ms"] <= row["median_ms"] for row in report["results"])


def test_bench_recommends_flags_that_fit_the_machine(save):
    command = ("bench", save(dense()), "--seconds", 0.01)
    report = json.loads(succeed(*command, "--json"))
    for goal in ("throughput", "latency"):
        flags = report["recommended"][goal]
        assert 1 <= flags["workers"] * flags["threads_per_worker"] <= report["usable_cpus"]
    assert "octavo serve --workers" in succeed(*command)


def test_bench_reports_a_request_that_fails(save):
    model = save(graphs.lookup(np.float32([1, 2])))
    assert "lookup" in fail("bench", model, "--input", save(np.int64([9])))
    assert "--batch" in fail("bench", model, "--batch", 0, code=2)


def test_long_work_shows_progress_on_a_terminal_only(save):
    command = ("bench", save(dense()), "--threads", 1, "--batch", 1, "--seconds")
    terminal, device = os.openpty()
    with subprocess.Popen([BINARY, *map(str, command), "60"], stderr=device) as process:
        os.close(device)
        shown = b""
        while b"Timing 1 of 1... 1 s" not in shown:
            shown += os.read(terminal, 100)
        process.kill()
    os.close(terminal)
    assert run_octavo(*command, 1.2).stderr == ""
