"""The input and output lists of config.pbtxt, through Triton's clients for gRPC and REST."""

import json

import graphs
import numpy as np
import pytest
import tritonclient.grpc as triton_grpc
import tritonclient.http as triton_http
from graphs import FLOAT, adder, node, publish, tensor
from harness import Server, eventually
from test_repository import QUICK, added, index, logged
from test_tools import fail, succeed
from tritonclient.utils import InferenceServerException


def scaler(x, gain, /, **defaults):
    """y = x * gain and z = -x, for inputs of these shapes."""
    nodes = [node("Mul", ["x", "gain"], ["y"]), node("Neg", ["x"], ["z"])]
    inputs = [tensor("x", FLOAT, x), tensor("gain", FLOAT, gain)]
    return graphs.model(nodes, inputs, [tensor(name, FLOAT, x) for name in "yz"], **defaults)


def entries(role, *texts):
    return f"{role} [{', '.join(f'{{ {text} }}' for text in texts)}]\n"


COLUMN = "data_type: TYPE_FP32 dims: [1] reshape: { shape: [] }"
OPEN = "dims: [-1, 2, -1] reshape { shape: [2, -1, 1, -1] }"
MODELS = {
    "columns": (
        scaler(["n"], ["n"]),
        "max_batch_size: 8\n"
        + entries("input", f'name: "gain" {COLUMN}', f'name: "x" {COLUMN}')
        + entries("output", f'name: "y" {COLUMN}'),
    ),
    # As in Triton's quick start: the model has a batch axis of 1, which clients do not see.
    "image": (
        scaler([1, 3, 2, 2], []),
        "max_batch_size: 0\n"
        + entries("input", 'name: "x" dims: [3, 2, 2] reshape { shape: [1, 3, 2, 2] }')
        + entries("output", 'name: "z"', 'name: "y" dims: [12] reshape { shape: [1, 3, 2, 2] }'),
    ),
    "open": (
        scaler([2, "a", 1, "b"], []),
        entries("input", f'name: "x" {OPEN}') + entries("output", f'name: "y" {OPEN}'),
    ),
    "narrow": (scaler(["n", "m"], []), entries("input", 'name: "x" dims: [-1, 3]')),
    "scalars": (
        scaler([], []),
        entries("input", 'name: "x" dims: [1]') + entries("output", 'name: "y" dims: [1]'),
    ),
    "optional": (
        scaler(["n", 3], [3], gain=np.float32([1, 2, 3])),
        "max_batch_size: 2\n" + entries("input", 'name: "gain" optional: true'),
    ),
    "unranked": (
        graphs.echo("float32"),
        entries("output", 'name: "y" dims: [4] reshape { shape: [2, 2] }'),
    ),
}


def configure(repository, name, model, config):
    publish(repository, name, model)
    (repository / name / "config.pbtxt").write_text(config)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("models")
    for name, (model, config) in MODELS.items():
        configure(repository, name, model, config)
    with Server(repository, "--strict") as server:
        yield server


@pytest.fixture(params=["grpc", "json", "binary"])
def infer(request, server):
    """infer(model, *outputs, **inputs) gives each output as a nested list."""
    module, address = triton_http, server.http
    form = {"binary_data": request.param == "binary"}
    if request.param == "grpc":
        module, address, form = triton_grpc, server.grpc, {}

    def call(model, *outputs, **inputs):
        sent = []
        for name, value in inputs.items():
            array = np.asarray(value, np.float32)
            sent.append(module.InferInput(name, list(array.shape), "FP32"))
            sent[-1].set_data_from_numpy(array, **form)
        wanted = [module.InferRequestedOutput(name, **form) for name in outputs]
        reply = client.infer(model, sent, outputs=wanted or None)
        body = reply.get_response() if form else reply.get_response(as_json=True)
        return {each["name"]: reply.as_numpy(each["name"]).tolist() for each in body["outputs"]}

    with module.InferenceServerClient(address) as client:
        yield call


def refused(message):
    return pytest.raises(InferenceServerException, check=lambda error: message in str(error))


def test_a_reshape_leaves_the_batch_axis_alone(infer):
    assert infer("columns", x=[[1], [2]], gain=[[3], [4]]) == {"y": [[3], [8]]}
    assert infer("columns", x=[1, 2], gain=[3, 4]) == {"y": [[3], [8]]}
    with refused("input 'x' has shape [1,2] but must be [-1,1]"):
        infer("columns", x=[[1, 2]], gain=[[3]])
    with refused("9 rows, above the model's max_batch_size of 8"):
        infer("columns", x=np.ones((9, 1)), gain=np.ones((9, 1)))


def test_an_unlisted_output_must_be_asked_for(infer):
    assert infer("columns", "z", "y", x=[[2]], gain=[[3]]) == {"z": [-2], "y": [[6]]}


def test_a_reshape_hides_a_fixed_batch_axis(infer):
    x = np.arange(12).reshape(3, 2, 2)
    reply = infer("image", x=x, gain=2)
    assert list(reply.items()) == [("z", [(-x).tolist()]), ("y", (2 * x).ravel().tolist())]


def test_open_sizes_keep_their_order(infer):
    x = np.arange(30).reshape(3, 2, 5)
    reply = infer("open", "y", "z", x=x, gain=2)
    assert reply == {"y": (2 * x).tolist(), "z": (-x).reshape(2, 3, 1, 5).tolist()}


def test_dims_narrow_what_the_model_takes(infer):
    assert infer("narrow", "y", x=[[1, 2, 3]], gain=2) == {"y": [[2, 4, 6]]}
    with refused("input 'x' has shape [1,2] but must be [-1,3]"):
        infer("narrow", x=[[1, 2]], gain=2)


def test_a_scalar_may_arrive_as_a_list_of_one(infer):
    assert infer("scalars", x=[2], gain=[3]) == infer("scalars", x=2, gain=3) == {"y": [6]}
    for gain in ([3, 3], [[3]]):
        with refused("but must be []"):
            infer("scalars", x=2, gain=gain)


def test_an_optional_input_defaults_to_its_initializer(infer):
    assert infer("optional", "y", x=[[2, 2, 2]]) == {"y": [[2, 4, 6]]}
    assert infer("optional", "y", x=[[2, 2, 2]], gain=[0, 5, 0]) == {"y": [[0, 10, 0]]}
    with refused("input 'x' is missing"):
        infer("optional", gain=[1, 1, 1])


def test_an_output_that_does_not_fit_its_reshape_is_an_error(infer):
    assert infer("unranked", x=[[1, 2], [3, 4]]) == {"y": [1, 2, 3, 4]}
    with refused("output 'y' came out as [3], but its reshape in config.pbtxt needs [2,2]"):
        infer("unranked", x=[1, 2, 3])


@pytest.mark.parametrize(
    ("model", "inputs", "outputs"),
    [
        ("columns", [("gain", [-1, 1]), ("x", [-1, 1])], [("y", [-1, 1])]),
        ("image", [("x", [3, 2, 2]), ("gain", [])], [("z", [1, 3, 2, 2]), ("y", [12])]),
        ("scalars", [("x", [1]), ("gain", [])], [("y", [1])]),
        ("optional", [("gain", [3]), ("x", [-1, 3])], [("y", [-1, 3]), ("z", [-1, 3])]),
    ],
)
def test_metadata_has_the_shapes_of_clients(server, model, inputs, outputs):
    over_grpc = server.client.get_model_metadata(model)
    with triton_http.InferenceServerClient(server.http) as http:
        over_rest = http.get_model_metadata(model)
    for role, expected in [("inputs", inputs), ("outputs", outputs)]:
        assert [(each.name, each.shape) for each in getattr(over_grpc, role)] == expected
        assert [(each["name"], each["shape"]) for each in over_rest[role]] == expected


def test_the_config_call_repeats_the_lists(server):
    config = server.client.get_model_config("columns").config
    assert config.max_batch_size == 8
    for each in [*config.input, *config.output]:
        assert (each.dims, each.HasField("reshape"), each.reshape.shape) == ([1], True, [])
    with triton_http.InferenceServerClient(server.http) as http:
        x = http.get_model_config("image")["input"][0]
    assert (x["dims"], x["reshape"]) == ([3, 2, 2], {"shape": [1, 3, 2, 2]})
    assert "columns v1: gain FP32[-1,1], x FP32[-1,1] -> y FP32[-1,1]\n" in server.banner
    assert "config_" not in server.log()


def test_the_command_may_leave_out_an_optional_input(server, tmp_path):
    path = tmp_path / "inputs.json"
    command = "infer", "optional", path, "--json", "--address", server.grpc
    path.write_text('{"x": [[2, 2, 2]]}')
    assert json.loads(succeed(*command))["outputs"][0]["data"] == [2, 4, 6]
    path.write_text('{"gain": [2, 2, 2]}')
    assert "input 'x' is missing; pass x=FILE.npy" in fail(*command)


BAD_RESHAPES = {
    'name: "x" dims: [-1, 3] reshape { shape: [-1, 4] }': "must have as many elements",
    'name: "x" dims: [4] reshape { shape: [-1, 4] }': "as many sizes of -1",
    'name: "x" dims: [4] reshape { shape: [4] }': "reshape gives [4], but the model has [-1,4]",
    'name: "x" dims: [0] reshape { shape: [0, 4] }': "only -1 and positive sizes",
    f'name: "x" dims: [{2**62}, 4] reshape {{ shape: [{2**62}, 4] }}': "dims [4611686018427387904",
    'name: "w" dims: [1] reshape {}': "input 'w': the model has no input of that name",
}


def test_a_reshape_that_cannot_be_honoured_fails_the_load(serve, tmp_path):
    for number, entry in enumerate(BAD_RESHAPES):
        configure(tmp_path, f"m{number}", adder(1), entries("input", entry))
    states = index(serve(tmp_path))
    for number, cause in enumerate(BAD_RESHAPES.values()):
        state, reason = states[f"m{number}", "1"]
        assert (state, cause in reason) == ("UNAVAILABLE", True), reason


STALE_LISTS = {
    entries("input", 'name: "old" dims: [4]'): "input 'old': the model has no input of that name",
    entries("output", 'name: "old" dims: [4]'): "the model has no output of that name",
    entries("input", 'name: "x" data_type: TYPE_STRING'): "is string, but the model has float32",
    entries("input", 'name: "x" dims: [4]'): "dims gives [4], but the model has [-1,4]",
    "max_batch_size: 4 " + entries("output", 'name: "y" dims: [-1, 4]'): "give [-1,-1,4], but",
    entries("input", 'name: "x"', 'name: "x"'): "listed twice",
    entries("input", 'name: "x" optional: true'): "cannot be optional without an initializer",
}


def test_any_other_entry_that_contradicts_the_model_gets_a_warning(serve, tmp_path):
    for number, config in enumerate(STALE_LISTS):
        configure(tmp_path, f"m{number}", adder(1), config)
    server = serve(tmp_path, "--strict")
    for number, cause in enumerate(STALE_LISTS.values()):
        assert added(server, f"m{number}") == 1
        [warning] = logged(server, "config_tensor_ignored", f"m{number}")
        assert cause in warning


def test_a_change_to_the_lists_takes_effect_unless_it_is_wrong(serve, tmp_path):
    def reshape_to(dims):
        entry = f'name: "y" dims: {dims} reshape {{ shape: [-1, 4] }}'
        (tmp_path / "m/.next").write_text(entries("output", entry))
        (tmp_path / "m/.next").replace(tmp_path / "m/config.pbtxt")

    def shape():
        return server.infer("m", {"x": np.zeros((1, 4), np.float32)})["y"].shape

    publish(tmp_path, "m", adder(1))
    server = serve(tmp_path, *QUICK)
    reshape_to([-1, 2, 2])
    eventually(lambda: shape() == (1, 2, 2))
    reshape_to([-1, 5])
    eventually(lambda: "as many elements" in index(server)["m", "1"][1])
    assert shape() == (1, 2, 2)
