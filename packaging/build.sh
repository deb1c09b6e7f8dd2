#!/usr/bin/env bash
# Builds archives, debs, npm tarballs and checksums in dist/, for this machine or,
# with --all, for every platform. It publishes nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

for program in go goreleaser npm; do
  command -v "$program" >/dev/null || { echo "$0 needs $program on PATH" >&2; exit 1; }
done
case "$*" in
  --all) target_filter= ;;
  "") target_filter="s/targets: .*/targets: [$(go env GOHOSTOS)_$(go env GOHOSTARCH)]/" ;;
  *) echo "usage: $0 [--all]" >&2; exit 2 ;;
esac

ERRAND_VERSION=$(sed -n 's/^const Version = "\(.*\)"$/\1/p' version.go)
export ERRAND_VERSION
sed "$target_filter" .goreleaser.yaml | goreleaser release --snapshot --clean --config -
