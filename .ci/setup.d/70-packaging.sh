# Tools that build and check the packages, the man page and the workflows.
apt_install jq jq
apt_install groff groff-base
apt_install make make
apt_install unzip unzip
# This fills the module cache, from which a test tidies a module that uses the SDK.
go mod tidy -diff
if [ ! -x "$TOOLS/bin/actionlint" ]; then
  GOBIN="$TOOLS/bin" go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
fi
# Building goreleaser takes minutes, so a prebuilt binary is preferred.
if [ ! -x "$TOOLS/bin/goreleaser" ] && command -v micromamba >/dev/null; then
  micromamba create -qy -p "$TOOLS/goreleaser" -c conda-forge goreleaser=2.11.2
  ln -sf "$TOOLS/goreleaser/bin/goreleaser" "$TOOLS/bin/"
elif [ ! -x "$TOOLS/bin/goreleaser" ]; then
  GOBIN="$TOOLS/bin" go install github.com/goreleaser/goreleaser/v2@v2.11.2
fi
