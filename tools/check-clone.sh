#!/usr/bin/env bash
# Clones the last commit from a local git URL, and runs the README's two commands in the clone.
#
# Usage: tools/check-clone.sh [--serve-only]
# Set XDG_CACHE_HOME to an empty folder to repeat a new user's install and cold build too.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=tools/server-checks.sh
source "$root/tools/server-checks.sh"
[[ $* == "" || $* == --serve-only ]] || fail "the only option is --serve-only"

work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$work"' EXIT
# Nothing may lead back to this checkout.
unset OCTAVO PYTHONPATH
git clone --quiet "file://$root" "$work/octavo"
cd "$work/octavo"

step "./run serve"
env "${loopback[@]}" ./run serve >"$work/banner" &
server=$!
await_banner "$server" "$work/banner"
expect_seven . "$(port_of gRPC "$work/banner")" <server/embedded/request.json
kill "$server"
wait "$server" || fail "the server exited with $?"

if (($# == 0)); then
  step "./run test"
  ./run test
fi
[[ -z $(git status --porcelain) ]] || fail "the commands changed the clone: $(git status --short)"
step "The clone passes"
