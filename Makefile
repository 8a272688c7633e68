# A commit count makes each build of main a later version for dpkg and rpm.
ifndef VERSION
VERSION := 0.1.$(shell git rev-list --count HEAD 2>/dev/null || echo 0)$(if $(shell git status --porcelain 2>/dev/null),+dirty)
endif
ifndef SOURCE_DATE_EPOCH
SOURCE_DATE_EPOCH := $(shell git log -1 --format=%ct 2>/dev/null || date +%s)
endif
ARCH ?= $(shell go env GOARCH)
MAINTAINER ?= The okenode authors <okenode@okenode.invalid>
PREFIX ?= /usr/local
BIN = bin
DIST = dist
RUN ?= .
IMAGE_ARCHS = amd64 arm64
# How many guests e2e-full runs at a time.
GUESTS ?= 2
export VERSION SOURCE_DATE_EPOCH ARCH MAINTAINER BIN DIST

# With these tags cgo makes no difference to the dependencies, so lint, tests and programs share one compile of them.
TAGS = netgo,osusergo
export GOFLAGS := -trimpath -buildvcs=false -tags=$(TAGS)
# go-nvml's header marks calls that we do not use as deprecated.
export CGO_CFLAGS := -O2 -g -Wno-deprecated-declarations

# Each tool is pinned in a module of its own, so that its dependencies are not the product's.
tool = go tool -modfile=test/tools/$(1)/go.mod
STATIC = GOARCH=$(ARCH) CGO_ENABLED=0 go build -ldflags '-s -w -X main.version=$(VERSION)'

.PHONY: build node ptx plugin controller image share deb rpm package install install-plugin uninstall uninstall-plugin test race race-fleet lint lab demo e2e e2e-full bench clean

build: node plugin controller

# The children's build IDs are left out, since they would depend on the path of the C library.
node:
	$(STATIC) -o $(BIN)/ ./cmd/okenode ./cmd/okenode-oci
	$(if $(CHILD_CC),CC='$(CHILD_CC)') GOARCH=$(ARCH) CGO_ENABLED=1 go build -ldflags '-s -w -buildid= -extldflags=-Wl,-z,lazy,-z,relro' -o $(BIN)/ ./cmd/okenode-nvml ./cmd/okenode-diag

# okenode-diag's PTX is committed, so only a change of its C needs this, and the clang that it fetches.
ptx:
	go test -count=1 ./cmd/okenode-diag/kernels -run TestThePTXIsWhatTheCCompilesTo -update

# GOOS=darwin GOARCH=arm64 builds it for a Mac, where only the system's resolver knows a VPN's names.
plugin:
	$(STATIC) $(if $(filter darwin,$(shell go env GOOS)),-tags=) -o $(BIN)/ ./cmd/kubectl-okenode
	ln -sf kubectl-okenode $(BIN)/kubectl_complete-okenode

controller:
	$(STATIC) -o $(BIN)/ ./cmd/okenode-controller

# The controller's container image and its Helm chart.
image:
	rm -f $(DIST)/SHA256SUMS*
	packaging/controller.sh $(IMAGE_ARCHS)

share: node
	packaging/share.sh $(BIN)/okenode build/share

# These two need this machine's glibc or a later one. `make package` makes those to hand out.
deb rpm: node share
	mkdir -p $(DIST)
	rm -f $(DIST)/SHA256SUMS*
	$(call tool,nfpm) nfpm package --config packaging/nfpm.yaml --packager $@ --target $(DIST)/okenode_$(ARCH).$@

package:
ifeq ($(origin VERSION),file)
	@[ "$$(git rev-parse --is-shallow-repository)" = false ] || \
		{ echo 'the version counts commits, and this is not a whole clone; run `git fetch --unshallow`, or give VERSION=0.1.N' >&2; exit 2; }
endif
	packaging/release.sh

install: share install-plugin
	packaging/install.sh '$(DESTDIR)' '$(PREFIX)'

install-plugin: plugin
	install -d '$(DESTDIR)$(PREFIX)/bin' '$(DESTDIR)$(PREFIX)/share/man/man1'
	install $(BIN)/kubectl-okenode '$(DESTDIR)$(PREFIX)/bin'
	ln -sf kubectl-okenode '$(DESTDIR)$(PREFIX)/bin/kubectl_complete-okenode'
	go run ./packaging/manual $(BIN)/kubectl-okenode >$(BIN)/kubectl-okenode.1
	install -m 644 $(BIN)/kubectl-okenode.1 '$(DESTDIR)$(PREFIX)/share/man/man1'

# These build nothing. Give them the DESTDIR and PREFIX of the install.
uninstall:
	packaging/uninstall.sh '$(DESTDIR)' '$(PREFIX)'

uninstall-plugin:
	rm -f '$(DESTDIR)$(PREFIX)/bin/kubectl-okenode' '$(DESTDIR)$(PREFIX)/bin/kubectl_complete-okenode' \
		'$(DESTDIR)$(PREFIX)/share/man/man1/kubectl-okenode.1'

test:
	go test -timeout 20m ./...

# The packages in which goroutines share anything.
CONCURRENT = ./agent ./agent/fabric ./agent/fleet/budget ./agent/fleet/ledger ./agent/fleet/view ./agent/kube ./agent/prove \
	./bootstrap/step ./probes ./probes/host ./probes/kmsg ./probes/site ./test/standin/fleet

race:
	go test -race -timeout 20m $(CONCURRENT)

# These run whole fleets of real daemons, which is too slow for CI under the race detector.
race-fleet:
	go test -race -timeout 20m -run '$(RUN)' ./cmd/kubectl-okenode/... ./cmd/okenode-controller

lint:
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "not gofmt-ed: $$unformatted"; exit 1; }
	go vet -tags $(TAGS),e2e,full ./...
	go vet -C packaging/image .
	$(call tool,lint) golangci-lint run --build-tags $(TAGS),e2e,full

lab:
	go run ./test/lab/prepare

# The lab's downloads and okenode's compile overlap; both end before the guest boots.
# The demo's package is built apart, as one in $(DIST) may have been uploaded.
demo:
	@$(MAKE) --no-print-directory -j2 deb lab BIN=build/demo/bin DIST=build/demo/dist
	@go build -o bin/demo ./test/demo
	@bin/demo

e2e: deb rpm plugin lab
	go test -tags $(TAGS),e2e -count=1 -timeout 35m -parallel 1 -v -run '$(RUN)' ./test/e2e

e2e-full: race-fleet package build lab
	go test -tags $(TAGS),e2e,full -count=1 -timeout 240m -p 1 -parallel $(GUESTS) -v -run '$(RUN)' ./test/release ./test/terraform ./test/e2e

bench: deb plugin controller lab
	go test -run '^$$' -bench '$(RUN)' -benchtime 1x -timeout 90m -p 1 ./test/bench/...

clean:
	rm -rf bin build dist
