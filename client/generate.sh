#!/usr/bin/env bash
# Rewrites what the SDKs derive from protos/. The results are committed, so that installing an SDK
# needs no protoc.
set -euo pipefail
cd "$(dirname "$0")/../protos"

protoc --include_imports --descriptor_set_out=../client/python/octavo/descriptors.binpb \
  inference/inference.proto octavo/v1/operator_service.proto
