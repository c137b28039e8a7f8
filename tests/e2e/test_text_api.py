"""The text API over gRPC: its answers, its refusals, and its place in the queue."""

import asyncio
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import calls
import graphs
import numpy as np
import octavo
import pytest
import text_folders as right
from harness import BINARY, PATIENCE_S, eventually
from octavo._protos import message_class
from text_folders import LABELS, LIMIT, LONG, TEXTS, WIDTH, assert_close, sentences


def connect(server, **options):
    return octavo.Client(server.grpc, timeout=PATIENCE_S, **options)


@pytest.fixture(scope="module")
def client(text_server):
    with connect(text_server) as client:
        yield client


def refusal(call, *arguments, **options):
    with pytest.raises(octavo.Error) as failure:
        call(*arguments, **options)
    return f"{failure.value.code.name}: {failure.value.message}"


def test_embeddings(client):
    vectors = client.embed("embedder", TEXTS)
    assert_close(vectors, right.embeddings(TEXTS))
    assert vectors.dtype == np.float32
    assert (vectors.tokens, vectors.truncated_texts) == (
        sum(len(right.encode(t)) for t in TEXTS),
        0,
    )
    assert client.embed("embedder", TEXTS[1]).tolist() == vectors[1].tolist()
    assert type(vectors @ vectors[0]) is np.ndarray


def test_dimensions_are_cut_before_normalizing(client):
    means = np.array([each.mean(axis=0) for each in right.outputs(TEXTS)])
    assert_close(client.embed("embedder", TEXTS, normalize=False), means)
    assert_close(client.embed("embedder", TEXTS, dimensions=5), right.unit(means[:, :5]))
    for dimensions in (0, WIDTH + 1):
        assert f"from 1 to {WIDTH}" in refusal(
            client.embed, "embedder", TEXTS, dimensions=dimensions
        )


def test_reranking(client):
    texts = [*TEXTS, TEXTS[0], LONG]
    logits = np.ravel(right.outputs(["where is the cat?"] * len(texts), texts, labels=1))
    order = np.argsort(-logits, kind="stable")
    ranked = client.rerank("reranker", "where is the cat?", texts)
    assert [each.index for each in ranked] == order.tolist()
    assert_close([each.score for each in ranked], right.sigmoid(logits[order]))
    assert ranked.truncated_texts == 1
    raw = client.rerank("reranker", "where is the cat?", texts, top_n=2, raw_scores=True)
    assert_close([each.score for each in raw], logits[order[:2]])
    assert "top_n must be" in refusal(client.rerank, "reranker", "a", texts, top_n=0)


@pytest.mark.parametrize("pairs", [[], TEXTS[::-1]])
def test_classification(client, pairs):
    logits = np.array(right.outputs(TEXTS, pairs, labels=3))
    for raw, scores in [(True, logits), (False, right.softmax(logits))]:
        results = client.classify("classifier", TEXTS, text_pairs=pairs, raw_scores=raw)
        for labels, row in zip(results, scores, strict=True):
            assert [each.label for each in labels] == [LABELS[i] for i in np.argsort(-row)]
            assert_close([each.score for each in labels], -np.sort(-row))


def test_the_asyncio_client_gives_the_same(client, text_server):
    calls = [("embed", "embedder"), ("rerank", "reranker", "cat"), ("classify", "classifier")]

    async def ask():
        async with octavo.aio.Client(text_server.grpc) as other:
            return [await getattr(other, name)(*arguments, TEXTS) for name, *arguments in calls]

    for (name, *arguments), result in zip(calls, asyncio.run(ask()), strict=True):
        assert np.array_equal(result, getattr(client, name)(*arguments, TEXTS))


def test_long_texts_are_cut_counted_or_refused(client):
    fits, passes = "cat " * (LIMIT - 2), "cat " * (LIMIT - 1)
    texts = [fits, LONG, passes]
    vectors = client.embed("embedder", texts)
    assert_close(vectors, right.embeddings(texts))
    assert (vectors.tokens, vectors.truncated_texts) == (3 * LIMIT, 2)
    assert refusal(client.embed, "embedder", [fits] * 50 + [passes] * 50, truncate=False) == (
        "INVALID_ARGUMENT: text at index 50: it has more tokens than the model's limit of "
        f"{LIMIT}, and truncate is false"
    )


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([], "there are no texts"),
        (["a", ""], "text at index 1: it is empty"),
        (["a", "b", "c" * (2**20 + 1)], "text at index 2: it has 1048577 bytes, above the limit"),
        (["a"] * 2049, "text at index 2048: a call may have 2048 texts at most"),
        (["a", "\ud800"], "text at index 1: it is not UTF-8"),
        ([[1, 2]], "text at index 0: it is list"),
    ],
)
def test_a_faulty_text_is_named(client, texts, message):
    for call in [(client.embed, "embedder"), (client.rerank, "", "a"), (client.classify, "")]:
        assert refusal(*call, texts).startswith(f"INVALID_ARGUMENT: {message}")


def test_bytes_that_are_not_utf8_are_named_by_the_server(text_server):
    request = message_class("octavo.v1.EmbedRequest")(texts=["a", "caf#"]).SerializeToString()
    with calls.open_channel(text_server) as channel:
        embed = channel.unary_unary("/octavo.v1.TextService/Embed")
        with calls.fails("INVALID_ARGUMENT", "text at index 1: it is not UTF-8"):
            embed(request.replace(b"#", b"\xe9"))


def test_a_model_is_found_by_its_hub_name_or_its_task(client):
    for name in ("", "someone/embedder"):
        assert_close(client.embed(name, TEXTS), right.embeddings(TEXTS))
    assert refusal(client.embed, "gpt", TEXTS) == (
        "NOT_FOUND: there is no model 'gpt'; to embed, name embedder"
    )
    assert "no version '7'" in refusal(client.embed, "embedder", TEXTS, version=7)


def test_the_wrong_kind_of_model_or_pair_is_explained(client, sdk):
    assert "cannot embed: it is made to rerank" in refusal(client.embed, "reranker", TEXTS)
    assert "cannot rerank: it is made to classify" in refusal(
        client.rerank, "classifier", "a", TEXTS
    )
    assert "has no tokenizer.json" in refusal(sdk.embed, "digits", TEXTS)
    assert "query: it is empty" in refusal(client.rerank, "reranker", "", TEXTS)
    assert "1 text pairs for 4" in refusal(client.classify, "classifier", TEXTS, text_pairs=["a"])


def test_the_tensor_api_serves_the_same_model(client):
    ids = np.int64([right.encode(TEXTS[0]).ids])
    rows = ids, ids * 0 + 1, ids * 0, np.arange(ids.size)[None]
    tokens = client.infer("embedder", dict(zip(right.INPUTS, rows, strict=True)))
    assert_close(tokens["last_hidden_state"], right.outputs(TEXTS[:1]))


@pytest.mark.parametrize("flags", [[], ["--quantize"]])
def test_a_vector_has_the_same_bytes_alone_in_a_list_and_under_load(flags, serve, tmp_path):
    client = connect(serve(None, right.embedder(tmp_path / "m"), "--workers", 2, *flags))
    texts = sentences(2048)
    with ThreadPoolExecutor(8) as pool:
        lists = [pool.submit(client.embed, "m", each) for each in (texts, texts[::-1])]
        alone = np.array(list(pool.map(lambda text: client.embed("m", text), texts[:200])))
    assert lists[0].result().tobytes() == lists[1].result()[::-1].tobytes()
    assert lists[0].result()[:200].tobytes() == alone.tobytes()
    expected = right.embeddings(texts[:200])
    assert (alone * expected).sum(axis=1).min() > 0.999
    assert (np.abs(alone - expected).max() > 1e-4) == bool(flags)


@pytest.fixture
def busy(serve, tmp_path):
    """Starts a server whose one worker is kept from the texts for about a second."""

    def start(*flags):
        right.embedder(tmp_path / "m")
        graphs.publish(tmp_path, "slow", graphs.slow())
        server = serve(tmp_path, "--workers", 1, "--log-level", "debug", *flags)
        return server, connect(server), calls.occupy_worker(server, calls.connect(server))

    return start


def in_flight(server, count):
    eventually(lambda: server.metric("octavo_requests_in_flight", model="m") == count)


def test_a_single_query_passes_a_long_list(busy):
    server, client, _blocker = busy()
    with ThreadPoolExecutor() as pool:
        long = pool.submit(client.embed, "m", ["the cat sat"] * 2048)
        in_flight(server, 1)
        assert server.metric("octavo_queue_depth") <= 16
        pool.submit(client.embed, "m", "the dog sat").result()
    assert long.result().shape == (2048, WIDTH)
    eventually(lambda: server.log().count("target=m ") == 2)
    single, whole = (line for line in server.log().splitlines() if "target=m " in line)
    times = [int(line.split("total_us=")[1].split()[0]) for line in (single, whole)]
    assert times[0] < times[1]


def test_an_accepted_list_outlasts_a_full_queue_and_shutdown(busy):
    server, client, _blocker = busy("--max-queued-requests", 1)
    with ThreadPoolExecutor() as pool:
        lists = [pool.submit(client.embed, "m", sentences(300)) for _ in range(2)]
        in_flight(server, 2)
        assert "RESOURCE_EXHAUSTED: the queue is full" in refusal(client.embed, "m", "cat")
        server.process.send_signal(signal.SIGTERM)
    for each in lists:
        assert_close(each.result(), right.embeddings(sentences(300)))


def test_a_list_whose_deadline_passes_is_dropped(busy):
    server, client, blocker = busy()
    assert "DEADLINE_EXCEEDED" in refusal(client.embed, "m", sentences(2048), timeout=0.1)
    blocker.result()
    in_flight(server, 0)
    assert server.metric("octavo_texts_total") == server.metric("octavo_queue_depth") == 0


def test_a_call_counts_once_and_its_texts_stay_out_of_the_log(serve, tmp_path):
    server = serve(None, right.embedder(tmp_path / "m"), "--log-level", "debug")
    client = connect(server)
    vectors = client.embed("m", ["secret", f"secret {LONG}", "a"])
    counts = ("requests", "texts", "text_tokens", "texts_truncated")
    assert [server.metric(f"octavo_{c}_total", model="m") for c in counts] == [
        1,
        3,
        vectors.tokens,
        1,
    ]
    refusal(client.embed, "m", f"secret {LONG}", truncate=False)
    eventually(lambda: "INVALID_ARGUMENT" in server.log())
    assert "secret" not in server.log()


@pytest.mark.memory
def test_tokenizing_counts_against_the_memory_budget(serve, tmp_path):
    server = serve(None, right.embedder(tmp_path / "m"), "--max-memory=300MiB", "--workers=1")
    client = connect(server)
    assert "RESOURCE_EXHAUSTED" in refusal(client.embed, "m", "?" * 2**20)
    assert client.embed("m", ["?" * 2**17] * 4).truncated_texts == 4
    assert server.peak_resident_bytes() < 300 * 2**20
    eventually(lambda: server.metric("octavo_memory_bytes", kind="replies") == 0)


def test_the_token_guards_text_too(serve, tmp_path):
    (tmp_path / "token").write_text("word")
    server = serve(None, right.embedder(tmp_path / "m"), "--token-file", tmp_path / "token")
    assert "UNAUTHENTICATED" in refusal(connect(server).embed, "m", "cat")
    assert connect(server, token="word").embed("m", "cat").shape == (WIDTH,)


@pytest.fixture
def embed_command(text_server):
    def run(*arguments, stdin=b"", code=0):
        command = [BINARY, "embed", "--address", text_server.grpc, "embedder", *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=PATIENCE_S)
        assert done.returncode == code, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()], done.stderr.decode()

    return run


def test_the_command_embeds_its_arguments(embed_command):
    texts = ["[a, cat]", "run", LONG]
    vectors, notes = embed_command(*texts)
    assert_close(vectors, right.embeddings(texts))
    assert "1 of 3 texts were cut" in notes
    [report], _ = embed_command("cat", "--json", "--dimensions", "2")
    assert (np.shape(report["embeddings"]), report["tokens"]) == ((1, 2), 3)
    assert "no such flag" in embed_command("cat", "--dimension=2", code=2)[1]


def test_the_command_embeds_the_lines_of_a_file(embed_command, tmp_path):
    texts = sentences(2100)
    (tmp_path / "in").write_bytes(("\ufeff" + "\r\n".join(texts) + "\r\n\r\n").encode())
    embed_command("--file", tmp_path / "in", "--output", tmp_path / "out.npy")
    assert_close(np.load(tmp_path / "out.npy")[::50], right.embeddings(texts[::50]))


@pytest.mark.parametrize(
    ("stdin", "message"),
    [
        (b"", "standard input has no texts"),
        (b"a\n\nb", "line 2: it is blank"),
        (b"a\ncaf\xe9", "line 2: it is not UTF-8"),
        ("a".encode("utf-16"), "is not UTF-8 text"),
        (b"a\n" * 300 + LONG.encode(), "line 301: it has more tokens"),
    ],
)
def test_the_command_names_a_faulty_line(embed_command, stdin, message):
    assert message in embed_command("--no-truncate", stdin=stdin, code=1)[1]
