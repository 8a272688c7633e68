package instance_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/internal/probetest"
	"okenode/test/standin/metadata"
)

func serve(t *testing.T, handler http.Handler) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func standIn(t *testing.T) (*metadata.Service, string) {
	t.Helper()
	service, err := metadata.New()
	probetest.Must(t, err)
	return service, serve(t, service) + "/opc/v2/"
}

func TestFetchKeepsTerraformsKeysAndNoSecret(t *testing.T) {
	service, url := standIn(t)
	t.Setenv(instance.URLVariable, url)
	for key, value := range map[string]string{"apiserver_host": "10.0.0.10", "cluster_ca_cert": "Q0E=", "oke-k8version": "v1.34.2", "kubelet-extra-args": "--v=2", "user_data": "secret"} {
		service.Set(key, value)
	}
	got, err := instance.Fetch(t.Context(), probetest.Host(t, nil))
	probetest.Must(t, err)
	stored, err := json.Marshal(got)
	probetest.Must(t, err)
	m := got.Metadata
	if got.ID != metadata.InstanceID || got.Shape != "BM.GPU.H100.8" || got.Versioned != host.V1 || !got.ClusterNetwork || strings.Contains(string(stored), "secret") ||
		m.Endpoint != "10.0.0.10" || m.CA != "Q0E=" || m.Version != "v1.34.2" || m.KubeletExtraArgs != "--v=2" {
		t.Errorf("got %s", stored)
	}
}

func TestMetadataNeverGoesThroughAProxy(t *testing.T) {
	t.Setenv("HTTP_PROXY", serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the proxy was asked") })))
	t.Setenv("NO_PROXY", "")
	t.Setenv("no_proxy", "")
	// Go exempts 127.0.0.1 from proxies, but not this other name for loopback.
	_, url := standIn(t)
	url = strings.Replace(url, "127.0.0.1", "0.0.0.0", 1)
	t.Setenv(instance.URLVariable, url)
	if proxy, err := http.ProxyFromEnvironment(httptest.NewRequest(http.MethodGet, url, nil)); proxy == nil {
		t.Fatalf("an earlier request read the proxy variables, which Go reads only once (%v)", err)
	}
	if got, err := instance.Fetch(t.Context(), probetest.Host(t, nil)); err != nil || got.ID != metadata.InstanceID {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestOnlyOCIOrTheVariableGivesAnAddress(t *testing.T) {
	for _, c := range []struct {
		tag, variable string
		captured      bool
		want          string
	}{
		{"", "", false, ""},
		{"Amazon EC2\n", "", false, ""},
		{"OracleCloud.com\n", "", false, "http://169.254.169.254/opc/v2"},
		{"OracleCloud.com\n", "http://127.0.0.1/v2/", false, "http://127.0.0.1/v2"},
		{"OracleCloud.com\n", "http://127.0.0.1/v2/", true, ""},
	} {
		t.Setenv(instance.URLVariable, c.variable)
		h := probetest.Host(t, probetest.Files{"/sys/class/dmi/id/chassis_asset_tag": c.tag})
		if c.captured {
			h = host.Tree(h.Root)
		}
		if got := instance.ServiceURL(h); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	t.Setenv(instance.URLVariable, "")
	if _, err := instance.Fetch(t.Context(), probetest.Captured(t, nil)); !errors.Is(err, instance.ErrNotOCI) {
		t.Errorf("without an address: got %v", err)
	}
}

func TestAnOutageGivesTheCachedAnswerWithTheError(t *testing.T) {
	_, elsewhere := standIn(t)
	answer := func(text string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) })
	}
	for _, c := range []struct {
		handler http.Handler
		want    string
	}{
		{http.NotFoundHandler(), "404 Not Found"},
		{http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), "does not answer"},
		{http.RedirectHandler(elsewhere+"instance/", http.StatusFound), "302 Found"},
		{answer("<html>"), "is not an instance"},
		{answer("{}"), "is not an instance"},
	} {
		t.Setenv(instance.URLVariable, serve(t, c.handler))
		for cache, shape := range map[string]string{`{"version": 1, "shape": "cached"}`: "cached", `{"version": 2, "shape": "newer"}`: "", "{": ""} {
			got, err := instance.Fetch(t.Context(), probetest.Host(t, probetest.Files{instance.CacheFile.Path: cache}))
			probetest.WantError(t, err, c.want)
			if got.Shape != shape {
				t.Errorf("%s with the cache %s: got the shape %q", c.want, cache, got.Shape)
			}
		}
	}
}

func TestOnlyAnEnabledRDMAPluginMeansAClusterNetwork(t *testing.T) {
	for plugins, want := range map[string]bool{
		``: false,
		`{"name": "Compute HPC RDMA Authentication", "desiredState": "DISABLED"}`:                                                     false,
		`{"name": "Compute RDMA GPU Monitoring", "desiredState": "ENABLED"}`:                                                          false,
		`{"name": "Compute HPC RDMA Auto-Configuration", "desiredState": "ENABLED"}, {"name": "Bastion", "desiredState": "DISABLED"}`: true,
	} {
		t.Setenv(instance.URLVariable, serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"id": "ocid1.instance", "agentConfig": {"pluginsConfig": [`+plugins+`]}}`)
		})))
		if got, err := instance.Fetch(t.Context(), probetest.Host(t, nil)); err != nil || got.ClusterNetwork != want {
			t.Errorf("%s: got %+v, %v", plugins, got, err)
		}
	}
}

func TestTheHostSerialIsTheChassisOrElseTheProducts(t *testing.T) {
	for chassis, want := range map[string]string{"C1\n": "C1", " \n": "P1"} {
		if got := instance.HostSerial(probetest.Host(t, probetest.Files{"/sys/class/dmi/id/chassis_serial": chassis, "/sys/class/dmi/id/product_serial": "P1\n"})); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheShapeTableIsConsistent(t *testing.T) {
	address := regexp.MustCompile(`^[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)
	seen := map[string]bool{}
	for _, s := range instance.Shapes() {
		if seen[s.Name] || !s.HasGPUs() || s.GPUs < 1 || s.GPUVendor != "nvidia" && s.GPUVendor != "amd" {
			t.Errorf("bad or repeated row: %+v", s)
		}
		if s.AuthenticatedPorts > s.Ports || !slices.Contains([]string{"yes", "no", "-"}, s.FabricManager) {
			t.Errorf("columns out of place: %+v", s)
		}
		seen[s.Name] = true
		for i, list := range [][]string{s.GPUAddresses, s.PortNames, s.PortAddresses} {
			if want := []int{s.GPUs, s.Ports, s.Ports}[i]; len(list) > 0 && len(list) != want {
				t.Errorf("%s: %v should have %d entries", s.Name, list, want)
			}
		}
		addresses := slices.Concat(s.GPUAddresses, s.PortAddresses)
		all := slices.Sorted(slices.Values(slices.Concat(addresses, s.PortNames)))
		if len(all) != len(slices.Compact(all)) || slices.ContainsFunc(addresses, func(a string) bool { return !address.MatchString(a) }) {
			t.Errorf("%s has a repeated or malformed device", s.Name)
		}
	}
	if s := instance.ShapeNamed("bm.gpu.h100.8"); !s.Listed || s.GPUs != 8 || s.Disks != 16 || s.Ports != 16 ||
		s.PCIeWidth != 16 || s.NVLinks != 18 || s.FabricManager != "yes" || s.PortGbps != 200 || s.PortMTU != 4220 || s.AuthenticatedPorts != 16 {
		t.Errorf("got %+v", s)
	}
	if s := instance.ShapeNamed("BM.GPU.NEW.8"); s.Listed || s.GPUs != instance.NotKnown || s.Disks != instance.NotKnown || s.Ports != instance.NotKnown || s.AuthenticatedPorts != instance.NotKnown {
		t.Errorf("got %+v", s)
	}
}
