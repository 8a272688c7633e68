// Package instance knows which OCI machine this is, and what its shape promises.
package instance

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"okenode/probes/host"
	"okenode/probes/state"
)

// CacheFile is the stored Instance.
var CacheFile = state.Of[Instance](state.Instance)

const (
	// URLVariable names the metadata service's address in the environment, as in Oracle's SDKs.
	URLVariable = "OCI_METADATA_BASE_URL"

	maxDocument = 1 << 20
	timeout     = 10 * time.Second
)

// ErrNotOCI means that there is no metadata service to ask.
var ErrNotOCI = errors.New("not an OCI instance")

// Settings is the instance part of the config.
type Settings struct {
	Shape string `yaml:"shape,omitempty"`
}

// Instance is the part of the metadata that okenode uses. It holds no secret.
type Instance struct {
	host.Versioned
	ID          string `json:"id"`
	Compartment string `json:"compartmentId"`
	Shape       string `json:"shape"`
	DisplayName string `json:"displayName,omitempty"`
	Region      string `json:"canonicalRegionName,omitempty"`
	// Created is when OCI began to launch the instance, in milliseconds since 1970.
	Created int64 `json:"timeCreated,omitempty"`
	// ClusterNetwork is set if Oracle Cloud Agent's RDMA plugins are enabled, as a cluster network needs.
	ClusterNetwork bool     `json:"clusterNetwork,omitempty"`
	Topology       Topology `json:"topology,omitzero"`
	Metadata       Metadata `json:"metadata"`
	// HasInitScript is set if the metadata has oke_init_script. The script may hold a token, and is not kept.
	HasInitScript bool `json:"hasInitScript,omitempty"`
}

// Metadata holds the keys that Oracle's Terraform sets.
type Metadata struct {
	Endpoint         string `json:"apiserver_host,omitempty"`
	CA               string `json:"cluster_ca_cert,omitempty"`
	Version          string `json:"oke-k8version,omitempty"`
	KubeletExtraArgs string `json:"kubelet-extra-args,omitempty"`
}

// withScript is the metadata as the service gives it.
type withScript struct {
	Metadata
	InitScript string `json:"oke_init_script"`
}

// HostSerial is the number by which Oracle's support knows the hardware. Only root can read it.
func HostSerial(h *host.Host) string {
	return cmp.Or(h.Text("/sys/class/dmi/id/chassis_serial"), h.Text("/sys/class/dmi/id/product_serial"))
}

// OnOCI reports whether the firmware says that this is an OCI instance.
func OnOCI(h *host.Host) bool {
	return h.Text("/sys/class/dmi/id/chassis_asset_tag") == "OracleCloud.com"
}

// serviceURL returns "" off OCI, where the link-local address belongs to someone else.
func serviceURL(h *host.Host) string {
	switch {
	case h.Offline():
		return ""
	case os.Getenv(URLVariable) != "":
		return strings.TrimSuffix(os.Getenv(URLVariable), "/")
	case OnOCI(h):
		return "http://169.254.169.254/opc/v2"
	}
	return ""
}

// Fetch asks the metadata service once. If that fails, the error comes with the cached answer, if any.
func Fetch(ctx context.Context, h *host.Host) (Instance, error) {
	cached := CacheFile.LoadOrZero(h) // a damaged cache is as good as none
	inst, err := fetch(ctx, serviceURL(h))
	if err != nil {
		return cached, err
	}
	inst.Topology = fetchTopology(ctx, serviceURL(h))
	if inst.Topology == (Topology{}) && cached.ID == inst.ID {
		inst.Topology = cached.Topology
	}
	return inst, nil
}

func get[T any](ctx context.Context, url, kind string) (document T, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return document, fmt.Errorf("%s: %w", URLVariable, err)
	}
	req.Header.Set("Authorization", "Bearer Oracle")
	// A transport of our own has no proxy, whatever the environment says.
	client := http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := client.Do(req)
	if err != nil {
		return document, fmt.Errorf("the metadata service does not answer: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return document, fmt.Errorf("the metadata service answers %s for %s", resp.Status, req.URL)
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxDocument)).Decode(&document); err != nil {
		return document, fmt.Errorf("the metadata service's answer for %s is not %s: %w", url, kind, err)
	}
	return document, nil
}

// instanceDocument is the metadata service's answer for /instance/.
type instanceDocument struct {
	Instance
	Metadata    withScript `json:"metadata"`
	AgentConfig struct {
		PluginsConfig []struct{ Name, DesiredState string }
	}
}

func (d instanceDocument) hasRDMAPlugin() bool {
	for _, plugin := range d.AgentConfig.PluginsConfig {
		if strings.Contains(plugin.Name, "HPC RDMA") && plugin.DesiredState == "ENABLED" {
			return true
		}
	}
	return false
}

func fetch(ctx context.Context, base string) (Instance, error) {
	if base == "" {
		return Instance{}, ErrNotOCI
	}
	// An absent key and an outage are both 404, so ask for the whole document.
	url := base + "/instance/"
	document, err := get[instanceDocument](ctx, url, "an instance")
	if err != nil {
		return Instance{}, err
	}
	inst := document.Instance
	inst.Metadata = document.Metadata.Metadata
	inst.HasInitScript = strings.TrimSpace(document.Metadata.InitScript) != ""
	if inst == (Instance{}) {
		return Instance{}, fmt.Errorf("the metadata service's answer for %s is not an instance: it is empty", url)
	}
	inst.Versioned = host.V1
	inst.ClusterNetwork = inst.ClusterNetwork || document.hasRDMAPlugin()
	return inst, nil
}

// InitScript asks for the script with which OKE joins a node of a managed pool.
func InitScript(ctx context.Context, h *host.Host) (string, error) {
	base := serviceURL(h)
	if base == "" {
		return "", ErrNotOCI
	}
	document, err := get[struct{ Metadata withScript }](ctx, base+"/instance/", "an instance")
	if err != nil {
		return "", err
	}
	script, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(document.Metadata.InitScript), ""))
	if err != nil || len(script) == 0 {
		return "", errors.New("the metadata key oke_init_script is not a script in base64")
	}
	return string(script), nil
}
