version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    misspell:
      locale: US
      # Checks only comments: stored names and other programs' protocols use some British spellings.
      mode: restricted
      ignore-rules: [cancelled] # a hook outcome in stream-json
    nolintlint:
      require-explanation: true
      require-specific: true
    forbidigo:
      forbid:
        - pattern: ^(fmt\.Print(f|ln)?|print(ln)?|os\.Stdout)$
          msg: stdout is reserved for the selected output format; write to the injected stream
    depguard:
      rules:
        llm:
          files: ["**/llm/**", "!$test"]
          list-mode: lax
          allow: [github.com/errand/errand/llm]
          deny:
            - pkg: github.com/errand/errand
              desc: llm is the bottom layer
        core:
          files: ["**/tool/*.go", "**/agent/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/errand/errand/llm, github.com/errand/errand/tool$]
          deny:
            - pkg: github.com/errand/errand
              desc: agent and tool must not depend on permissions, hooks, storage or the UI
        base:
          files: ["**/internal/base/**", "!$test"]
          list-mode: lax
          allow: [github.com/errand/errand/internal/base/]
          deny:
            - pkg: github.com/errand/errand
              desc: packages under internal/base import no other errand package
        components:
          files:
            - "**/permission/**"
            - "**/internal/**"
            - "!**/internal/{cli,frontend,test}/**"
            - "!**/bench/**"
            - "!$test"
          deny:
            - pkg: github.com/errand/errand$
              desc: only internal/cli, internal/frontend and tests import the root SDK
            - pkg: github.com/errand/errand/internal/cli
              desc: internal/cli is the top layer
            - pkg: github.com/errand/errand/internal/frontend
              desc: front ends are built on the SDK, so its components cannot import them
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: ^(cmd|bench|examples)/|/cmd/|example_test\.go$
        linters: [forbidigo]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/errand/errand]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
