.PHONY: build fleet dist generate demo test test-race test-modules test-live lint bench go

build: go
	CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o bin/errand ./cmd/errand

fleet: go
	CGO_ENABLED=0 go build -C fleet -trimpath -ldflags='-s -w' -o ../bin/errand-fleet ./cmd/errand-fleet

dist: go
	packaging/build.sh

# Run after changing a flag, a setting or an output field.
generate: go
	go generate ./packaging/manual
	go test ./internal/config ./internal/frontend/output -update

demo: go
	scripts/demo.sh

test: go
	go test ./...

# The packages that share state between goroutines, and the end-to-end tests of concurrent features.
RACE_PACKAGES = . ./agent ./permission ./llm/... ./internal/base/async ./internal/base/parallel ./internal/config/hook \
	./internal/frontend/... ./internal/governance/filelock ./internal/model/catalog ./internal/model/federation \
	./internal/process/... ./internal/session ./internal/tools/... ./internal/workspace/attempt
RACE_SCRIPTS = TestScripts/(agents|advisor|batch|chat|protocol)|TestScripts/verified/attempts|TestScripts/core/(answer|signal|stream|stdin_late)
RACE_TESTS = TestBatch|TestServer(Shares|Streams|Creates|Ends)|TestFileLock|TestFaults|TestTerminalEsc

# The race detector needs cgo. A report from the binary fails the end-to-end test that ran it.
test-race: export CGO_ENABLED = 1
test-race: go
	GORACE=atexit_sleep_ms=0 go test -race $(RACE_PACKAGES)
	go build -race -o bin/errand-race ./cmd/errand
	ERRAND_BIN="$(CURDIR)/bin/errand-race" go test -count=1 ./internal/test/e2e -run '$(RACE_SCRIPTS)|$(RACE_TESTS)'

# These modules isolate large dependencies that the errand binary does not link.
test-modules: go
	for module in llm/conformance fleet; do go test -C $$module ./... || exit; done

test-live: go
	scripts/test-live.sh

lint: go
	go vet ./...
	golangci-lint run

bench: go
	go run ./bench

go:
	@command -v go >/dev/null || { echo 'errand needs Go 1.27 or later: https://go.dev/dl' >&2; exit 1; }
