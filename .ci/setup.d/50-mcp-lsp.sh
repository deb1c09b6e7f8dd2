# Real MCP servers and language servers, for internal/tools/mcp, internal/tools/lsp and internal/test/e2e.
servers="$TOOLS/servers"
npm_pins=(
  @modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/server-filesystem@2026.8.31
  pyright@1.1.414 typescript@7.1.2
)
# This server requires a TypeScript version with tsserver, so both are installed under a separate prefix.
tsserver_pins=(typescript-language-server@6.1.0 typescript@6.0.3)
gopls_pin=golang.org/x/tools/gopls@v0.25.0
pins="${npm_pins[*]} ${tsserver_pins[*]} $gopls_pin $(go env GOVERSION)"
if [ "$(cat "$servers/pins" 2>/dev/null)" != "$pins" ]; then
  npm install --silent --no-audit --no-fund --ignore-scripts --global --force --prefix "$TOOLS" "${npm_pins[@]}"
  npm install --silent --no-audit --no-fund --ignore-scripts --global --prefix "$servers" "${tsserver_pins[@]}"
  ln -sf "$servers/bin/typescript-language-server" "$TOOLS/bin/"
  GOBIN="$TOOLS/bin" go install "$gopls_pin"
  echo "$pins" >"$servers/pins"
fi
apt_install clangd clangd
