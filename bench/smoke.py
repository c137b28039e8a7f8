"""20,000 calls to the embedded model at concurrency 32. Fails on any error."""

import ghz
from google.protobuf import json_format
from harness import ROOT, Server
from tritonclient.grpc import service_pb2

CALLS = 20_000


def main() -> None:
    sample = (ROOT / "server/embedded/request.json").read_text()
    request = json_format.Parse(sample, service_pb2.ModelInferRequest())
    with Server() as server:
        load = ghz.run(server, request, "-c", 32, "-n", CALLS)
        print(f"{ghz.cpu_name(server)}: {load}")
    if load.codes != {"OK": CALLS}:
        raise SystemExit("some calls failed")


if __name__ == "__main__":
    main()
