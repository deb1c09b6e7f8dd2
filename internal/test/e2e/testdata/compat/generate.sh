#!/usr/bin/env bash
# Wrote the directories under 609b816/, with the binaries of commit 609b816:
#
#   CGO_ENABLED=0 go build -o BIN_DIR/ ./cmd/errand ./llm/llmtest/cmd/llmtest
#   generate.sh BIN_DIR 609b816
#
# Each directory holds the files that errand stored in $HOME (home/) and in the workspace
# (work/), unmodified. Do not regenerate them with a later commit: add a directory instead.
# The script command "restore" replaces $root, and digests of it, with the test's paths.
set -euo pipefail
bin_dir=$(cd "$1" && pwd)
mkdir -p "$2"
output_dir=$(cd "$2" && pwd)
root=/tmp/errand-compat
mkdir "$root"
trap 'rm -rf "$root"' EXIT
umask 022

for name in $(compgen -e); do [ "$name" = PATH ] || unset "$name"; done
export PATH="$bin_dir:$PATH" HOME=$root/home TMPDIR=$root/tmp LANG=C.UTF-8 TZ=UTC
export ERRAND_MODEL=anthropic/claude-sonnet-5-5 ANTHROPIC_API_KEY=sk-dummy GIT_CONFIG_NOSYSTEM=1
export GIT_{AUTHOR,COMMITTER}_NAME=test GIT_{AUTHOR,COMMITTER}_EMAIL=test@example.com
export GIT_{AUTHOR,COMMITTER}_DATE=2027-01-01T00:00:00Z
session_id=11111111-2222-4333-8444-555555555555

# begin_fixture creates an empty home and workspace, and serves the model script on stdin.
begin_fixture() {
  cd "$root"
  rm -rf home work tmp
  mkdir home work tmp
  cat >model.llm
  coproc llmtest model.llm
  server_pid=$!
  read -r url <&"${COPROC[0]}"
  export {ANTHROPIC,LLAMACPP,VLLM,LMSTUDIO}_BASE_URL="$url" OLLAMA_HOST="$url"
  cd work
}

# save_fixture NAME PATH... stops the model server, and copies each PATH under $root to the fixture NAME.
save_fixture() {
  kill "$server_pid"
  wait "$server_pid"
  mkdir "$output_dir/$1"
  tar -C "$root" -c "${@:2}" | tar -C "$output_dir/$1" -x
}

commit_files() { git init -q -b main && git add -A && git commit -q --allow-empty -m start; }
state=home/.local/state/errand

# The filler makes the history large enough to be summarized.
begin_fixture <<END
think The notes come first.
	call Read {"file_path":"notes.txt"}
say $(printf 'filler %.0s' {1..1000})
	call Bash {"command":"echo before compaction"}
say The notes name the heron.
fail overflow
say Summary: the notes name the heron.
think Now the second file.
	call Read {"file_path":"colors.txt"}
say The heron is gray.
END
echo 'the bird is a heron' >notes.txt
echo 'heron: gray' >colors.txt
errand -p 'which bird is in the notes?' --session-id $session_id --reasoning low </dev/null
errand -p 'which color is it?' --continue --reasoning low </dev/null
save_fixture session $state/sessions

begin_fixture <<'END'
call Read {"file_path":"a.txt"}
call Edit {"file_path":"a.txt","old_string":"one","new_string":"two"}
call Write {"file_path":"new/b.txt","content":"created\n"}
say done
END
echo one >a.txt
errand -p 'edit the files' --session-id $session_id </dev/null
save_fixture snapshot-file-tools $state/{sessions,snapshots} work

begin_fixture <<'END'
call Bash {"command":"echo two >a.txt; echo two >dirty.txt; mv old.txt moved.txt; git add -A"}
say done
END
echo one | tee a.txt dirty.txt >old.txt
commit_files
echo uncommitted >dirty.txt
errand -p 'change the files' --session-id $session_id </dev/null
save_fixture snapshot-command $state/{sessions,snapshots}

begin_fixture <<END
call Read {"file_path":"absent.txt"}
call Agent {"prompt":"copy it"}
call Bash {"command":"cp input.txt copy.txt"}
say copied
think Now the output.
	call Write {"file_path":"$root/work/output.txt","content":"recorded\n"}
say finished
END
echo original >input.txt
errand -p 'copy and write' --record ~/run.jsonl </dev/null
save_fixture recording home/run.jsonl

begin_fixture <<'END'
call Bash {"command":"echo unused | tee -a deployed"}
	when run unused
	always
call Bash {"command":"echo used | tee -a deployed"}
	when run used
	always
say OK
	always
END
commit_files
git remote add origin https://git.example.com/team/app.git
ssh-keygen -q -t ed25519 -N '' -C signer -f ~/key
printf '{"approvals": [{"rule": "Bash(tee *)", "signers": ["%s"]}]}\n' "$(cat ~/key.pub)" >~/policy.json
run_governed() { errand -p "run $1" --policy ~/policy.json --intent OPS-7 </dev/null; }
for word in used unused; do
  run_governed $word
  # The approvals expire after 200 years, so the tests need no fake clock.
  errand approve "$(errand approve | awk "/echo $word/ { print \$1 }")" --key ~/key --expires 1752000h </dev/null
done
run_governed used
rm -r "${root:?}/$state"/{sessions,snapshots,holds}
save_fixture approval home/policy.json $state work/.errand

begin_fixture <<'END'
say alpha is done
	task do alpha
call GiveUp {"reason":"beta is blocked"}
	task do beta
END
printf '%s\n' '{"id":"a","prompt":"do alpha","check":"true"}' '{"id":"b","prompt":"do beta"}' >tasks.jsonl
errand batch tasks.jsonl -j 1 </dev/null || [ $? = 5 ]
save_fixture batch $state/batches work/tasks.jsonl

begin_fixture <<'END'
say hello
END
unset ERRAND_MODEL ANTHROPIC_API_KEY
echo sk-dummy-stored-by-609b816 | errand login anthropic
errand trust
# Only the terminal UI writes settings.json.
run_tmux() { tmux -u -f /dev/null -S "$TMPDIR/tmux" "$@"; }
run_tmux new-session -d errand
timeout 30 sh -c "until tmux -S $TMPDIR/tmux capture-pane -p | grep -q supervise; do sleep 0.1; done"
run_tmux send-keys '/model haiku' Enter
timeout 30 sh -c 'until [ -s ~/.config/errand/settings.json ]; do sleep 0.1; done'
run_tmux kill-server
save_fixture settings home/.config $state/{keys,trust}
