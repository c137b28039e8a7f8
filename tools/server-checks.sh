# shellcheck shell=bash
# For scripts that start a server some other way than the tests do, and check its answer.

# The server takes free loopback ports, and its banner tells which.
# shellcheck disable=SC2034
loopback=(OCTAVO_HOST=127.0.0.1 OCTAVO_{GRPC,HTTP,METRICS}_PORT=0)

step() { printf '==> %s\n' "$*" >&2; }

fail() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# await_banner PID OUTPUT_FILE
await_banner() {
  until grep -qs '^Try it' "$2"; do
    kill -0 "$1" 2>/dev/null || fail "the server did not start"
    sleep 0.2
  done
}

# port_of gRPC|HTTP OUTPUT_FILE
port_of() { sed -nE "s/^  $1 .*:([0-9]+).*/\1/p" "$2"; }

# expect_seven CHECKOUT PORT < REQUEST: makes the README's call.
expect_seven() {
  "$1/run" exec grpcurl -plaintext -max-time 60 -d @ "127.0.0.1:$2" \
    inference.GRPCInferenceService/ModelInfer | "$1/run" exec python -c '
import array, base64, json, sys
logits = array.array("f", base64.b64decode(json.load(sys.stdin)["raw_output_contents"][0]))
digit = logits.index(max(logits))
print("The server reads a", digit)
sys.exit(digit != 7)' || fail "the sample request is a 7"
}
