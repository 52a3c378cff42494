#!/usr/bin/env bash
# Takes the README's picture, docs/console.png, of `varco dev --demo`. It needs Go, Node and
# Chromium, and takes two minutes. VARCO_TEST_BINARY may name a varco that is built already.
set -euo pipefail
cd "$(dirname "$0")"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

varco=${VARCO_TEST_BINARY:-$work/varco}
[[ -x $varco ]] || go build -o "$varco" ../../cmd/varco
npm ci --silent

exec 3< <(exec "$varco" dev --demo --http-port 0 --grpc-port 0)
demo=$!
trap 'kill "$demo"; rm -rf "$work"' EXIT
console=$(grep -m1 -o 'http://.*/ui/' <&3)

# The live chart fills from the moment that the page opens.
node screenshot.js "$console" ../../docs/console.png --wait 65
