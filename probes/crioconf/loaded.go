package crioconf

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/pelletier/go-toml/v2"

	"okenode/probes/host"
)

const (
	// Socket is where CRI-O listens.
	Socket = "/var/run/crio/crio.sock"

	answerTimeout = 10 * time.Second
	maxAnswer     = 1 << 20
)

var loadedQuery = host.Query[Effective]{ID: "crio.loaded-runtimes", NeedsMachine: true}

// Loaded asks the running CRI-O for its default runtime and its handlers, as `crio status config` does.
// They differ from those in its files if a file has changed since CRI-O started.
func Loaded(ctx context.Context, h *host.Host) (Effective, error) {
	return loadedQuery.Get(h, "", func(h *host.Host) (Effective, error) {
		doc, err := fetchConfig(ctx, h.Path(Socket))
		if err != nil {
			return Effective{}, fmt.Errorf("cannot ask CRI-O for its configuration: %w", err)
		}
		return Effective{DefaultRuntime: doc.Crio.Runtime.DefaultRuntime, Handlers: doc.Crio.Runtime.Runtimes}, nil
	})
}

func fetchConfig(ctx context.Context, socket string) (doc Document, err error) {
	client := http.Client{Timeout: answerTimeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/config", nil)
	if err != nil {
		return doc, err
	}
	response, err := client.Do(request)
	if err != nil {
		return doc, err
	}
	defer response.Body.Close()
	if err := toml.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&doc); err != nil {
		return doc, err
	}
	if doc.Crio.Runtime.DefaultRuntime == "" {
		return doc, errors.New("its answer names no default runtime")
	}
	return doc, nil
}
