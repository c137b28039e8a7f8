"""Each field of config.pbtxt has a class in the manual, and the server treats it so."""

import re

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool
from graphs import adder, publish
from harness import ROOT, Server
from test_repository import added, index, logged
from tritonclient.grpc import model_config_pb2


def own_descriptor():
    pool = descriptor_pool.DescriptorPool()
    files = (ROOT / "client/python/octavo/descriptors.binpb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(files).file:
        pool.Add(file)
    return pool.FindMessageTypeByName("inference.ModelConfig")


def leaves(message, prefix=""):
    """Each path to a field with none inside it, and a text that sets it."""
    for field in message.fields:
        path = prefix + field.name
        if field.message_type and field.message_type.fields:
            for inner, text in leaves(field.message_type, f"{path}."):
                yield inner, f"{field.name} {{ {text} }}"
        elif field.message_type:
            yield path, f"{field.name} {{}}"
        elif field.enum_type:
            yield path, f"{field.name}: {field.enum_type.values[-1].name}"
        else:
            value = {field.TYPE_STRING: '"other"', field.TYPE_BOOL: "true"}.get(field.type, 1)
            yield path, f"{field.name}: {value}"


def classes_in_the_manual():
    _, *parts = re.split(r"^## (\w+)\n", (ROOT / "docs/configuration.md").read_text(), flags=re.M)
    return [
        (path, heading)
        for heading, text in zip(parts[::2], parts[1::2], strict=True)
        for cell in re.findall(r"^\| (`.*?) \|", text, re.M)
        for path in re.findall("`(.*?)`", cell)
    ]


FIELDS = dict(leaves(own_descriptor()))
CLASSES = classes_in_the_manual()
X, Y = 'name: "x" dims: [-1, 4]', 'name: "y" dims: [-1, 4]'
SPLIT = "dims: [-1, 2, 2] reshape { shape: [-1, 4] }"
# A setting for each honoured field, and what the ModelConfig call then shows.
HONOURED = {
    "name": ('name: "{folder}"', 'name: "{folder}"'),
    "max_batch_size": ("max_batch_size: 7", "max_batch_size: 7"),
    "version_policy": ("version_policy { latest { num_versions: 3 } }", "num_versions: 3"),
    "default_model_filename": ('default_model_filename: "net"', 'filename: "net"'),
    "dynamic_batching.max_queue_delay_microseconds": (
        "dynamic_batching { max_queue_delay_microseconds: 9 }",
        "microseconds: 9",
    ),
    "parameters": ('parameters { key: "quantize" value { string_value: "true" } }', "quantize"),
    "output.label_filename": ('output { name: "y" label_filename: "config.pbtxt" }', "pbtxt"),
    "input.name": ('input { name: "x" }', 'name: "x"'),
    "output.name": ('output { name: "y" }', 'name: "y"'),
    "input.data_type": (f"input {{ {X} data_type: TYPE_FP32 }}", "TYPE_FP32"),
    "output.data_type": (f"output {{ {Y} data_type: TYPE_FP32 }}", "TYPE_FP32"),
    "input.dims": ('input { name: "x" dims: [5, 4] }', "dims: 5"),
    "output.dims": ('output { name: "y" dims: [5, 4] }', "dims: 5"),
    "input.reshape": (f'input {{ name: "x" {SPLIT} }}', "shape: 4"),
    "output.reshape": (f'output {{ name: "y" {SPLIT} }}', "shape: 4"),
    "input.optional": ('input { name: "amount" optional: true }', "optional: true"),
    "input.format": (f"input {{ {X} format: FORMAT_NHWC }}", "FORMAT_NHWC"),
}


def rows_for(field):
    return [(path, kind) for path, kind in CLASSES if f"{field}.".startswith(f"{path}.")]


def fields_that_are(kind):
    return {field: row[0] for field in FIELDS for row in rows_for(field) if row[1] == kind}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Has a model for each field, named by its path."""
    repository = tmp_path_factory.mktemp("models")
    others = {field: text for field, text in FIELDS.items() if not field.startswith("parameters.")}
    model = adder(1)
    model.graph.input.add(name="amount").type.tensor_type.elem_type = 1
    for field, text in (others | {field: each[0] for field, each in HONOURED.items()}).items():
        path = publish(repository, field, model)
        path.with_name("net").hardlink_to(path)
        (repository / field / "config.pbtxt").write_text(text.replace("{folder}", field))
    with Server(repository) as server:
        yield server


def test_every_field_of_tritons_is_declared():
    assert dict(leaves(model_config_pb2.ModelConfig.DESCRIPTOR)).keys() - FIELDS.keys() == set()


def test_every_declared_field_has_one_class():
    assert len(FIELDS) > 100
    assert [field for field in FIELDS if len(rows_for(field)) != 1] == []
    assert {row for field in FIELDS for row in rows_for(field)} == set(CLASSES)
    assert {kind for _, kind in CLASSES} == {"Honoured", "Ignored", "Refused"}


def test_an_honoured_field_shows_in_the_config_and_gets_no_warning(server):
    assert set(fields_that_are("Honoured").values()) == set(HONOURED)
    for field, (_, shown) in HONOURED.items():
        assert shown.replace("{folder}", field) in str(server.client.get_model_config(field))
        assert logged(server, "config_", field) == []


def test_an_ignored_field_is_named_in_a_warning(server):
    for field, row in fields_that_are("Ignored").items():
        assert added(server, field) == 1
        [warning] = logged(server, "config_fields_ignored", field)
        assert row in warning.removeprefix("fields=").split(","), field


def test_a_refused_field_is_named_in_the_reason(server):
    states = index(server)
    for field, row in fields_that_are("Refused").items():
        state, reason = states[field, "1"]
        assert state == "UNAVAILABLE", field
        assert re.search(rf"{row.split('.')[-1]}( '\w*')? is not supported; \w", reason), field
