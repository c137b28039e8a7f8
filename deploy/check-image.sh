#!/usr/bin/env bash
# Builds the Dockerfile and checks the running image, with no container engine and no registry.
#
# Usage, as root: deploy/check-image.sh [ARGUMENT_FOR_BUILDAH_BUILD...]
# It needs micromamba, and Debian's buildah and debootstrap. DEBIAN_MIRROR chooses a mirror.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=tools/server-checks.sh
source "$root/tools/server-checks.sh"
((EUID == 0)) || fail "debootstrap needs root"
for program in buildah debootstrap micromamba; do
  command -v "$program" >/dev/null || fail "needs $program"
done

max_megabytes=300
base=${XDG_CACHE_HOME:-$HOME/.cache}/octavo/bookworm
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; wait; rm -rf --one-file-system "$work"' EXIT
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker
# The storage is private, so that no image of the user's is touched.
buildah=(buildah --storage-driver vfs --root "$work/storage" --runroot "$work/state")

# Stands in for debian:bookworm-slim, and leaves out what that does.
bootstrap() {
  step "Making a Debian base in $base"
  debootstrap --variant=minbase bookworm "$work/base" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >&2
  rm -rf "$work"/base/{usr/share/{doc,info,locale,man},var/cache/apt,var/lib/apt/lists,dev}/*
  mkdir -p "${base%/*}"
  mv "$work/base" "$base"
}

# import_folder FOLDER IMAGE
import_folder() {
  local container
  container=$("${buildah[@]}" from scratch)
  "${buildah[@]}" copy --quiet "$container" "$1" /
  "${buildah[@]}" config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
  "${buildah[@]}" commit --quiet --rm "$container" "$2" >/dev/null
}

build_image() {
  [[ -d $base ]] || bootstrap
  import_folder "$base" localhost/base
  install -D "$(command -v micromamba)" "$work/micromamba/bin/micromamba"
  install -D {,"$work/micromamba"}/etc/ssl/certs/ca-certificates.crt
  import_folder "$work/micromamba" localhost/micromamba
  step "Building the image"
  "${buildah[@]}" build --pull-never --tag localhost/octavo --build-arg BASE_IMAGE=localhost/base \
    --build-arg MICROMAMBA_IMAGE=localhost/micromamba "$@" "$root"
}

# setting TEMPLATE: reads the image's configuration.
setting() {
  "${buildah[@]}" inspect --type image --format "{{with .Docker.Config}}$1{{end}}" localhost/octavo
}

# expect WHAT ACTUAL WANTED
expect() { [[ $2 == "$3" ]] || fail "$1 is '$2', and should be '$3'"; }

check_contents() {
  local megabytes
  megabytes=$(du --summarize --block-size=1MB "$files" | cut -f1)
  step "The image unpacks to $megabytes MB"
  ((megabytes < max_megabytes)) || fail "that is not under $max_megabytes MB"
  expect "the list of build tools" "$(find "$files" ! -type d -regextype egrep \
    -regex '.*/(([^/]*-)?(gcc|g\+\+|cc|c\+\+|clang|ld)|cc1.*|cmake|micromamba)')" ""
  expect "the list of ports" "$(setting '{{.ExposedPorts}}' | grep -oE '[0-9]+' | xargs)" "8000 8001 8002"
  expect "the host" "$("${inside[@]}" "$container" printenv OCTAVO_HOST)" 0.0.0.0
  expect "the user" "$("${inside[@]}" "$container" id -u)" 65532
  [[ $("${inside[@]}" "$container" touch /tmp/file 2>&1) == *Read-only* ]] ||
    fail "the files are not mounted read-only"
}

check_serving() {
  local command health_check runner ports
  read -ra command <<<"$(setting '{{range .Entrypoint}}{{.}} {{end}}{{range .Cmd}}{{.}} {{end}}')"
  read -ra health_check <<<"$(setting '{{range slice .Healthcheck.Test 1}}{{.}} {{end}}')"
  step "Running '${command[*]}'"
  # The container shares the host's network and process ids.
  "${inside[@]}" "${loopback[@]/#/--env=}" "$container" \
    sh -c 'echo $$ && exec "$@"' sh "${command[@]}" >"$work/banner" &
  runner=$!
  await_banner "$runner" "$work/banner"
  ports=("OCTAVO_GRPC_PORT=$(port_of gRPC "$work/banner")" "OCTAVO_HTTP_PORT=$(port_of HTTP "$work/banner")")
  health_check=("${inside[@]}" --env=OCTAVO_HOST=127.0.0.1 "${ports[@]/#/--env=}" "$container" "${health_check[@]}")

  "${health_check[@]}" || fail "the health check fails while the server is ready"
  expect_seven "$root" "${ports[0]#*=}" <"$files/opt/octavo/share/octavo/request.json"
  kill "$(head -1 "$work/banner")"
  wait "$runner" || fail "the server exited with $? on SIGTERM"
  if "${health_check[@]}" &>/dev/null; then fail "the health check passes with no server"; fi
}

check_text() {
  local runner
  step "Serving a text model"
  "$root/run" exec python "$root/tests/e2e/text_folders.py" "$work/models/tiny"
  chmod -R a+rX "$work/models"
  "${inside[@]}" "${loopback[@]/#/--env=}" --volume="$work/models:/models:ro" "$container" \
    sh -c 'echo $$ && exec octavo serve /models/tiny --quantize' >"$work/text-banner" &
  runner=$!
  await_banner "$runner" "$work/text-banner"
  expect "the number of tokens" "$("${inside[@]}" "$container" octavo embed tiny "a cat" --json \
    --address "127.0.0.1:$(port_of gRPC "$work/text-banner")" | grep -oP '"tokens":\K\d+')" 4
  kill "$(head -1 "$work/text-banner")"
  wait "$runner" || fail "the server exited with $? on SIGTERM"
}

build_image "$@"
container=$("${buildah[@]}" from --pull-never localhost/octavo)
files=$("${buildah[@]}" mount "$container")
# buildah has no flag for a read-only root, so the folders that anyone may write to are mounted so.
inside=("${buildah[@]}" run --cap-drop=all)
while read -r folder; do
  inside+=("--volume=$files/$folder:/$folder:ro")
done < <(find "$files" -type d -perm -o+w -printf '%P\n')
check_contents
check_serving
check_text
step "The image passes"
