# The Claude Agent SDKs, which internal/test/e2e drives against errand. Neither is installed
# with its bundled binary: npm omits the optional packages, and pip builds
# from the source archive.
sdks="$TOOLS/agent-sdk"
npm_pins=(@anthropic-ai/claude-agent-sdk@0.3.359 @anthropic-ai/sdk@1.25.0 @modelcontextprotocol/sdk@1.32.3 zod@4.7.3 @types/node@26.6.13)
compiler_pin=typescript@7.1.2
pip_pins=(claude-agent-sdk==0.2.206 mcp==2.4.1 anyio==4.17.0 mypy==2.5.0)
pins="${npm_pins[*]} $compiler_pin ${pip_pins[*]}"
if [ "$(cat "$sdks/pins" 2>/dev/null)" != "$pins" ]; then
  rm -rf "$sdks"
  mkdir -p "$sdks"
  npm install --silent --no-audit --no-fund --ignore-scripts --omit=optional --no-package-lock --prefix "$sdks" "${npm_pins[@]}"
  # The compiler's own binary is an optional package, so it is installed under a separate prefix.
  npm install --silent --no-audit --no-fund --ignore-scripts --no-package-lock --prefix "$sdks/compiler" "$compiler_pin"
  python3 -m venv "$sdks/venv"
  "$sdks/venv/bin/pip" install --quiet --disable-pip-version-check --no-binary claude-agent-sdk "${pip_pins[@]}"
  echo "$pins" >"$sdks/pins"
fi
