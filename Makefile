# Every set of build flags compiles the Kubernetes and cloud SDKs anew, so there
# are only two: this one, and test-race's.
export CGO_ENABLED := 0
export AWS_EC2_METADATA_DISABLED := true

MODULE := github.com/multiccm/multiccm
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BINARY := $(CURDIR)/bin/multiccm

PKGS ?= ./...
RACE_PKGS := ./sharding/... ./controllers/... ./internal/... ./providers/...
# Tests mostly wait on other processes, but each parallel one has an API server.
TESTFLAGS ?= -p 2 -parallel 4 -timeout 40m
# A count, as a fuzzer that is given a duration can fail on its own deadline under load.
FUZZTIME ?= 50000x
SEED ?= 1
FAULTS ?= 1000
SEQUENCES ?= 100
CHAOSFLAGS ?=
BENCHFLAGS ?=
CLUSTERFLAGS ?=

DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64
IMAGE ?= multiccm:$(VERSION)
CONTAINER_TOOL ?= docker
IMAGE_FLAGS ?=

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help build image dist tools lint test generate test-race test-cluster test-differential test-oracles chaos bench fuzz demo clean

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/multiccm.
	@[ -e '$(BINARY)' ] || echo 'The first build compiles the Kubernetes libraries and the cloud SDKs, which takes some minutes.'
	go build -tags grpcnotrace -ldflags '-X $(MODULE)/internal/version.version=$(VERSION)' -o '$(BINARY)' ./cmd/multiccm

image: ## Build IMAGE with CONTAINER_TOOL, which also gets IMAGE_FLAGS.
	$(CONTAINER_TOOL) build --build-arg VERSION='$(VERSION)' --tag '$(IMAGE)' $(IMAGE_FLAGS) .

dist: ## Put binaries and the demo for PLATFORMS, the packaged chart and checksums in DIST.
	@hack/tools.sh install helm
	hack/dist.sh '$(VERSION)' '$(DIST)' $(PLATFORMS)

tools: ## Install the programs that are missing into .tools.
	@hack/tools.sh install

lint: ## Run gofmt, go vet and golangci-lint.
	@hack/lint.sh

test: tools build test-race ## Run all tests. PKGS and TESTFLAGS narrow the main pass.
	MULTICCM_BINARY='$(BINARY)' go test -count=1 $(TESTFLAGS) $(PKGS)

generate: ## Rewrite the reference pages, and the chart's schema and snapshot.
	@hack/tools.sh install helm
	UPDATE_GOLDEN=1 go test -count=1 -run 'IsCurrent$$' ./cmd/... ./internal/metrics ./providers/...
	UPDATE_GOLDEN=1 go test -count=1 -run 'IsCurrent$$' ./test/release

test-race: tools ## Run the tests of RACE_PKGS under the race detector.
	CGO_ENABLED=1 go test -race -count=1 $(TESTFLAGS) $(RACE_PKGS)

test-cluster: tools build ## Install, upgrade and migrate under real kubelets. It needs root.
	@MULTICCM_BINARY='$(BINARY)' test/cluster/run.sh $(CLUSTERFLAGS)

test-differential: tools build ## Compare with the stock AWS CCM on SEQUENCES random sequences, from SEED on.
	MULTICCM_BINARY='$(BINARY)' go test -count=1 -timeout 0 -parallel 3 -v ./test/differential -seed '$(SEED)' -sequences '$(SEQUENCES)'

test-oracles: tools build ## Run Azure's and GCE's own CCMs against the doubles. They take some minutes to build.
	@hack/tools.sh install azure-cloud-controller-manager azure-cloud-node-manager gce-cloud-controller-manager
	MULTICCM_BINARY='$(BINARY)' go test -count=1 -parallel 3 ./test/oracles -oracles

chaos: tools build ## Run the chaos test with FAULTS faults, on the schedule of SEED.
	MULTICCM_BINARY='$(BINARY)' go test -count=1 -timeout 0 -v -run '^TestChaos$$' ./test/chaos -seed '$(SEED)' -faults '$(FAULTS)' $(CHAOSFLAGS)

bench: tools build ## Measure against the floor and the stock CCMs. BENCHFLAGS=-help lists the options.
	@hack/tools.sh install azure-node-controllers gce-cloud-controller-manager
	MULTICCM_BINARY='$(BINARY)' go run ./test/bench $(BENCHFLAGS)

fuzz: ## Run each fuzz target for FUZZTIME: a count such as 50000x, or a duration.
	@hack/fuzz.sh '$(FUZZTIME)' $(PKGS)

demo: build ## Run a local cluster with simulated clouds. DEMO_EXIT=1 ends it after the tour.
	go build -o .tools/build/demo ./test/demo
	@DEMO_EXIT='$(DEMO_EXIT)' exec hack/demo.sh .tools/build/demo '$(BINARY)'

clean: ## Remove what was built. Installed programs stay in .tools.
	rm -rf bin dist .tools/build
