#!/usr/bin/env bash
# Has a real model change a file through real llama.cpp and real Ollama.
# The arguments go to go test, as in: scripts/test-live.sh -run Ollama
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/open-model.sh
. scripts/open-model.sh

require_llama_program llama-server
require_ollama
# About the smallest model that is trained to call tools.
require_model ibm-granite/granite-4.0-350m Q8_0
ERRAND_LIVE_MODEL=$model_file exec go test -tags live -count=1 -timeout 60m -v ./internal/test/live "$@"
