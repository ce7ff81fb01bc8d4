# GPU_UPSTREAM_DIR names a folder of the platforms' real CRDs and samples. Tests run in their
# packages' directories, so they need it absolute.
ifneq ($(GPU_UPSTREAM_DIR),)
override GPU_UPSTREAM_DIR := $(shell cd "$(GPU_UPSTREAM_DIR)" && pwd)
ifeq ($(GPU_UPSTREAM_DIR),)
$(error GPU_UPSTREAM_DIR is not a directory)
endif
export GPU_UPSTREAM_DIR
TAGS := -tags upstream
endif

PACKAGES ?= ./...
# Property tests draw the same cases in every run. RAPID_SEED=0 draws new ones.
export RAPID_SEED ?= 1
PROVIDER := bin/terraform-provider-gpu
VERSION ?= $(shell awk '$$2 ~ /^[0-9]+[.]/ { print $$2; exit }' CHANGELOG.md)
PLATFORM = $(shell go env GOOS)_$(shell go env GOARCH)
PLUGIN_DIR ?= $(HOME)/.terraform.d/plugins

.PHONY: install snapshot test-install docs docs-check
.PHONY: build test test-race test-matrix test-faults test-edits judge bench lint fmt sandbox demo tools tools-lint tools-release tools-peers

build:
	go build -ldflags='-s -w' -o $(PROVIDER) .

# Acceptance tests spend much of their time waiting, so more of them run at once than there are cores.
test: tools tools-peers build
	GPU_PROVIDER_BINARY="$(CURDIR)/$(PROVIDER)" go test $(TAGS) -count=1 -parallel=4 -timeout=30m $(TESTFLAGS) $(PACKAGES)

# The race detector needs a C compiler. It watches the unit tests, and the provider itself while Terraform calls it from ten threads.
RACE_UNITS = $(shell go list ./internal/... | grep -Ev '/(acceptance|acctest|sandbox)')
test-race: tools tools-peers
	go build -race -ldflags='-s -w' -o $(PROVIDER)-race .
	go test -race -count=1 -timeout=30m $(RACE_UNITS)
	GPU_PROVIDER_BINARY="$(CURDIR)/$(PROVIDER)-race" go test $(TAGS) -count=1 -parallel=4 -timeout=30m \
		$(addprefix ./internal/acceptance/,capacity cozystack nodes pools)

# Every capacity case on both CLIs at -parallelism 1 and 10. `make test` gives each case one of the four.
test-matrix:
	GPU_FULL_MATRIX=1 $(MAKE) test PACKAGES=./internal/acceptance/capacity

# Kills the CLI at every write of every resource, and fails requests from four seeds. `make test` takes the first of each.
test-faults:
	GPU_FAULTS=all $(MAKE) test PACKAGES=./internal/acceptance/faults

# Random edits to running VMs on every platform, which must lose nothing. CHAIN repeats one series of them.
test-edits:
	GPU_EDITS=$(or $(EDITS),1000) GPU_EDITS_SEED=$(or $(SEED),1) $(MAKE) test PACKAGES=./internal/acceptance/edits \
		TESTFLAGS="-v -parallel=6 -timeout=2h -run 'TestEdits/$(CHAIN)'"

# Random clusters and plans against the real scheduler. Prints the table of the capacity guide.
judge: tools
	GPU_JUDGE_CASES=$(or $(CASES),1000) go test -count=1 -timeout=2h -v ./internal/acceptance/judge

# The linter's cache holds absolute paths. Shared with another checkout, it reports on that one's files.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint: tools-lint
	@unformatted=$$(gofmt -l *.go internal tools) && [ -z "$$unformatted" ] || { echo "Run make fmt for: $$unformatted"; exit 1; }
	go vet -tags upstream $(PACKAGES)
	.tools/bin/golangci-lint run $(PACKAGES)

fmt: tools
	gofmt -w *.go internal tools
	.tools/bin/terraform fmt -recursive examples

# Built first rather than run with go run, so that signals reach the command and it can clean up.
sandbox demo: tools build
	go build -ldflags='-s -w' -o .tools/cmd/$@ ./tools/$@
	@exec .tools/cmd/$@ $(ARGS)

# The two CLIs look for gpuplan/gpu under different registries. The flags are those of .goreleaser.yml.
install: BINARY = terraform-provider-gpu_v$(VERSION)$(if $(filter windows_%,$(PLATFORM)),.exe)
install:
	GOOS=$(firstword $(subst _, ,$(PLATFORM))) GOARCH=$(lastword $(subst _, ,$(PLATFORM))) CGO_ENABLED=0 \
		go build -trimpath -ldflags='-s -w -X main.version=$(VERSION)' -o dist/$(BINARY) .
	@for registry in registry.terraform.io registry.opentofu.org; do \
		dir="$(PLUGIN_DIR)/$$registry/gpuplan/gpu/$(VERSION)/$(PLATFORM)"; \
		mkdir -p "$$dir" && install dist/$(BINARY) "$$dir" && echo "Installed in $$dir" || exit 1; \
	done
	@echo 'Where an earlier build was used, delete the gpuplan/gpu entry of .terraform.lock.hcl and run init again.'

# An unsigned release in dist/, for one PLATFORM.
snapshot: tools-release
	sed 's/^\( *targets:\).*/\1 [$(PLATFORM)]/' .goreleaser.yml > .tools/snapshot.yml
	VERSION=$(VERSION) .tools/bin/goreleaser release --snapshot --clean --skip=sign --config .tools/snapshot.yml

test-install: tools tools-release
	go build -ldflags='-s -w' -o .tools/cmd/$@ ./tools/$@
	@exec .tools/cmd/$@

docs: tools build
	tools/docs/generate docs

docs-check: tools build
	tools/docs/generate .tools/docs/fresh
	@diff -r docs .tools/docs/fresh || { echo 'docs/ is stale. Run make docs.'; exit 1; }

# Takes about 20 minutes. ARGS=-help lists the ways to run a part of it.
bench: tools tools-peers build
	go build -ldflags='-s -w' -o .tools/cmd/ ./tools/bench/...
	@exec .tools/cmd/bench $(ARGS)

tools:
	@go run ./tools/install sandbox

tools-lint tools-release tools-peers:
	@go run ./tools/install $(@:tools-%=%)
