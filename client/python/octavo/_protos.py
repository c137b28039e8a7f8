"""The server's messages and methods.

They live in a descriptor pool of their own. In the default pool they would clash with tritonclient,
which defines the `inference` package too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any, Generic, TypeAlias, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# The classes are made at run time, so their fields are beyond a type checker.
Message: TypeAlias = Any
T = TypeVar("T")

_POOL = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(
    resources.files("octavo").joinpath("descriptors.binpb").read_bytes()
).file:
    _POOL.Add(_file)

INFERENCE = "inference.GRPCInferenceService"
OPERATORS = "octavo.v1.OperatorService"
TEXT = "octavo.v1.TextService"


@cache
def message_class(name: str) -> Any:
    """The class of a message, given its full name."""
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(name))


@dataclass(frozen=True)
class Call(Generic[T]):
    """A request, and how to read its reply. The blocking and asyncio clients send the same ones."""

    service: str
    method: str
    request: Message
    read: Callable[[Message], T]

    @property
    def path(self) -> str:
        return f"/{self.service}/{self.method}"

    def decode(self, reply: bytes) -> T:
        package = self.service.rpartition(".")[0]
        return self.read(message_class(f"{package}.{self.method}Response").FromString(reply))
