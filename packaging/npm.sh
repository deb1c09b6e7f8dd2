#!/usr/bin/env bash
# npm.sh BINARY GOOS GOARCH VERSION packs one platform's npm tarball into dist/.
# The package's `bin` is the binary itself, so no install script runs and no
# Node.js wrapper intercepts signals.
set -euo pipefail
binary=$1
os=${2/windows/win32}
cpu=${3/amd64/x64}
version=$4
root=$(cd "$(dirname "$0")/.." && pwd)

package=$(mktemp -d)
trap 'rm -rf "$package"' EXIT
cp "$binary" "$root/LICENSE" "$root/.cache/extras/THIRD_PARTY_NOTICES" "$root/.cache/extras/errand.1" "$package"
cd "$package"
cat >package.json <<JSON
{
  "name": "errand-$os-$cpu",
  "version": "$version",
  "description": "A coding agent for scripts and CI",
  "license": "MIT",
  "os": ["$os"],
  "cpu": ["$cpu"],
  "bin": { "errand": "${binary##*/}" },
  "man": "errand.1",
  "preferUnplugged": true
}
JSON
npm pack --silent --pack-destination "$root/dist"
