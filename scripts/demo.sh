#!/usr/bin/env bash
# Builds errand and has it fix a failing test in a copy of scripts/sample.
# It exits 0 only if the test, unchanged, passes afterwards.
# ERRAND_BIN names a binary that is already built.
set -euo pipefail
cd "$(dirname "$0")/.."
errand=${ERRAND_BIN:-$PWD/bin/errand}
# shellcheck source=scripts/open-model.sh
. scripts/open-model.sh

[ -n "${ERRAND_BIN:-}" ] || make --no-print-directory build

sample=$PWD/scripts/sample
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT PIPE TERM
cp -R "$sample/." "$work"
cd "$work"
git init --quiet --initial-branch main
git add .

# Prints the first model that is usable through a key, a setting or a running server.
find_configured_model() {
  local name
  for name in "" llamacpp lmstudio vllm; do
    ERRAND_MODEL=$name "$errand" models --default 2>/dev/null && return
  done
  return 1
}

# run_errand MODEL sets exit_code.
run_errand() {
  local task="The test fails. Find the bug and fix it."
  exit_code=0
  print_step "errand -p '$task' --check 'go test ./...' --model $1"
  "$errand" -p "$task" --check "go test ./..." --model "$1" \
    --max-turns 30 --max-time 30m --no-session-persistence --verbose </dev/null >/dev/null || exit_code=$?
}

if [ -n "${ERRAND_MODEL:-}" ]; then
  run_errand "$ERRAND_MODEL"
elif model=$(find_configured_model); then
  run_errand "$model"
else
  print_step "No key and no running server, so the demo uses an open model on this machine"
  require_llama_program llama-server
  run_errand local
  if [ "$exit_code" -eq 2 ]; then
    print_step "The default model cannot be downloaded, so the demo falls back to SmolLM3-3B"
    require_model HuggingFaceTB/SmolLM3-3B Q4_0
    run_errand "local/$model_file"
  fi
fi

print_step "Changes"
git --no-pager diff
[ "$exit_code" -eq 0 ] || exit_with_error "NOT DONE: errand exited $exit_code."
cmp -s "$sample/cart_test.go" cart_test.go || exit_with_error "NOT DONE: the model changed the test."
print_step "DONE: go test passes, with the test unchanged"
