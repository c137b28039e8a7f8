"""The blocking client."""

from collections.abc import Iterable, Mapping
from typing import Any

import grpc
from numpy.typing import ArrayLike

from octavo import _models, _text
from octavo._channel import (
    DEFAULT_ADDRESS,
    NOT_READY,
    BaseClient,
    Deadline,
    Tls,
    is_worth_repeating,
)
from octavo._errors import Error, from_rpc
from octavo._models import ModelMetadata, ServerMetadata
from octavo._operators import Operator, RawOps
from octavo._program import Program, ProgramCalls, operator_call
from octavo._protos import Call, T
from octavo._tensors import Array
from octavo._text import Embeddings, LabelScore, RankedText, TextResults


class Client(BaseClient):
    """A connection to a server, or to its replicas in turn. Thread-safe.

    Args:
        address: "host:port" or any other gRPC target, or a list: "10.0.0.1:8001,10.0.0.2:8001".
        timeout: Seconds that a call may take, unless it has a `timeout` of its own.
        tls: Turns on TLS.
        token: The bearer token, for a server that demands one.

    Every failure raises `octavo.Error`.
    """

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        timeout: float | None = None,
        tls: Tls | None = None,
        token: str | None = None,
    ) -> None:
        super().__init__(grpc, address, timeout, tls, token)
        self.raw_ops: RawOps[Array, tuple[Array, Array, Array]] = RawOps(self._run_operator)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels the calls in flight and closes the connections."""
        self._closed = True
        self._channel.close()

    def infer(
        self,
        model: str,
        inputs: Mapping[str, ArrayLike],
        *,
        version: int | str = "",
        outputs: Iterable[str] = (),
        timeout: float | None = None,
    ) -> dict[str, Array]:
        """Runs a model's latest version, or `version`. Gives all its outputs, or those named."""
        return self._send(_models.infer(model, inputs, version, outputs), timeout)

    def embed(
        self,
        model: str,
        texts: str | Iterable[str],
        *,
        version: int | str = "",
        truncate: bool = True,
        prompt_name: str | None = None,
        dimensions: int | None = None,
        normalize: bool = True,
        timeout: float | None = None,
    ) -> Embeddings:
        """An array with a row for each of up to 2,048 texts, or one vector for a lone string."""
        call = _text.embed(
            model,
            texts,
            version,
            truncate=truncate,
            prompt_name=prompt_name,
            dimensions=dimensions,
            normalize=normalize,
        )
        return self._send(call, timeout)

    def rerank(
        self,
        model: str,
        query: str,
        texts: Iterable[str],
        *,
        version: int | str = "",
        truncate: bool = True,
        top_n: int | None = None,
        raw_scores: bool = False,
        timeout: float | None = None,
    ) -> TextResults[RankedText]:
        """The index and score of each text, or of the `top_n` that best answer the query."""
        call = _text.rerank(
            model, query, texts, version, truncate=truncate, top_n=top_n, raw_scores=raw_scores
        )
        return self._send(call, timeout)

    def classify(
        self,
        model: str,
        texts: Iterable[str],
        *,
        version: int | str = "",
        truncate: bool = True,
        text_pairs: Iterable[str] = (),
        raw_scores: bool = False,
        timeout: float | None = None,
    ) -> TextResults[list[LabelScore]]:
        """For each text, all of the model's labels with their scores, best first."""
        call = _text.classify(
            model, texts, text_pairs, version, truncate=truncate, raw_scores=raw_scores
        )
        return self._send(call, timeout)

    def is_ready(
        self, model: str | None = None, *, version: int | str = "", timeout: float | None = None
    ) -> bool:
        """Whether the server, or one of its models, is ready. An unreachable server is not."""
        try:
            return self._send(_models.is_ready(model, version), timeout)
        except Error as error:
            if error.code in NOT_READY:
                return False
            raise

    def server_metadata(self, *, timeout: float | None = None) -> ServerMetadata:
        """The server's name and release."""
        return self._send(_models.server_metadata(), timeout)

    def model_metadata(
        self, model: str, *, version: int | str = "", timeout: float | None = None
    ) -> ModelMetadata:
        """A model's versions, inputs and outputs."""
        return self._send(_models.model_metadata(model, version), timeout)

    def run(
        self, program: Program, inputs: Mapping[str, ArrayLike], *, timeout: float | None = None
    ) -> dict[str, Array]:
        """Sends a program with its constants, and runs it once."""
        return self._send(ProgramCalls(program).run(inputs), timeout)

    def prepare(self, program: Program, *, timeout: float | None = None) -> "PreparedProgram":
        """Sends a program as it now is, so that its runs need to carry only their inputs."""
        calls = ProgramCalls(program)
        return PreparedProgram(self, calls, self._send(calls.prepare(), timeout))

    def _run_operator(self, operator: Operator, arguments: dict[str, Any]) -> Any:
        timeout = arguments.pop("timeout", None)
        return self._send(operator_call(operator, arguments), timeout)

    def _send(self, call: Call[T], timeout: float | None) -> T:
        deadline = Deadline(timeout, self.timeout)
        try:
            return self._send_once(call, timeout)
        except Error as error:
            if not is_worth_repeating(call, error):
                raise
        return self._send_once(call, deadline.remaining())

    def _send_once(self, call: Call[T], timeout: float | None) -> T:
        try:
            return call.decode(self._start(call, timeout))
        except grpc.RpcError as error:
            raise from_rpc(error) from None


class PreparedProgram:
    """A program that the server holds under `handle`. Made by `Client.prepare`. Thread-safe."""

    def __init__(self, client: Client, calls: ProgramCalls, handle: str) -> None:
        self.handle = handle
        self._client = client
        self._calls = calls

    def run(
        self, inputs: Mapping[str, ArrayLike], *, timeout: float | None = None
    ) -> dict[str, Array]:
        """Gives the outputs by name. If the server has lost the program, prepares it again."""
        deadline = Deadline(timeout, self._client.timeout)
        try:
            return self._client._send(self._calls.run(inputs, self.handle), timeout)
        except Error as error:
            if error.code != grpc.StatusCode.NOT_FOUND:
                raise
        return self._client._send(self._calls.run_after_miss(inputs), deadline.remaining())
