"""Calls the model `add` through each of KServe's clients, and prints the answers as JSON.

Usage: kserve_call.py GRPC_ADDRESS HTTP_ADDRESS
"""

import asyncio
import json
import sys
from typing import Any

import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig


def request(binary: bool) -> InferRequest:
    x = InferInput("x", [1, 4], "FP32")
    x.set_data_from_numpy(np.array([[1, 2, 3, 4.5]], np.float32), binary_data=binary)
    return InferRequest("add", [x], request_id="7", parameters={"binary_data_output": binary})


async def call(client: Any, *url: str, **name: str) -> dict[str, Any]:
    async with client:
        replies = [await client.infer(*url, request(binary), **name) for binary in (False, True)]
        return {
            "live": await client.is_server_live(*url),
            "ready": await client.is_server_ready(*url),
            "models": [await client.is_model_ready(*url, model) for model in ("add", "broken")],
            "replies": [[reply.id, reply.outputs[0].as_numpy().tolist()] for reply in replies],
        }


async def main(grpc: str, http: str) -> None:
    rest = InferenceRESTClient(RESTConfig(protocol="v2"))
    over_rest = await call(rest, f"http://{http}", model_name="add")
    print(json.dumps({"rest": over_rest, "grpc": await call(InferenceGRPCClient(grpc))}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
