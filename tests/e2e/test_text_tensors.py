"""BYTES tensors and Triton's `classification` parameter, through tritonclient."""

import calls
import graphs
import numpy as np
import pytest
import rest
import text_folders as right
import tritonclient.grpc
import tritonclient.http
from harness import Server, eventually
from text_folders import LABELS, LONG, TEXTS, assert_close
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

SCORES = np.float32([[0.5, 4, np.nan, 4], [3, -1, 2, 0]])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = right.repository(tmp_path_factory.mktemp("models"))
    for name, model, settings in [
        ("labelled", graphs.adder(0), ""),
        ("unbatched", graphs.adder(0), "max_batch_size: 0"),
        ("integers", graphs.echo("i1"), ""),
        ("unlabelled", graphs.adder(0), ""),
    ]:
        graphs.publish(folder, name, model)
        config = f'{settings} output {{ name: "y" label_filename: "labels.txt" }}'
        labels = None if name == "unlabelled" else '\ufeffant\r\n"bée"\r\n\r\n'
        right.write_files(folder / name, {"config.pbtxt": config, "labels.txt": labels})
    with Server(folder) as server:
        yield server


@pytest.fixture(params=["grpc", "binary", "json"])
def infer(request, server):
    api = tritonclient.grpc if request.param == "grpc" else tritonclient.http
    form = {"binary_data": False} if request.param == "json" else {}

    def call(model, inputs, output, classes=0, **parameters):
        tensors = []
        for name, value in inputs.items():
            array = value if isinstance(value, np.ndarray) else np.array(value, object)
            tensors.append(api.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
            tensors[-1].set_data_from_numpy(array, **form)
        wanted = api.InferRequestedOutput(
            output, class_count=classes, **form if not classes else {}
        )
        with api.InferenceServerClient(
            server.grpc if request.param == "grpc" else server.http
        ) as c:
            result = c.infer(model, tensors, outputs=[wanted], parameters=parameters).as_numpy(
                output
            )
        return np.char.decode(result.astype("S"), "utf-8").tolist() if classes else result

    return call


def test_texts_are_embedded(infer):
    for texts in (TEXTS, [[text] for text in TEXTS]):
        assert_close(infer("embedder", {"text": texts}, "embedding"), right.embeddings(TEXTS))
    cut = infer("embedder", {"text": TEXTS}, "embedding", dimensions=3, normalize=False)
    assert_close(cut, [each.mean(axis=0)[:3] for each in right.outputs(TEXTS)])


def test_texts_are_scored(infer):
    logits = right.outputs(["cat"] * 4, TEXTS, labels=1)
    assert_close(
        infer("reranker", {"query": ["cat"], "text": TEXTS}, "scores"), right.sigmoid(logits)
    )
    scores = right.softmax(right.outputs(TEXTS, labels=3))
    assert_close(infer("classifier", {"text": TEXTS}, "scores"), scores)
    for (best,), row in zip(infer("classifier", {"text": TEXTS}, "scores", 1), scores, strict=True):
        score, index, label = best.split(":")
        assert_close(float(score), row.max())
        assert (int(index), label) == (row.argmax(), LABELS[row.argmax()])


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        ("embedder", {"TEXT": ["a"]}, "texts go in the BYTES input 'text'"),
        ("embedder", {"text": [["a", "b"]]}, r"must be \[texts\] or"),
        ("embedder", {"text": ["a", ""]}, "text at index 1: it is empty"),
        ("embedder", {"text": ["a"], "query": ["b"]}, "takes only input 'text'"),
        ("embedder", {"text": [LONG]}, "truncate is false"),
        ("reranker", {"text": ["a"]}, "input 'query' is missing"),
        ("labelled", {"x": ["a"]}, "'BYTES' but must be FP32"),
    ],
)
def test_a_fault_is_explained(infer, model, inputs, message):
    with pytest.raises(InferenceServerException, match=message):
        infer(model, inputs, "embedding", truncate=False)


def test_bytes_come_in_either_form_and_are_checked(server):
    def send(raw=(), **contents):
        text = {"name": "text", "datatype": "BYTES", "shape": [2], "contents": contents}
        request = service_pb2.ModelInferRequest(
            model_name="embedder", inputs=[text], raw_input_contents=raw
        )
        return calls.connect(server).ModelInfer(request)

    assert_close(calls.floats(send(bytes_contents=[b"a", b"b"])), right.embeddings("ab").ravel())
    for raw, message in [
        (b"\1\0\0\0a", "needs 2 elements, but its bytes hold 1"),
        (b"\1\0\0\0a\xff\xff\xff\xffb", "element 1 claims 4294967295 bytes, but 1 are left"),
        (b"\1\0\0\0a\1\0\0\0bc", "1 bytes follow its 2 elements"),
        (b"\1\0\0\0a\1\0\0\0\xff", "text at index 1: it is not UTF-8"),
    ]:
        with calls.fails("INVALID_ARGUMENT", message):
            send([raw])


def test_classes_are_ranked_and_labelled(infer):
    assert infer("labelled", {"x": SCORES[1:]}, "y", 9) == [
        ["3.000000:0:ant", "2.000000:2", "0.000000:3", '-1.000000:1:"bée"']
    ]
    assert infer("integers", {"x": np.int8([-3, 7, 1])}, "y", 2) == ['7:1:"bée"', "1:2"]


def test_classes_as_json_with_ties_and_nan(server):
    outputs = [{"name": "y", "parameters": {"classification": 3}}]
    request = rest.body(SCORES.tolist(), SCORES.shape, outputs=outputs)
    (rows,), (flat,) = (
        rest.infer(server, m, request).json["outputs"] for m in ("labelled", "unbatched")
    )
    assert (rows["datatype"], rows["shape"], flat["shape"]) == ("BYTES", [2, 3], [3])
    assert rows["data"][:3] == ['4.000000:1:"bée"', "4.000000:3", "0.500000:0:ant"]
    assert flat["data"][2] == "3.000000:4"


def test_a_missing_label_file_fails_only_classification(infer, server):
    assert infer("unlabelled", {"x": SCORES[1:]}, "y").tolist() == SCORES[1:].tolist()
    with pytest.raises(InferenceServerException, match="label_filename: cannot read labels"):
        infer("unlabelled", {"x": SCORES[1:]}, "y", 1)
    assert "cannot read labels.txt" in server.log()


def test_labels_are_watched_and_stay_in_their_folder(serve, tmp_path):
    graphs.publish(tmp_path, "m", graphs.adder(0))
    config = 'output { name: "y" label_filename: "%s" }'
    right.write_files(tmp_path, {"m/config.pbtxt": config % "../other", "other": "a", "m/own": "b"})
    server = serve(tmp_path, "--poll-interval", "20ms")
    request = rest.body([9, 0, 0, 0], outputs=[{"name": "y", "parameters": {"classification": 1}}])
    rest.infer(server, "m", request).check(400, "is not a path inside the model's folder")
    for files, label in [({"config.pbtxt": config % "own"}, b":b"), ({"own": "c"}, b":c")]:
        right.write_files(tmp_path / "m", files)
        eventually(
            lambda label=label: b"9.000000:0" + label in rest.infer(server, "m", request).body
        )
