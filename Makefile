VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
MUSTER_SHARED ?= ../shared
# Property tests draw the same cases on every run. Give another seed to draw others.
export RAPID_SEED ?= 1
export RAPID_NOFAILFILE = true
# One set of build flags keeps Go's cache warm, and an image without libraries needs static programs.
export CGO_ENABLED = 0
SEEDS ?= 10000
FUZZTIME ?= 10m
IMAGE ?= muster
TOOLS := $(CURDIR)/bin/tools

.PHONY: help build demo test test-kubernetes test-browser test-python compat dist image simulate mutants alerts fuzz harness up down bench replay generate verify clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' Makefile

build: ## Build bin/muster
	go build -ldflags '-X main.version=$(VERSION)' -o bin/ ./cmd/muster

demo: build ## Run one gang across three clusters, then clean up
	go build -o bin/ ./deploy/examples/primes
	@PATH="$(CURDIR)/bin:$$PATH" sh deploy/examples/demo.sh

test: ## Run every test that needs only Go
	go test -count=1 ./...

test-kubernetes: bin/kubernetes/built ## Run jobs on real Kubernetes nodes, which it builds first; needs Docker and some of Debian's packages
	go test -count=1 -timeout 25m -parallel 4 -tags kubernetes ./test/kubernetes

test-browser: ## Use the dashboard in a browser; needs chromium
	go test -count=1 -tags browser -run Browser ./test/dashboard

test-python: ## Lint, type-check, install and use the Python client; needs some of Debian's packages
	cd python && /usr/bin/python3 -m flake8 && /usr/bin/python3 -m mypy --strict
	go test -count=1 -tags python ./test/python

compat: $(TOOLS)/buf ## Upgrade from each release, and compare with what it offers; needs git's history
	go test -count=1 -timeout 20m -tags compat ./test/compat
	go test -count=1 ./test/formats/...

dist: ## Build the archives for Linux and macOS in dist/
	sh deploy/dist.sh '$(VERSION)'

image: ## Build the image IMAGE for deploy/kubernetes; needs Docker
	GOOS=linux go build -ldflags '-s -X main.version=$(VERSION)' -o bin/image/ ./cmd/muster github.com/nats-io/nats-server/v2 go.etcd.io/etcd/server/v3
	mv bin/image/server bin/image/etcd
	docker build --quiet --tag $(IMAGE) --file deploy/kubernetes/Dockerfile bin/image

simulate: ## Run SEEDS seeds of the fault simulation, or tell the story of one SEED
	go test -count=1 -timeout 0 -v -run NoSeed ./test/simulation -seeds $(SEEDS) $(if $(SEED),-seed $(SEED))

mutants: ## Plant bugs in production code one at a time, and have a suite catch each; or only those that match MUTANT
	go test -count=1 -timeout 0 -v -run 'Catches/($(MUTANT))' ./test/mutants -plant

alerts: ## Check and test the alert rules; needs promtool
	promtool check rules deploy/monitoring/alerts.yaml
	promtool test rules deploy/monitoring/alerts_test.yaml

fuzz: ## Fuzz the parsers and Apply, each for FUZZTIME
	go test -run '^$$' -fuzz FuzzRead -fuzztime $(FUZZTIME) -fuzzminimizetime 10x ./internal/document
	go test -run '^$$' -fuzz FuzzReadTrace -fuzztime $(FUZZTIME) -fuzzminimizetime 10x ./cmd/muster/internal/replay
	go test -run '^$$' -fuzz FuzzApply -fuzztime $(FUZZTIME) -fuzzminimizetime 10x ./federation

harness: ## Kill, pause and cut off containers under load; needs Docker
	go test -count=1 -timeout 20m -v -tags compose ./test/compose

up: build ## Start three brokers and three clusters in containers; needs Docker
	@deploy/compose/compose.sh up

down: ## Remove those, with all their data
	@deploy/compose/compose.sh down

bench: bin/kubernetes/built ## Take the figures of docs/performance.md; needs 50 minutes and 16 GiB
	go test -run '^$$' -bench 'Fill|Gang|Book' -benchtime 5x ./federation
	go test -run '^$$' -bench Steady -benchtime 300x ./federation
	go test -run '^$$' -bench 'Instant|WaitingArray|Chain|Latency|Kueue|Replay|Dashboard' -benchtime 1x ./test/speed
	go test -run '^$$' -bench 'Workdir|Keystroke|Forward|Process' -benchtime 1x ./test/speed
	go test -run '^$$' -bench 'Huge|Soak' -benchtime 1x -timeout 0 ./test/speed
	MUSTER_SHARED=$(abspath $(MUSTER_SHARED)) go test -run '^$$' -bench 'Classes|Alibaba' -benchtime 1x ./federation
	go test -run '^$$' -bench Failover -benchtime 20x ./test/speed
	go test -run '^$$' -bench 'Reclaim|Slot' -benchtime 5x ./test/speed
	go test -run '^$$' -bench 'Flood|Million' -benchtime 1x ./test/speed
	go test -run '^$$' -bench Neighbour -benchtime 1x ./test/speed
	go test -run '^$$' -bench Limits -benchtime 1x ./federation
	go test -run '^$$' -bench Kubernetes -benchtime 1x -timeout 0 -tags kubernetes ./test/kubernetes

replay: build ## Replay the Philly and KTH traces in MUSTER_SHARED, and have its judge check them
	sh .ci/replay "$(MUSTER_SHARED)"
	MUSTER_PHILLY=$(abspath $(MUSTER_SHARED)) go test -count=1 -v -run OfPhilly ./cmd/muster/internal/replay

generate: $(TOOLS)/buf ## Remake the Go code of proto/
	cd proto && PATH="$(TOOLS):$$PATH" buf format -w && PATH="$(TOOLS):$$PATH" buf generate

verify: $(TOOLS)/buf ## Check format, vet, lint, go.mod, generated code and the mutants' lines
	go vet -tags browser,compat,compose,kubernetes,python ./...
	$(TOOLS)/golangci-lint run
	@! grep -rnE --include='*.go' '^\s*go\s' federation || { echo 'federation must start no goroutine'; false; }
	go test -count=1 -run StillThere ./test/mutants
	go mod tidy -diff
	cd deploy/tools && go mod tidy -diff
	cd deploy/kubernetes/servers && go mod tidy -diff
	cd proto && $(TOOLS)/buf format --diff --exit-code
	rm -rf bin/generated
	cd proto && PATH="$(TOOLS):$$PATH" buf generate -o ../bin/generated
	diff -r -x '*.proto' -x '*.yaml' -x doc.go -x musterv1.go -x limits.go -x busv1.go -x client proto bin/generated

clean: ## Remove what was built
	rm -rf bin dist

$(TOOLS)/buf: deploy/tools/go.mod
	cd deploy/tools && go build -o $(TOOLS)/ tool
	go build -o $(TOOLS)/ google.golang.org/protobuf/cmd/protoc-gen-go
	touch $@

bin/kubernetes/built: deploy/kubernetes/servers/go.mod deploy/kubernetes/servers/coredns/main.go
	cd deploy/kubernetes/servers && go build -ldflags -s -o $(CURDIR)/$(@D)/ tool
	touch $@
