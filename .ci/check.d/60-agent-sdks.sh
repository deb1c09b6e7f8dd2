# Type-checks the suites against the SDKs, and allows only syntax that Node.js can strip.
# The file is copied because tsc resolves packages relative to it.
cp internal/test/e2e/agentsdk/suite.mts "$TOOLS/agent-sdk/"
(cd "$TOOLS/agent-sdk" && compiler/node_modules/.bin/tsc --noEmit --strict --skipLibCheck --erasableSyntaxOnly --verbatimModuleSyntax --module nodenext --target esnext --types node suite.mts)
"$TOOLS/agent-sdk/venv/bin/mypy" --strict --cache-dir "$TOOLS/agent-sdk/mypy" internal/test/e2e/agentsdk/suite.py
