# shellcheck shell=bash
# Creates the fixture for the manual's examples: a git repository, one completed run and
# stub commands. The optional function setup_PAGE adds the files that one page requires.
set -euo pipefail

# Stubs of go and make, which succeed after the model has created the file `completed`.
mkdir -p tools cart auth
printf '#!/bin/sh\ntest -e completed\n' >tools/go
cp tools/go tools/make
chmod +x tools/*
PATH=$PWD/tools:$PATH
echo 'package main' | tee main.go cart/cart.go >auth/auth.go
git init -q -b main
git add -A
git commit -qm start
errand -p 'an earlier run' >/dev/null
echo '// An edit, for git diff.' >>main.go

export SHELL=/bin/bash RUNNER_TEMP=$TMPDIR
pass() { echo a-key-from-a-password-manager; }
curl() { command curl --fail --silent --show-error "$@"; }

get_latest_session_id() { errand sessions export | grep -om1 -E '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}' | cut -c1-8 | sed -n 1p; }

# serve_on_free_port starts `errand serve` in the background, and sets $server to its URL.
serve_on_free_port() {
  local line
  exec {listening}< <(exec errand serve --listen 0 "$@")
  # shellcheck disable=SC2064
  trap "kill $!; wait $! || true" EXIT
  read -r line <&"$listening"
  server=$(jq -r .url <<<"$line")
}

# start_run_with_permission_prompt sets $RUN to a run that is blocked on its first permission prompt.
start_run_with_permission_prompt() {
  export ERRAND_SERVER_TOKEN=dummy-server-token-for-tests-0123456789
  local auth="Authorization: Bearer $ERRAND_SERVER_TOKEN"
  serve_on_free_port --approvals --permission-mode supervise
  RUN=$(curl "$server/v1/runs" -H "$auth" -d '{"prompt":"upload it","questions":true}' | jq -r .id)
  grep -q '"type":"question"' <(curl -N "$server/v1/runs/$RUN/events" -H "$auth")
}

setup_mcp() {
  mkdir docs
  export TRACKER_TOKEN=a-token-for-the-tracker
  printf '%s\n' "${FIRST_JSON//https:\/\/tracker.example.com/$CLOSED}" >mcp.json
}

setup_governance() {
  mkdir -p .errand/memory ~/.ssh
  ssh-keygen -q -t ed25519 -N '' -C release-1 -f ~/.ssh/id_ed25519
  echo "release-1 $(cat ~/.ssh/id_ed25519.pub)" >allowed_signers
  errand -p 'propose a note' >/dev/null
  jq -Rn '{requireIntent: true, approvals: [{rule: "Bash(terraform apply *)", signers: [input]}]}' \
    <~/.ssh/id_ed25519.pub >.errand/policy.json
}

get_pending_action_id() { basename .errand/records/*/; }
get_proposal_id() { errand memory | awk 'NR == 1 { print $2 }'; }

# create_signed_approval signs an action and copies the approval to the file names in the manual.
create_signed_approval() {
  errand -p 'roll out the new queue' --intent OPS-7 >/dev/null
  errand approve "$(get_pending_action_id)" --key ~/.ssh/id_ed25519
  cp .errand/records/*/approval-*.json approval-NONCE.json
  cp .errand/records/*/approval-*.json.sig approval-NONCE.json.sig
}

# expect_exit_code CODE COMMAND... succeeds if COMMAND returns CODE.
expect_exit_code() {
  local code=0
  "${@:2}" || code=$?
  [ "$code" = "$1" ]
}
