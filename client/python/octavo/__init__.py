"""Client for the Octavo int8 inference server.

    with octavo.Client("127.0.0.1:8001") as client:
        outputs = client.infer("digits", {"image": image})
        vectors = client.embed("all-MiniLM-L6-v2", ["A text", "Another"])
        sums = client.raw_ops.MatMulInteger(a=a, b=b)

`octavo.aio` has the same client for asyncio.
"""

from octavo import aio
from octavo._channel import Tls
from octavo._client import Client, PreparedProgram
from octavo._errors import Error
from octavo._keywords import ConvShape
from octavo._models import ModelMetadata, ServerMetadata, TensorMetadata
from octavo._operators import RawOps
from octavo._program import Program
from octavo._tensors import Value
from octavo._text import Embeddings, LabelScore, RankedText, TextResults

__all__ = [
    "Client",
    "ConvShape",
    "Embeddings",
    "Error",
    "LabelScore",
    "ModelMetadata",
    "PreparedProgram",
    "Program",
    "RankedText",
    "RawOps",
    "ServerMetadata",
    "TensorMetadata",
    "TextResults",
    "Tls",
    "Value",
    "aio",
]
