# A commit count makes each build of main a later version for dpkg and rpm.
VERSION ?= 0.1.$(shell git rev-list --count HEAD 2>/dev/null || echo 0)
ARCH ?= $(shell go env GOARCH)
RUN ?= .
# How many guests the power cuts use at a time.
GUESTS ?= 2
export VERSION ARCH
# go-nvml's header marks calls that we do not use as deprecated.
export CGO_CFLAGS := -O2 -g -Wno-deprecated-declarations

# Each tool is pinned in a module of its own, so that its dependencies are not the product's.
tool = go tool -modfile=test/tools/$(1)/go.mod
NFPM = $(call tool,nfpm) nfpm package --config packaging/nfpm.yaml

.PHONY: build node plugin deb package test lint lab demo e2e e2e-full bench clean

STATIC = CGO_ENABLED=0 go build -ldflags '-s -w -X main.version=$(VERSION)'

build: node plugin

node:
	$(STATIC) -o bin/ ./cmd/okenode ./cmd/okenode-oci
	CGO_ENABLED=1 go build -ldflags '-s -w -extldflags=-Wl,-z,lazy' -o bin/ ./cmd/okenode-nvml

# GOOS=darwin GOARCH=arm64 builds it for a Mac.
plugin:
	$(STATIC) -o bin/ ./cmd/kubectl-okenode
	ln -sf kubectl-okenode bin/kubectl_complete-okenode

deb: node
	mkdir -p dist
	$(NFPM) --packager deb --target dist/okenode_$(ARCH).deb

package: deb
	$(NFPM) --packager rpm --target dist/okenode_$(ARCH).rpm
	cd dist && sha256sum okenode_* >SHA256SUMS

test:
	go test ./...

lint:
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "not gofmt-ed: $$unformatted"; exit 1; }
	go vet -tags e2e,full ./...
	$(call tool,lint) golangci-lint run

lab:
	go run ./test/lab/prepare

# The lab's downloads and okenode's compile overlap; both end before the guest boots.
demo:
	@$(MAKE) --no-print-directory -j2 deb lab
	@go build -o bin/demo ./test/demo
	@bin/demo

e2e: package plugin lab
	go test -tags e2e -count=1 -timeout 35m -v -run '$(RUN)' ./test/e2e

e2e-full: package plugin lab
	go test -tags e2e,full -count=1 -timeout 240m -parallel $(GUESTS) -v -run '$(RUN)' ./test/e2e

bench: deb plugin lab
	go test -run '^$$' -bench '$(RUN)' -benchtime 1x -timeout 90m ./test/bench

clean:
	rm -rf bin dist
