#!/usr/bin/env bash
# Builds release archives and their checksums, from a clone.
#
#   deploy/release.sh [TARGET...]
#
# A target is OS/ARCH, or python for the wheel, which needs pip, or npm for the Node package's tarball.
# By default they are Linux and macOS, on amd64 and arm64, and both packages.
#
# VERSION names the release (default: git describe). DIST is where it goes (default: dist).
# The same commit and Go version give the same bytes.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
version=${VERSION:-$(git -C "$root" describe --tags --always --dirty)}
dist=${DIST:-$root/dist}
(($# > 0)) || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 python npm

fail() {
  echo "release.sh: $*" >&2
  exit 1
}

[[ $version =~ ^[A-Za-z0-9][A-Za-z0-9.+_-]{0,63}$ ]] ||
  fail "'$version' cannot name a release: use up to 64 letters, digits and . + _ -"
for target; do
  [[ $target =~ ^((linux|darwin)/[a-z0-9]+|python|npm)$ ]] ||
    fail "'$target' is no target: give linux/ARCH, darwin/ARCH, python or npm"
done

# Nothing reaches DIST until every target has been built.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/out"

# The pages and files go in as they are now, like the code.
tree=$(git -C "$root" stash create)

build_archive() {
  local target=$1
  local name=varco_${version}_${target/\//_}
  echo "building $name" >&2
  # The user's own GOFLAGS come last, and so win.
  GOFLAGS="-trimpath $(go env GOFLAGS)" CGO_ENABLED=0 GOOS=${target%/*} GOARCH=${target#*/} \
    go build -C "$root" -ldflags "-s -X github.com/varco-limiter/varco/node/internal/build.release=$version" -o "$work/varco" ./cmd/varco
  # Unlike tar, git writes the same owners and times on every machine.
  git -C "$root" -c tar.umask=022 archive --prefix="$name/" --add-file="$work/varco" -o "$work/out/$name.tar.gz" \
    "${tree:-HEAD}" README.md docs deploy
}

# The wheel has the version of its pyproject.toml, and only what git tracks.
build_wheel() {
  echo "building the wheel" >&2
  git -C "$root" -c tar.umask=022 archive "${tree:-HEAD}" api/python | tar -x -C "$work"
  SOURCE_DATE_EPOCH=$(git -C "$root" log -1 --format=%ct) \
    python3 -m pip wheel --quiet --no-deps --wheel-dir "$work/out" "$work/api/python"
}

# Likewise, by its package.json.
build_tarball() {
  echo "building the npm tarball" >&2
  git -C "$root" -c tar.umask=022 archive "${tree:-HEAD}" api/typescript | tar -x -C "$work"
  (
    cd "$work/api/typescript"
    export npm_config_loglevel=error
    npm ci --ignore-scripts --prefer-offline --no-audit --no-fund
    npm pack --pack-destination "$work/out"
  ) >&2
}

for target; do
  case $target in
  python) build_wheel ;;
  npm) build_tarball ;;
  *) build_archive "$target" ;;
  esac
done

(cd "$work/out" && shasum -a 256 -- * >../SHA256SUMS)
mkdir -p "$dist"
mv "$work"/out/* "$work/SHA256SUMS" "$dist"
cat "$dist/SHA256SUMS"
