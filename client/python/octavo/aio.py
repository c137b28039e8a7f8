"""The client for asyncio. Its methods are those of `octavo.Client`, awaited.

async with octavo.aio.Client("127.0.0.1:8001") as client:
    outputs = await client.infer("digits", {"image": image})
"""

from collections.abc import Coroutine, Iterable, Mapping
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

__all__ = ["Client", "PreparedProgram"]


class Client(BaseClient):
    """Takes the arguments of `octavo.Client`. Make and use it inside one event loop."""

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        timeout: float | None = None,
        tls: Tls | None = None,
        token: str | None = None,
    ) -> None:
        super().__init__(grpc.aio, address, timeout, tls, token)
        self.raw_ops: RawOps[
            Coroutine[Any, Any, Array], Coroutine[Any, Any, tuple[Array, Array, Array]]
        ] = RawOps(self._run_operator)

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Cancels the calls in flight and closes the connections."""
        self._closed = True
        await self._channel.close()

    async def infer(
        self,
        model: str,
        inputs: Mapping[str, ArrayLike],
        *,
        version: int | str = "",
        outputs: Iterable[str] = (),
        timeout: float | None = None,
    ) -> dict[str, Array]:
        """Runs a model's latest version, or `version`. Gives all its outputs, or those named."""
        return await self._send(_models.infer(model, inputs, version, outputs), timeout)

    async def embed(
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
        return await self._send(call, timeout)

    async def rerank(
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
        return await self._send(call, timeout)

    async def classify(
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
        return await self._send(call, timeout)

    async def is_ready(
        self, model: str | None = None, *, version: int | str = "", timeout: float | None = None
    ) -> bool:
        """Whether the server, or one of its models, is ready. An unreachable server is not."""
        try:
            return await self._send(_models.is_ready(model, version), timeout)
        except Error as error:
            if error.code in NOT_READY:
                return False
            raise

    async def server_metadata(self, *, timeout: float | None = None) -> ServerMetadata:
        """The server's name and release."""
        return await self._send(_models.server_metadata(), timeout)

    async def model_metadata(
        self, model: str, *, version: int | str = "", timeout: float | None = None
    ) -> ModelMetadata:
        """A model's versions, inputs and outputs."""
        return await self._send(_models.model_metadata(model, version), timeout)

    async def run(
        self, program: Program, inputs: Mapping[str, ArrayLike], *, timeout: float | None = None
    ) -> dict[str, Array]:
        """Sends a program with its constants, and runs it once."""
        return await self._send(ProgramCalls(program).run(inputs), timeout)

    async def prepare(self, program: Program, *, timeout: float | None = None) -> "PreparedProgram":
        """Sends a program as it now is, so that its runs need to carry only their inputs."""
        calls = ProgramCalls(program)
        return PreparedProgram(self, calls, await self._send(calls.prepare(), timeout))

    async def _run_operator(self, operator: Operator, arguments: dict[str, Any]) -> Any:
        timeout = arguments.pop("timeout", None)
        return await self._send(operator_call(operator, arguments), timeout)

    async def _send(self, call: Call[T], timeout: float | None) -> T:
        deadline = Deadline(timeout, self.timeout)
        try:
            return await self._send_once(call, timeout)
        except Error as error:
            if not is_worth_repeating(call, error):
                raise
        return await self._send_once(call, deadline.remaining())

    async def _send_once(self, call: Call[T], timeout: float | None) -> T:
        try:
            return call.decode(await self._start(call, timeout))
        except grpc.RpcError as error:
            raise from_rpc(error) from None


class PreparedProgram:
    """A program that the server holds under `handle`. Made by `Client.prepare`."""

    def __init__(self, client: Client, calls: ProgramCalls, handle: str) -> None:
        self.handle = handle
        self._client = client
        self._calls = calls

    async def run(
        self, inputs: Mapping[str, ArrayLike], *, timeout: float | None = None
    ) -> dict[str, Array]:
        """Gives the outputs by name. If the server has lost the program, prepares it again."""
        deadline = Deadline(timeout, self._client.timeout)
        try:
            return await self._client._send(self._calls.run(inputs, self.handle), timeout)
        except Error as error:
            if error.code != grpc.StatusCode.NOT_FOUND:
                raise
        return await self._client._send(self._calls.run_after_miss(inputs), deadline.remaining())
