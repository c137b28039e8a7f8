"""A model for Triton's Python backend, which is the only backend in nvidia-pytriton."""

import json
import os
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as backend


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        config = json.loads(arguments["model_config"])
        self._inputs = [port["name"] for port in config["input"]]
        self._output = config["output"][0]["name"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ["PEER_THREADS"])
        self._session = onnxruntime.InferenceSession(os.environ["PEER_MODEL"], options)

    def execute(self, requests: list[Any]) -> list[Any]:
        """Each request holds one row."""
        feed = {}
        for name in self._inputs:
            rows = [backend.get_input_tensor_by_name(each, name).as_numpy() for each in requests]
            feed[name] = np.concatenate(rows) if len(rows) > 1 else rows[0]
        [answers] = self._session.run([self._output], feed)
        return [
            backend.InferenceResponse([backend.Tensor(self._output, answer[np.newaxis])])
            for answer in answers
        ]
