#!/usr/bin/env bash
# Installs errand outside the checkout by each method in docs/install.md, and runs each installation
# against a scripted model. Requires Linux and the output of packaging/build.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
arch=$(go env GOHOSTARCH)
module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

go build -o "$work/llmtest" ./llm/llmtest/cmd/llmtest
cat >"$work/model.llm" <<'MODEL'
call Read {"file_path":"sum.sh"}
call Edit {"file_path":"sum.sh","old_string":"2 - 3","new_string":"2 + 3"}
call Bash {"command":"sh sum.sh >seen"}
say fixed
call GiveUp {"reason":"no"}
MODEL

# test_installation NAME BINARY
test_installation() (
  echo "-- $1"
  mkdir -p "$work/try-$1"/{home,project}
  cd "$work/try-$1/project"
  git init -q
  echo 'echo $((2 - 3))' >sum.sh
  # The server exits when its stdin closes, at the end of this subshell.
  coproc "$work/llmtest" "$work/model.llm"
  read -r url <&"${COPROC[0]}"
  errand=(env -i PATH=/usr/bin:/bin "HOME=$work/try-$1/home" "ANTHROPIC_BASE_URL=$url" ANTHROPIC_API_KEY=dummy "$2" -m sonnet)
  answer=$("${errand[@]}" -p "fix the sum" --check 'test "$(sh sum.sh)" = 5' </dev/null)
  [[ $answer == fixed && $(cat seen) == 5 ]] || { echo "$1: expected the answer 'fixed' and the sum 5, actual '$answer' and '$(cat seen)'" >&2; exit 1; }
  code=0
  echo "do the impossible" | "${errand[@]}" -p 2>/dev/null || code=$?
  [ "$code" = 5 ] || { echo "$1: expected exit code 5, actual $code" >&2; exit 1; }
)

(cd dist && sha256sum --check --quiet checksums.txt)

mkdir "$work/archive"
tar -xzf dist/errand_*_linux_"$arch".tar.gz -C "$work/archive" --strip-components 1
(cd "$work/archive" && ls LICENSE errand.1 completions/errand.{bash,zsh,fish} >/dev/null && grep -q spf13/cobra THIRD_PARTY_NOTICES)
test_installation archive "$work/archive/errand"

mkdir -p "$work/deb/var/lib/dpkg"
PATH=$PATH:/usr/sbin:/sbin dpkg --root "$work/deb" --log /dev/null --force-not-root --path-include '*' --install dist/errand_*_linux_"$arch".deb >/dev/null
(cd "$work/deb/usr/share" && ls man/man1/errand.1.gz bash-completion/completions/errand doc/errand/THIRD_PARTY_NOTICES >/dev/null)
test_installation deb "$work/deb/usr/bin/errand"

npm install --silent --offline --ignore-scripts --global --prefix "$work/npm" ./dist/errand-linux-"${arch/amd64/x64}"-*.tgz
cmp "$work/npm/bin/errand" "$work/archive/errand" # the command is the binary, with no wrapper
test_installation npm "$work/npm/bin/errand"

# Copy HEAD to a new repository, because a CI checkout may be shallow or detached.
git init -q -b main "$work/repo"
git archive HEAD | tar -x -C "$work/repo"
git -C "$work/repo" add --force .
git -C "$work/repo" -c user.name=test -c user.email=test@example.com -c commit.gpgSign=false commit -qm copy
(cd "$work" && GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/repo.insteadOf" GIT_CONFIG_VALUE_0="https://$module" GIT_ALLOW_PROTOCOL=file \
  GOPRIVATE=$module GOBIN=$work/go CGO_ENABLED=0 go install -trimpath "$module/cmd/errand@main")
test_installation go-install "$work/go/errand"

env -u ERRAND_BIN RUNNER_TEMP="$work" GITHUB_ACTION_PATH="$root" GITHUB_PATH="$work/path" GITHUB_OUTPUT=/dev/null packaging/action/install.sh
test_installation action "$(cat "$work/path")/errand"

# Run the Dockerfile's build stage on the files that .dockerignore includes, with output in $work instead of /.
mkdir "$work/context"
mapfile -t files < <(sed -n 's|^!|:(glob)|p; s|^\*\*/.*|:(glob,exclude)&\n:(glob,exclude)&/**|p' .dockerignore)
git archive HEAD -- "${files[@]}" | tar -x -C "$work/context"
sed -n '/ AS build$/,/^$/s/^RUN //p' Dockerfile | sed "s|\([ >]\)/|\1$work/|" >"$work/stage.sh"
(cd "$work/context" && TARGETOS=linux TARGETARCH=$arch sh -e "$work/stage.sh" && ls LICENSE >/dev/null)
cmp "$work/THIRD_PARTY_NOTICES" "$work/archive/THIRD_PARTY_NOTICES"
test_installation dockerfile "$work/errand"
