"""The embedded model's sample request, as inputs for a client."""

import json

import numpy as np
from harness import ROOT

(_image,) = json.loads((ROOT / "server/embedded/request.json").read_text())["inputs"]
SEVEN = {"image": np.array(_image["contents"]["fp32_contents"], "f4").reshape(_image["shape"])}
