#!/usr/bin/env bash
# Builds errand from the Action's own source, so that the ref in `uses:` pins it,
# unless ERRAND_BIN names a binary.
set -euo pipefail

bin=$RUNNER_TEMP/errand-bin
mkdir -p "$bin"
if [ -n "${ERRAND_BIN:-}" ]; then
  cp "$ERRAND_BIN" "$bin/errand"
elif command -v go >/dev/null; then
  # Override the job's Go settings, which target its own code. Go 1.21 and later download the required toolchain.
  GOOS='' GOARCH='' GOFLAGS='' GOWORK=off GOTOOLCHAIN=auto CGO_ENABLED=0 \
    go build -C "$GITHUB_ACTION_PATH" -buildvcs=false -trimpath -ldflags='-s -w' -o "$bin/" ./cmd/errand
else
  echo "::error::errand is built with Go, which is not on PATH; add actions/setup-go before this step, or set ERRAND_BIN"
  exit 1
fi
echo "$bin" >>"$GITHUB_PATH"
echo "errand=$bin/errand" >>"$GITHUB_OUTPUT"
