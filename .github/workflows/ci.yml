name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.27"
      # For the npm package, and the Agent SDKs' suites.
      - uses: actions/setup-node@820762786026740c76f36085b0efc47a31fe5020 # v7.0.0
        with:
          node-version: "26"
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.15"
      # Ubuntu restricts unprivileged user namespaces, and the tests cover both sandbox tiers.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  # The only job that runs the Seatbelt sandbox and the darwin process tree.
  # Tests whose programs are not installed are skipped.
  macos:
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.27"
      - run: brew install tmux ripgrep
      - run: go vet ./...
      - run: make test

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.27"
      - run: docker build -t errand .
      - name: Run a task in the image against a mock model
        env:
          ANTHROPIC_API_KEY: dummy
        run: |
          printf '%s\n' 'call Bash {"command":"echo fixed >seen"}' 'say done' >"$RUNNER_TEMP/model.llm"
          coproc go run ./llm/llmtest/cmd/llmtest "$RUNNER_TEMP/model.llm"
          read -r url <&"${COPROC[0]}"
          docker run --rm -e ANTHROPIC_API_KEY -v "$PWD:/work" --user "$(id -u):$(id -g)" \
            --network host -e "ANTHROPIC_BASE_URL=$url" errand -p "fix the failing test"
          grep fixed seen
