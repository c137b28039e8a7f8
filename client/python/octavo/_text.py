"""The calls of the text API."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from octavo._errors import invalid
from octavo._protos import TEXT, Call, Message, message_class

Item = TypeVar("Item")


class Embeddings(np.ndarray[Any, np.dtype[np.float32]]):
    """A float32 array with a row for each text.

    Attributes:
        tokens: All that the model read.
        truncated_texts: How many texts were cut to the model's limit.
    """

    tokens = 0
    truncated_texts = 0

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return plain[()] if plain.ndim == 0 else plain

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]


class TextResults(list[Item]):
    """A list, with the attributes of `Embeddings`."""

    tokens = 0
    truncated_texts = 0


class RankedText(NamedTuple):
    """The score of the text at `index` in the request."""

    index: int  # type: ignore[assignment]
    score: float


class LabelScore(NamedTuple):
    """How well a label suits a text."""

    label: str
    score: float


def _checked(name: str, text: object) -> str:
    if not isinstance(text, str):
        raise invalid(f"{name}: it is {type(text).__name__}, and not str")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise invalid(f"{name}: it is not UTF-8") from None
    return text


def _texts(texts: str | Iterable[str], kind: str = "text") -> list[str]:
    listed = [texts] if isinstance(texts, str | bytes) else texts
    return [_checked(f"{kind} at index {index}", text) for index, text in enumerate(listed)]


def _request(method: str, version: int | str, **fields: object) -> Message:
    try:
        return message_class(f"octavo.v1.{method}Request")(version=str(version), **fields)
    except (TypeError, ValueError) as error:
        raise invalid(str(error)) from None


def _with_usage(result: Any, reply: Message) -> Any:
    result.tokens, result.truncated_texts = reply.tokens, reply.truncated_texts
    return result


def embed(
    model: str, texts: str | Iterable[str], version: int | str, **options: object
) -> Call[Embeddings]:
    def read(reply: Message) -> Embeddings:
        rows = np.array([each.values[:] for each in reply.embeddings], np.float32)
        return _with_usage((rows[0] if isinstance(texts, str) else rows).view(Embeddings), reply)

    request = _request("Embed", version, model=model, texts=_texts(texts), **options)
    return Call(TEXT, "Embed", request, read)


def rerank(
    model: str, query: str, texts: Iterable[str], version: int | str, **options: object
) -> Call[TextResults[RankedText]]:
    def read(reply: Message) -> TextResults[RankedText]:
        ranked = (RankedText(each.index, each.score) for each in reply.results)
        return _with_usage(TextResults(ranked), reply)

    options |= {"query": _checked("query", query), "texts": _texts(texts)}
    return Call(TEXT, "Rerank", _request("Rerank", version, model=model, **options), read)


def classify(
    model: str,
    texts: Iterable[str],
    text_pairs: Iterable[str],
    version: int | str,
    **options: object,
) -> Call[TextResults[list[LabelScore]]]:
    def read(reply: Message) -> TextResults[list[LabelScore]]:
        labels = (
            [LabelScore(each.label, each.score) for each in classification.labels]
            for classification in reply.classifications
        )
        return _with_usage(TextResults(labels), reply)

    options |= {"texts": _texts(texts), "text_pairs": _texts(text_pairs, "text pair")}
    return Call(TEXT, "Classify", _request("Classify", version, model=model, **options), read)
