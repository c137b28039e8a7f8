"""Import this before the peers, each of which reports its use to its maker by default."""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["NNCF_CI"] = "1"
# OpenVINO's model converter reports when it is imported, and the runtime does without it.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
