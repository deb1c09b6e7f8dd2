#!/usr/bin/env bash
# extras.sh VERSION generates the man page, shell completions and license notices in .cache/extras.
set -euo pipefail
cd "$(dirname "$0")/.."
export CGO_ENABLED=0

out=.cache/extras
rm -rf "$out"
mkdir -p "$out/completions"
go build -trimpath -o "$out/" ./cmd/errand ./packaging/manual
[ "$("$out/errand" --version)" = "errand $1" ] || { echo "the version in version.go does not match $1" >&2; exit 1; }

"$out/manual" man "$out/errand.1"
gzip -9nk "$out/errand.1"
for shell in bash zsh fish; do
  "$out/errand" completion "$shell" >"$out/completions/errand.$shell"
done
packaging/notices.sh >"$out/THIRD_PARTY_NOTICES"
