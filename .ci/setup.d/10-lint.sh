if ! golangci-lint version 2>/dev/null | grep -q 'version 2\.16\.'; then
  GOBIN="$TOOLS/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0
fi
apt_install shellcheck shellcheck
apt_install rg ripgrep
[ -x "$TOOLS/bin/deadcode" ] || GOBIN="$TOOLS/bin" go install golang.org/x/tools/cmd/deadcode@v0.54.0
