#!/usr/bin/env bash
# Rewrites what the SDKs derive from protos/. The results are committed, so that installing an SDK
# needs no protoc.
set -euo pipefail
client=$(cd "$(dirname "$0")" && pwd)
plugins=$(mktemp -d)
trap 'rm -r "$plugins"' EXIT
GOBIN=$plugins go -C "$client/go" install google.golang.org/protobuf/cmd/protoc-gen-go

cd "$client/../protos"
protoc --include_imports --descriptor_set_out="$client/python/octavo/descriptors.binpb" \
  inference/inference.proto octavo/v1/operator_service.proto octavo/v1/text_service.proto
protoc --include_imports --descriptor_set_out="$client/go/inference.binpb" inference/inference.proto

go_options=(--go_opt=module=octavo)
for proto in octavo/v1/*.proto; do go_options+=("--go_opt=M$proto=octavo/octavov1"); done
PATH=$plugins:$PATH protoc --go_out="$client/go" "${go_options[@]}" octavo/v1/*.proto
