"""What a text model takes from its folder, and where that folder may be."""

import json
import shutil

import graphs
import numpy as np
import octavo
import pytest
import text_folders as right
from harness import PATIENCE_S, eventually, run_octavo
from onnx import TensorProto
from text_folders import LIMIT, LONG, TEXTS, WIDTH, assert_close, embedder, unit

COMMIT = "0123456789abcdef" * 2 + "01234567"
POOLING = "1_Pooling/config.json"
PROMPTS = {"prompts": {"query": "query: ", "plain": ""}, "default_prompt_name": "query"}


@pytest.fixture
def client_of(serve):
    return lambda *flags: octavo.Client(serve(None, *flags).grpc, timeout=PATIENCE_S)


def names(server):
    index = server.client.get_model_repository_index().models
    return sorted(f"{model.name} {model.version} {model.state}" for model in index)


def pooled(pool, texts=TEXTS, **options):
    return [pool(each) for each in right.outputs(texts, **options)]


def weighted_mean(tokens):
    return np.average(tokens, axis=0, weights=np.arange(len(tokens)) + 1)


@pytest.mark.parametrize(
    ("config", "flags", "pool"),
    [
        ({"pooling_mode_cls_token": True}, [], lambda t: t[0]),
        ({"pooling_mode": "lasttoken"}, [], lambda t: t[-1]),
        ({"pooling_mode": "weightedmean"}, [], weighted_mean),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, [], lambda t: t.sum(0) / len(t) ** 0.5),
        ({"pooling_mode": ["mean", "max"]}, [], lambda t: np.r_[t.mean(0), t.max(0)]),
        (None, ["--pooling", "mean"], lambda t: t.mean(0)),
        ({"pooling_mode": "mean"}, ["--pooling", "last"], lambda t: t[-1]),
    ],
)
def test_pooling(config, flags, pool, client_of, tmp_path):
    client = client_of(embedder(tmp_path / "m", {POOLING: config}), *flags)
    assert_close(client.embed("m", TEXTS, normalize=False), pooled(pool))


def test_pooling_is_never_guessed(serve, tmp_path):
    server = serve(None, embedder(tmp_path / "m", {POOLING: None}))
    assert "--pooling" in server.banner
    with pytest.raises(octavo.Error, match="--pooling mean, cls or last"):
        octavo.Client(server.grpc).embed("m", TEXTS)


def test_the_graphs_own_sentence_embedding_is_used(client_of, tmp_path):
    model = right.encoder()
    reduce = graphs.node(
        "ReduceMin", ["last_hidden_state"], ["sentence_embedding"], axes=[1], keepdims=0
    )
    model.graph.node.append(reduce)
    model.graph.output.append(graphs.tensor("sentence_embedding", graphs.FLOAT, ["batch", "width"]))
    folder = embedder(tmp_path / "m", {"onnx/model.onnx": model, POOLING: None})
    assert_close(client_of(folder).embed("m", TEXTS), unit(pooled(lambda t: t.min(0))))
    assert_close(client_of(folder, "--pooling=mean").embed("m", TEXTS), right.embeddings(TEXTS))


@pytest.mark.parametrize("included", [True, False])
def test_prompts(included, client_of, tmp_path):
    pooling = {"pooling_mode": "mean", "include_prompt": included}
    files = {"config_sentence_transformers.json": PROMPTS, POOLING: pooling}
    client = client_of(embedder(tmp_path / "m", files))
    # [CLS], query and the colon.
    expected = pooled(lambda t: t[0 if included else 3 :].mean(0), [f"query: {t}" for t in TEXTS])
    assert_close(client.embed("m", TEXTS), unit(expected))
    assert_close(client.embed("m", TEXTS, prompt_name="plain"), right.embeddings(TEXTS))
    with pytest.raises(octavo.Error, match="no prompt 'other'; it has plain, query"):
        client.embed("m", TEXTS, prompt_name="other")


def safetensors(**tensors):
    header, data = {}, b""
    for name, array in tensors.items():
        place = [len(data), len(data) + array.nbytes]
        entry = {"dtype": f"F{8 * array.itemsize}", "shape": array.shape, "data_offsets": place}
        header[f"linear.{name}"] = entry
        data += array.tobytes()
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def modules(*kinds):
    kinds = "Transformer", "Pooling", *kinds
    return [
        {"path": f"{i}_{kind}" if i else "", "type": f"sentence_transformers.models.{kind}"}
        for i, kind in enumerate(kinds)
    ]


def dense_files():
    source = np.random.default_rng(0)
    first, bias = (
        source.normal(0, 0.1, (10, WIDTH)).astype("f4"),
        source.normal(size=10).astype("f4"),
    )
    second = source.normal(size=(5, 10)).astype("f2")
    linear = {"bias": False, "activation_function": "torch.nn.modules.linear.Identity"}
    files = {
        "modules.json": modules("Dense", "Normalize", "Dense"),
        "2_Dense/config.json": {"in_features": WIDTH, "out_features": 10},
        "2_Dense/model.safetensors": safetensors(weight=first, bias=bias),
        "4_Dense/config.json": {"in_features": 10, "out_features": 5, **linear},
        "4_Dense/model.safetensors": safetensors(weight=second),
    }
    return files, lambda tokens: second @ unit(np.tanh(first @ tokens.mean(0) + bias))


def test_dense_modules(client_of, tmp_path):
    files, pool = dense_files()
    assert_close(
        client_of(embedder(tmp_path / "m", files)).embed("m", TEXTS, normalize=False), pooled(pool)
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"modules.json": modules("LayerNorm")}, "module 2, 'LayerNorm', is not supported"),
        (dense_files()[0] | {"2_Dense/model.safetensors": None}, "no 2_Dense/model.safetensors"),
        ({"onnx/model.onnx": graphs.adder(1)}, "takes only tensors: its input 'x' is none of"),
        ({"config.json": None, "sentence_bert_config.json": None}, "set model_max_length"),
    ],
)
def test_what_cannot_be_embedded_is_explained(files, message, client_of, tmp_path):
    with pytest.raises(octavo.Error, match=message):
        client_of(embedder(tmp_path / "m", files)).embed("m", TEXTS)


@pytest.mark.parametrize(
    ("tokenizer", "config", "expected"),
    [
        ({"model_max_length": 10}, {"max_position_embeddings": 64}, {"limit": 10}),
        ({"model_max_length": 10**30}, {"max_position_embeddings": 30}, {"limit": 30}),
        ({"model_max_length": 9, "truncation_side": "left"}, {}, {"limit": 9, "direction": "left"}),
        (
            None,
            {"model_type": "roberta", "max_position_embeddings": 30, "pad_token_id": 1},
            {"limit": 28, "first_position": 2},
        ),
    ],
)
def test_the_limit_comes_from_the_files(tokenizer, config, expected, client_of, tmp_path):
    files = {
        "sentence_bert_config.json": None,
        "tokenizer_config.json": tokenizer,
        "config.json": config,
    }
    vectors = client_of(embedder(tmp_path / "m", files)).embed("m", [LONG])
    assert vectors.tokens == expected["limit"]
    assert_close(vectors, right.embeddings([LONG], **expected))


def test_do_lower_case(client_of, tmp_path):
    tokenizer = right.word_pieces()
    tokenizer.normalizer = None
    settings = {"max_seq_length": LIMIT, "do_lower_case": True}
    files = {"tokenizer.json": tokenizer.to_str(), "sentence_bert_config.json": settings}
    vectors = client_of(embedder(tmp_path / "m", files)).embed("m", ["The CAT"])
    assert_close(vectors, right.embeddings(["the cat"]))


def test_a_graph_of_one_length_and_int32_is_padded(client_of, tmp_path):
    files = {"onnx/model.onnx": right.encoder(length=12, id_type=TensorProto.INT32)}
    vectors = client_of(embedder(tmp_path / "m", files)).embed("m", [*TEXTS, LONG])
    assert_close(vectors, right.embeddings([*TEXTS, LONG], limit=12))


def test_independent_labels_get_a_sigmoid(client_of, tmp_path):
    folder = right.classifier(tmp_path / "m", problem_type="multi_label_classification")
    (labels,), (logits,) = client_of(folder).classify("m", ["a"]), right.outputs(["a"], labels=3)
    assert_close([dict(labels)[name] for name in right.LABELS], right.sigmoid(logits))


def test_files_as_windows_saves_them(client_of, tmp_path):
    files, pool = dense_files()
    for path in embedder(tmp_path / "m", files).rglob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert_close(client_of(tmp_path / "m").embed("m", TEXTS), unit(pooled(pool)))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tokenizer.json": "{"}, "tokenizer.json: EOF while parsing"),
        ({"config.json": "{}".encode("utf-16")}, "config.json is not JSON in UTF-8"),
        ({"config.json": "[" * 100000 + "]" * 100000, "tokenizer.json": ""}, "tokenizer.json"),
        ({"sentence_bert_config.json": {"max_seq_length": "long"}}, 'max_seq_length is "long" but'),
        ({"sentence_bert_config.json": {"max_seq_length": 3}}, "leaves no room for text"),
        ({POOLING: {"pooling_mode": "median"}}, 'pooling_mode is "median" but must be cls'),
        ({"modules.json": [modules()[1] | {"path": "../other"}]}, "not a path inside"),
        ({"config_sentence_transformers.json": {"default_prompt_name": "q"}}, "must be in prompts"),
        (dense_files()[0] | {"2_Dense/model.safetensors": b"\xff" * 20}, "not a whole safetensors"),
        (
            dense_files()[0]
            | {"2_Dense/model.safetensors": safetensors(weight=np.eye(2, dtype="f4"))},
            f"linear.weight must have the shape [10,{WIDTH}]",
        ),
        ({"onnx/model.onnx": None}, "optimum-cli export onnx"),
        (
            {"onnx/model.onnx": None, "onnx/a.onnx": "", "onnx/b.onnx": ""},
            "onnx/a.onnx, onnx/b.onnx",
        ),
    ],
)
def test_a_faulty_folder_is_explained_at_the_start(files, message, tmp_path):
    done = run_octavo("serve", embedder(tmp_path / "m", files))
    assert done.returncode == 1
    assert message in done.stderr


def test_a_tokenizer_that_panics_fails_only_its_load(tmp_path):
    tokenizer = json.loads(right.word_pieces().to_str())
    tokenizer["normalizer"] = {"type": "Precompiled", "precompiled_charsmap": "AAAA"}
    done = run_octavo("serve", embedder(tmp_path / "m", {"tokenizer.json": tokenizer}))
    assert (done.returncode, "panicked" in done.stderr) == (1, False)
    assert "tokenizer.json: the tokenizer cannot handle it" in done.stderr


@pytest.fixture
def snapshot(tmp_path):
    """As the hub's client leaves it: links to blobs, beside an older snapshot."""
    entry = tmp_path / "hub/models--someone--tiny-v2"
    folder = embedder(entry / "snapshots" / COMMIT)
    right.write_files(
        entry, {"refs/main": COMMIT, "blobs/unused": "", f"snapshots/{'0' * 40}/a": ""}
    )
    for index, path in enumerate([path for path in folder.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(entry / "blobs" / str(index)))
    return folder


@pytest.mark.parametrize("levels_up", range(4))
def test_a_snapshot_has_the_hubs_name(levels_up, snapshot, serve):
    server = serve(None, f"{[snapshot, *snapshot.parents][levels_up]}/")
    assert names(server) == ["tiny-v2 1 READY"]
    assert_close(octavo.Client(server.grpc).embed("tiny-v2", TEXTS), right.embeddings(TEXTS))


@pytest.mark.parametrize("report", ["\x1b[32m✓ Downloaded\x1b[0m\n  path: {}", "path={}"])
def test_what_hf_download_prints_stands_for_its_folder(report, snapshot, serve):
    assert names(serve(None, report.format(snapshot))) == ["tiny-v2 1 READY"]


def test_a_commit_hash_is_never_the_name(snapshot, serve, tmp_path):
    copy = shutil.copytree(snapshot, tmp_path / COMMIT)
    assert "set --model-name" in run_octavo("serve", copy).stderr
    assert names(serve(None, copy, "--model-name", "mine")) == ["mine 1 READY"]


def test_the_layouts_of_a_repository(snapshot, serve, tmp_path):
    root = tmp_path / "models"
    embedder(root / "flat", {"onnx/model.onnx": None, "model.onnx": right.encoder()})
    embedder(root / "versions/3")
    embedder(root / "shared", {"onnx/model.onnx": None, "2/model.onnx": right.encoder()})
    embedder(root / "exported", {"onnx/tokenizer.json": right.word_pieces().to_str()})
    embedder(root / "damaged", {"tokenizer.json": "{"})
    (root / "linked").symlink_to(snapshot)
    server = serve(root)
    client = octavo.Client(server.grpc)
    for name in ("flat", "versions", "shared", "exported", "linked"):
        assert_close(client.embed(name, TEXTS), right.embeddings(TEXTS))
    assert client.is_ready("damaged")
    assert "text_unavailable" in server.log()
    with pytest.raises(octavo.Error, match="names no model; to embed, name one of exported, flat"):
        client.embed("", TEXTS)
    assert names(serve(root / "exported")) == ["exported 1 READY"]
    assert names(serve(root / "flat")) == ["model 1 READY"]


def test_another_file_is_chosen(client_of, tmp_path):
    folder = embedder(tmp_path / "m", {"onnx/other.onnx": right.encoder(seed=1)})
    for arguments in [
        (folder, "--model-file", "onnx/other.onnx"),
        (folder, "--model-file", "other.onnx"),
        (folder / "onnx/other.onnx",),
    ]:
        assert_close(client_of(*arguments).embed("", TEXTS), right.embeddings(TEXTS, seed=1))
    assert run_octavo("serve", folder, "--model-file", "../m.onnx").returncode == 2


def parameter(key, value):
    return f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}\n'


def test_a_models_own_settings_come_before_the_flags(serve, tmp_path):
    embedder(tmp_path / "usual")
    config = parameter("quantize", "false") + parameter("pooling", "cls")
    config += 'default_model_filename: "other.onnx"'
    embedder(tmp_path / "own", {"config.pbtxt": config, "onnx/other.onnx": right.encoder(seed=1)})
    embedder(tmp_path / "wrong", {"config.pbtxt": parameter("quantize", "int4")})
    server = serve(
        tmp_path, "--poll-interval=20ms", env={"OCTAVO_QUANTIZE": "1", "OCTAVO_POOLING": "last"}
    )
    client = octavo.Client(server.grpc)
    assert_close(client.embed("own", TEXTS), unit(pooled(lambda t: t[0], seed=1)))
    exact, quantized = unit(pooled(lambda t: t[-1])), client.embed("usual", TEXTS)
    assert 1e-4 < np.abs(quantized - exact).max() < 0.02
    assert "quantize is 'int4' but must be true or false" in server.banner
    right.write_files(tmp_path / "usual", {"config.pbtxt": parameter("quantize", "false")})
    eventually(lambda: np.abs(client.embed("usual", TEXTS) - exact).max() < 2e-5)


def test_changed_files_are_reloaded_and_damaged_ones_are_not(serve, tmp_path):
    server = serve(None, embedder(tmp_path / "m"), "--poll-interval=20ms")
    client, first_token = octavo.Client(server.grpc), unit(pooled(lambda t: t[0]))
    right.write_files(tmp_path / "m", {POOLING: {"pooling_mode": "cls"}})
    eventually(lambda: np.abs(client.embed("m", TEXTS) - first_token).max() < 2e-5)
    right.write_files(tmp_path / "m", {"tokenizer.json": "{"})
    eventually(lambda: server.metric("octavo_model_load_failed") == 1)
    assert_close(client.embed("m", TEXTS), first_token)
