#!/usr/bin/env bash
# Builds release archives and their checksums, from a clone.
#
#   deploy/release.sh [OS/ARCH...]     by default Linux and macOS, on amd64 and arm64
#
# VERSION names the release (default: git describe). DIST is where it goes (default: dist).
# The same commit and Go version give the same bytes.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
version=${VERSION:-$(git -C "$root" describe --tags --always --dirty)}
dist=${DIST:-$root/dist}
(($# > 0)) || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

fail() {
  echo "release.sh: $*" >&2
  exit 1
}

[[ $version =~ ^[A-Za-z0-9][A-Za-z0-9.+_-]{0,63}$ ]] ||
  fail "'$version' cannot name a release: use up to 64 letters, digits and . + _ -"
for target; do
  [[ $target =~ ^(linux|darwin)/[a-z0-9]+$ ]] || fail "'$target' is no target: give linux/ARCH or darwin/ARCH"
done

# Nothing reaches DIST until every target has been built.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The pages and files go in as they are now, like the code.
tree=$(git -C "$root" stash create)

for target; do
  name=varco_${version}_${target/\//_}
  echo "building $name" >&2
  # The user's own GOFLAGS come last, and so win.
  GOFLAGS="-trimpath $(go env GOFLAGS)" CGO_ENABLED=0 GOOS=${target%/*} GOARCH=${target#*/} \
    go build -C "$root" -ldflags "-s -X github.com/varco-limiter/varco/node/internal/build.release=$version" -o "$work/varco" ./cmd/varco
  # Unlike tar, git writes the same owners and times on every machine.
  git -C "$root" -c tar.umask=022 archive --prefix="$name/" --add-file="$work/varco" -o "$work/$name.tar.gz" \
    "${tree:-HEAD}" README.md docs deploy
done

(cd "$work" && shasum -a 256 varco_*.tar.gz >SHA256SUMS)
mkdir -p "$dist"
mv "$work"/*.tar.gz "$work/SHA256SUMS" "$dist"
cat "$dist/SHA256SUMS"
