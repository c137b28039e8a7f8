"""Includes point one way, and each library is used in one place."""

import re
from pathlib import PurePosixPath

import pytest
from harness import ROOT

# A folder may include itself and the layers before its own.
LAYERS = [
    ["kernels"],
    ["graph"],
    ["server/core"],
    ["server/text"],
    ["server/embedded", "server/metrics", "server/store", "server/transport"],
    ["server/inference", "server/operators"],
    ["server/grpc", "server/http", "server/tools"],
    ["server/app", "server/remote"],
    ["server/cli"],
    ["server"],
]
DEPTHS = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}

LIBRARIES = {
    r"(oneapi/)?dnnl.*": ["kernels/onednn"],
    r"onnx/.*": ["graph/onnx"],
    r"google/protobuf/.*|.*\.pb\.h": [
        "graph/onnx",
        "server/inference",
        "server/operators",
        "server/store",
        "server/text",
        "server/grpc",
        "server/http",
        "client",
    ],
    r"grpc(pp)?/.*|.*\.grpc\.pb\.h": ["server/grpc", "client"],
    r"octavo/(client|tensor|text)\.h": ["server/remote", "client"],
    r"prometheus/.*": ["server/metrics"],
    r"boost/.*": ["server/transport", "server/grpc", "server/http"],
}


def folder_of(path):
    return next((str(p) for p in PurePosixPath(path).parents if str(p) in DEPTHS), None)


def is_allowed(source, header):
    for pattern, homes in LIBRARIES.items():
        if re.fullmatch(pattern, header) and not any(source.startswith(f"{h}/") for h in homes):
            return False
    own, other = folder_of(source), folder_of(header)
    if other is None:
        return not header.startswith(("tests/", "../"))
    return own is not None and (own == other or DEPTHS[other] < DEPTHS[own])


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("kernels/cpu/a.cc", "graph/graph.h"),
        ("server/core/a.cc", "server/inference/model_api.h"),
        ("server/core/a.cc", "inference/inference.pb.h"),
        ("server/inference/a.cc", "grpcpp/server.h"),
        ("graph/ops/a.cc", "dnnl.hpp"),
        ("server/core/a.cc", "octavo/client.h"),
        ("client/cpp/a.cc", "kernels/tensor.h"),
    ],
)
def test_the_rule_catches(source, header):
    assert not is_allowed(source, header)


def test_the_source_follows_the_rule():
    includes = [
        (path.relative_to(ROOT).as_posix(), header)
        for top in ("kernels", "graph", "server", "client")
        for path in (ROOT / top).rglob("*")
        if path.suffix in (".h", ".cc")
        for header in re.findall(r'^#include [<"](.*)[>"]', path.read_text(), re.MULTILINE)
    ]
    assert len(includes) > 500
    assert [each for each in includes if not is_allowed(*each)] == []
