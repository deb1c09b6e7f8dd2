#!/usr/bin/env bash
# Runs errand for action.yml. Inputs are INPUT_ variables and the result is a file;
# neither is evaluated or echoed. The script must stay compatible with bash 3.2 (macOS).
set -euo pipefail

exit_with_error() {
  echo "::error::$1"
  exit 2
}
command -v jq >/dev/null || exit_with_error "the errand action needs jq on PATH"
stdin=${INPUT_STDIN:-/dev/null}
[[ -r $stdin && ! -d $stdin ]] || exit_with_error "the input stdin must be the path of a file"

# RUNNER_TEMP is outside the workspace, where no sandboxed command can write.
out=$(mktemp -d "$RUNNER_TEMP/errand.XXXXXX")
args=(--print --verbose)

# add_flag NAME VALUE appends --NAME=VALUE unless VALUE is empty.
add_flag() { [ -z "$2" ] || args+=("--$1=$2"); }

# add_lines PREFIX LINES appends PREFIX and each non-blank line as one argument. It rewrites
# "--name value" as "--name=value", because errand would parse the former as part of the prompt.
add_lines() {
  local line flag_with_value='^(-[^=[:space:]]+)[[:space:]]+(.*)'
  while read -r line; do
    [[ -z $1 && $line =~ $flag_with_value ]] && line=${BASH_REMATCH[1]}=${BASH_REMATCH[2]}
    [ -z "$line" ] || args+=("$1$line")
  done <<<"${2//$'\r'/}"
}

add_flag model "$INPUT_MODEL"
add_flag permission-mode "$INPUT_PERMISSION_MODE"
add_flag json-schema "$INPUT_JSON_SCHEMA"
add_flag max-turns "$INPUT_MAX_TURNS"
add_flag max-cost "$INPUT_MAX_COST"
add_flag max-time "$INPUT_MAX_TIME"
add_lines --allow= "$INPUT_ALLOW"
add_lines --deny= "$INPUT_DENY"
add_lines --allow-net= "$INPUT_ALLOW_NET"
add_lines --check= "$INPUT_CHECKS"
add_lines "" "$INPUT_ARGS"
args+=(--output-format=json "--patch=$out/changes.patch" -- "$INPUT_PROMPT")

(
  errand=$INPUT_ERRAND
  # Otherwise a test suite that detects GitHub Actions would write to the runner's files.
  unset "${!INPUT_@}" GITHUB_OUTPUT GITHUB_ENV GITHUB_PATH GITHUB_STATE GITHUB_STEP_SUMMARY
  exec "$errand" "${args[@]}"
) <"$stdin" >"$out/result.json" &
pid=$!
# Job cancellation signals only this script. Forward the signal, so that errand exits with a result.
trap 'kill -TERM "$pid" 2>/dev/null || true' INT TERM
while kill -0 "$pid" 2>/dev/null; do wait "$pid" || true; done
code=0
wait "$pid" || code=$?

if [ "$(jq -r .type "$out/result.json" 2>/dev/null)" != result ]; then
  [ "$code" -ne 0 ] || code=1
  echo '{"subtype":"no_result","errors":["errand ended without a result; see the log"]}' >"$out/result.json"
fi

jq -r --arg code "$code" -f "$GITHUB_ACTION_PATH/packaging/action/summary.jq" "$out/result.json" >"$out/summary.md"
cat "$out/summary.md" >"$GITHUB_STEP_SUMMARY"

patch=$out/changes.patch
[ -s "$patch" ] || patch=
# The delimiter is generated after the run, so model output cannot contain it and inject another output.
delimiter=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
jq -r --arg delimiter "$delimiter" --arg code "$code" --arg patch "$patch" --arg out "$out" '{
  "result": (if has("structured_output") then .structured_output | tojson else .result end),
  "exit-code": $code,
  "session-id": .session_id,
  "cost": .total_cost_usd,
  "patch": $patch,
  "result-file": "\($out)/result.json",
  "summary-file": "\($out)/summary.md"
} | to_entries[] | "\(.key)<<\($delimiter)\n\(.value // "")\n\($delimiter)"' "$out/result.json" >"$GITHUB_OUTPUT"
exit "$code"
