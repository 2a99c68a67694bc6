.DEFAULT_GOAL := help

# Extra arguments, as in: make run ARGS='--replicas 2 -- --revocation-grace=1m'
ARGS ?=
# Extra arguments for the unit tests alone, as in: make test UNIT_ARGS=-race
UNIT_ARGS ?=

# Kubernetes release for the tests and the sandbox, as in: make test-integration KUBERNETES_VERSION=1.31
ifdef KUBERNETES_VERSION
export SERVICEHUB_KUBERNETES_VERSION := $(KUBERNETES_VERSION)
unexport KUBEBUILDER_ASSETS
endif
version_flag := $(addprefix --kubernetes-version=,$(SERVICEHUB_KUBERNETES_VERSION))
npm_install := npm install --no-package-lock --ignore-scripts --no-audit --no-fund --prefix

.PHONY: help build run test test-unit test-integration test-chaos test-race test-upgrade chaos fuzz test-browser test-console test-alerts dist e2e image bench bench-scale bench-console lint reference generate verify platform

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the programs into bin/
	@echo "Building into bin/. The first build takes several minutes."
	go build -o bin/ ./cmd/...

run: platform build ## Start the sandbox in the foreground
	@exec bin/sandbox up $(version_flag) $(ARGS)

# The unit tests, and then the chaos test, run beside the integration tests.
test: platform build ## Run every test
	@$(MAKE) --no-print-directory -j2 -o build test-integration test-unit test-chaos

test-unit: ## Run the tests that need no sandbox
	hack/test-unit.sh $(UNIT_ARGS) $(ARGS)

test-integration: platform build ## Run the tests against a sandbox
	@bin/sandbox fetch $(version_flag)
	go test -count=1 -timeout=30m $(ARGS) ./test/integration/

test-chaos: platform build ## Run the chaos test for about a minute
	go test -count=1 ./test/chaos/ $(ARGS)

test-race: platform ## Run the sandbox tests with the race detector in every program
	go test -race -count=1 -p=1 -parallel=4 -timeout=60m ./test/integration/ ./test/chaos/ $(ARGS)

test-upgrade: platform build ## Upgrade a full sandbox from release 0.1.0 under writes; needs the git history
	go test -count=1 -v -timeout=45m -tags=upgrade $(ARGS) ./test/upgrade/

chaos: platform build ## Inject 2,000 faults under a new seed, as in: make chaos ARGS=-seed=7
	go test -count=1 -v -timeout=100m ./test/chaos/ -seed=0 -faults=2000 -projects=3 -time-limit=90m -results=$(CURDIR)/.bench/results.json $(ARGS)

fuzz: ## Fuzz each parser for ten minutes, as in: make fuzz FUZZ=Verify FUZZTIME=1m
	hack/fuzz.sh $(ARGS)

test-browser: platform build ## Test the console in Chromium; needs that, Node.js and npm
	@bin/sandbox fetch $(version_flag)
	$(npm_install) test/browser
	node --test --test-reporter=spec $(ARGS) test/browser/console.test.js

test-console: platform build ## Test the API with the JavaScript client; needs Node.js and npm
	$(npm_install) test/console
	go test -count=1 -tags=console -run='^TestConsole' $(ARGS) ./test/integration/

test-alerts: ## Evaluate the alert rules; needs promtool
	promtool test rules test/alerts/*.yaml

dist: ## Pack the programs, manifests and manual into dist/
	hack/dist.sh

e2e: ## Run real PostgreSQL on a real cluster (Linux, root). SCENARIOS chooses some
	@hack/e2e/run.sh $(SCENARIOS)

image: ## Build the OCI images into bin/images
	hack/image.sh

bench: platform build ## Compare the API with a CRD of the same schema (Linux)
	go run ./test/bench api $(ARGS)

bench-scale: platform build ## Run the hub against 10,000 fake clusters (Linux)
	go run ./test/bench sweep
	go run ./test/bench scale $(ARGS)

bench-console: platform build ## Time the console with 2,000 Projects and 1,000 services (Linux)
	go run ./test/bench console $(ARGS)

lint: ## Run golangci-lint, fetching it if need be
	hack/golangci-lint.sh run ./...
	cd test/flux && ../../hack/golangci-lint.sh run ./...

reference: build ## Regenerate only artifacts/openapi and docs/reference
	go run ./hack/reference

generate: ## Regenerate clients, deep copies, OpenAPI and the references
	hack/update-codegen.sh
	$(MAKE) reference

verify: build ## Check formatting, go.mod and all that is generated
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "Run gofmt -w on: $$unformatted"; exit 1; }
	go mod tidy -diff
	go -C test/flux mod tidy -diff
	hack/verify-codegen.sh
	go run ./hack/reference -verify

platform:
	@hack/check-platform.sh
