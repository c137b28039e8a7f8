"""The REST text routes, with the clients that they are for."""

import json
import subprocess

import cohere
import numpy as np
import openai
import pytest
import rest
import text_folders as right
from langchain_openai import OpenAIEmbeddings
from text_folders import LABELS, LIMIT, LONG, TEXTS, WIDTH, assert_close

QUERY = "where is the cat?"


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def settings(text_server):
    return {"base_url": f"http://{text_server.http}/v1", "api_key": "unused", "max_retries": 0}


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}, {"user": "someone"}])
def test_openai_embeds(settings, options):
    texts = [*TEXTS, LONG]
    reply = openai.OpenAI(**settings).embeddings.create(model="embedder", input=texts, **options)
    assert_close([each.embedding for each in reply.data], right.embeddings(texts))
    assert [each.index for each in reply.data] == list(range(5))
    tokens = sum(len(right.encode(text)) for text in texts)
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (tokens, tokens)
    assert (reply.model, reply.object, reply.truncated_texts) == ("embedder", "list", 1)


def test_floats_and_base64_are_the_same_numbers(settings):
    create = openai.OpenAI(**settings).embeddings.create
    request = {"model": "embedder", "input": "a cat", "dimensions": 7}
    (packed,), (plain,) = create(**request).data, create(**request, encoding_format="float").data
    assert np.float32(plain.embedding).tolist() == packed.embedding
    assert_close([packed.embedding], right.unit(right.embeddings(["a cat"])[:, :7]))


def test_openai_lists_models_and_reads_errors(settings):
    client = openai.OpenAI(**settings)
    tasks = {model.id: model.task for model in client.models.list()}
    assert tasks == {"classifier": "classify", "embedder": "embed", "reranker": "rerank"}
    model = client.models.retrieve("someone/embedder")
    assert (model.id, model.dimensions, model.max_tokens) == ("embedder", WIDTH, LIMIT)
    with pytest.raises(openai.NotFoundError, match="name embedder") as failure:
        client.embeddings.create(model="text-embedding-3-small", input="a")
    assert (failure.value.code, failure.value.type) == ("NOT_FOUND", "invalid_request_error")


def test_openai_sends_the_token(serve, tmp_path):
    (tmp_path / "token").write_text("word")
    server = serve(None, right.embedder(tmp_path / "m"), "--token-file", tmp_path / "token")
    good, bad = (
        openai.OpenAI(base_url=f"http://{server.http}/v1", api_key=k) for k in ("word", "x")
    )
    assert len(good.embeddings.create(model="m", input="a").data) == 1
    with pytest.raises(openai.AuthenticationError):
        bad.embeddings.create(model="m", input="a")


def test_langchain_embeds(settings):
    texts = right.sentences(2100)
    client = OpenAIEmbeddings(model="embedder", check_embedding_ctx_length=False, **settings)
    assert_close(client.embed_documents(texts)[::50], right.embeddings(texts[::50]))
    assert_close([client.embed_query(QUERY)], right.embeddings([QUERY]))


def test_langchains_token_ids_are_refused_with_the_cure(settings, monkeypatch):
    class Bytes:
        """Stands in for tiktoken's vocabulary, which would be downloaded."""

        def encode_ordinary(self, text):
            return list(text.encode())

    monkeypatch.setattr("tiktoken.encoding_for_model", lambda _: Bytes())
    with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
        OpenAIEmbeddings(model="embedder", **settings).embed_documents(TEXTS)


def check_ranking(results, texts, count):
    logits = np.ravel(right.outputs([QUERY] * len(texts), texts, labels=1))
    order = np.argsort(-logits)[:count]
    assert [each.index for each in results] == order.tolist()
    assert_close([each.relevance_score for each in results], right.sigmoid(logits[order]))


def test_coheres_first_version_reranks(text_server):
    client = cohere.Client("unused", base_url=f"http://{text_server.http}")
    documents = [TEXTS[0], *({"text": text, "title": "other"} for text in TEXTS[1:])]
    reply = client.rerank(model="reranker", query=QUERY, documents=documents, return_documents=True)
    check_ranking(reply.results, TEXTS, 4)
    assert all(each.document.text == TEXTS[each.index] for each in reply.results)
    with pytest.raises(cohere.BadRequestError, match="rank_fields may name only"):
        client.rerank(query=QUERY, documents=documents, rank_fields=["title"])


def test_coheres_second_version_reranks(text_server):
    client = cohere.ClientV2("unused", base_url=f"http://{text_server.http}")
    check_ranking(
        client.rerank(model="reranker", query=QUERY, documents=TEXTS, top_n=2).results, TEXTS, 2
    )
    texts = ["the cat sat on the mat", "a dog ran"]
    reply = client.rerank(model="reranker", query=QUERY, documents=texts, max_tokens_per_doc=2)
    check_ranking(reply.results, ["the cat", "a dog"], 2)


def test_raw_scores_are_logits(text_server):
    request = {"query": QUERY, "documents": ["a cat"], "raw_scores": True}
    (result,) = rest.call(text_server, "/v1/rerank", request).json["results"]
    assert_close([[result["relevance_score"]]], right.outputs([QUERY], ["a cat"], labels=1))


def test_classification(text_server):
    reply = rest.call(text_server, "/v1/classify", {"input": TEXTS, "text_pairs": TEXTS[::-1]})
    assert "compute;dur=" in reply.headers["Server-Timing"]
    scores = right.softmax(right.outputs(TEXTS, TEXTS[::-1], labels=3))
    for index, (entry, row) in enumerate(zip(reply.json["data"], scores, strict=True)):
        assert (entry["index"], entry["label"]) == (index, LABELS[row.argmax()])
        by_label = {each["label"]: each["score"] for each in entry["labels"]}
        assert_close([entry["score"], *map(by_label.get, LABELS)], [row.max(), *row])


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        ("embeddings", b"", "not valid JSON"),
        ("embeddings", b'{"input": ["a"', "not valid JSON"),
        ("embeddings", b'{"input": ["a", "\\x"]}', "not valid JSON"),
        ("embeddings", {}, "input is missing"),
        ("embeddings", {"input": 3}, "input is 3 but must be a string or a list"),
        ("embeddings", {"input": ["a", None]}, "text at index 1 is null but must be a string"),
        ("embeddings", {"input": [["a"]]}, "text at index 0 is a list but must be a string"),
        ("embeddings", {"input": [1, 2]}, "token ids are not accepted"),
        ("embeddings", {"input": ["a", ""]}, "text at index 1: it is empty"),
        ("embeddings", {"input": ["é", "\ud83d"]}, "text at index 1: it is not UTF-8"),
        ("embeddings", b'{"input": ["\xc3\xa9", "caf\xe9"]}', "text at index 1: it is not UTF-8"),
        ("embeddings", b'{"input": "a", "user": "\xe9"}', "the body is not UTF-8"),
        ("embeddings", {"input": ["a"] * 3000}, "text at index 2048: a call may have 2048"),
        ("embeddings", {"input": ["a", LONG], "truncate": False}, "index 1: it has more tokens"),
        ("embeddings", {"input": "a", "dimensions": -1}, "dimensions is -1 but must be"),
        ("embeddings", {"input": "a", "encoding_format": "int8"}, "must be float or base64"),
        ("embeddings", {"input": "a", "prompt_name": "query"}, "no prompt 'query'; it has none"),
        ("embeddings", {"input": "a", "model": "reranker"}, "it is made to rerank"),
        ("rerank", {"documents": ["a"]}, "query is missing"),
        ("rerank", {"query": "a", "texts": ["a"]}, "documents is missing"),
        ("rerank", {"query": "a", "documents": ["a", {}]}, "index 1: the document has no member"),
        ("rerank", {"query": "a", "documents": ["a"], "top_n": 0}, "top_n is 0 but must be"),
        (
            "rerank",
            {"query": "a", "documents": ["a"], "max_chunks_per_doc": 5},
            "cut and not split",
        ),
        ("classify", {"input": "a", "text_pairs": [""]}, "text pair at index 0: it is empty"),
    ],
)
def test_a_fault_is_explained(text_server, route, body, message):
    before = text_server.metric("octavo_requests_total")
    reply = rest.call(text_server, f"/v1/{route}", body)
    assert reply.status == 400
    assert message in reply.json["error"]["message"] == reply.json["message"]
    assert text_server.metric("octavo_requests_total") == before + 1


@pytest.mark.parametrize("name", ["embedder", "reranker", "classifier"])
def test_the_banners_call_works(name, serve, tmp_path):
    command = serve(None, right.repository(tmp_path) / name).banner.splitlines()[-1]
    reply = subprocess.run(["sh", "-c", command], capture_output=True, check=True)
    assert json.loads(reply.stdout)["model"] == name
