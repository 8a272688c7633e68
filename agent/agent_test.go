package agent

import (
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/zap"

	"okenode/agent/config"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/instance"
	"okenode/test/fakehost"
	"okenode/test/standin/metadata"
)

// daemonWithMetadata has a config file, and a metadata stand-in that holds the whole cluster.
func daemonWithMetadata(t *testing.T, configText string) (*Daemon, *fakehost.Host, *httptest.Server) {
	service, err := metadata.New()
	if err != nil {
		t.Fatal(err)
	}
	anyCertificate := httptest.NewTLSServer(http.NotFoundHandler())
	anyCertificate.Close()
	service.Set("cluster_ca_cert", base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: anyCertificate.Certificate().Raw})))
	service.Set("apiserver_host", "192.0.2.100")
	service.Set("oke-k8version", "v1.34.2")
	server := httptest.NewServer(service)
	t.Cleanup(server.Close)
	t.Setenv(instance.URLVariable, server.URL+"/opc/v2")
	h := fakehost.New(t, map[string]string{config.DefaultPath: configText})
	return &Daemon{Machine: &step.Machine{Host: h.Host, Systemd: h}, ConfigPath: h.Path(config.DefaultPath), Log: zap.NewNop()}, h, server
}

func TestOnlyANodeDoesWithoutMetadata(t *testing.T) {
	d, h, server := daemonWithMetadata(t, "{}")
	if _, _, finding := d.loadConfig(t.Context()); finding.Reason != "" {
		t.Fatalf("with metadata: %+v", finding)
	}
	server.Close()
	if _, _, finding := d.loadConfig(t.Context()); finding.Reason != "MetadataUnavailable" {
		t.Errorf("a new machine gives %+v, want MetadataUnavailable whatever is cached", finding)
	}
	h.WriteFile(cluster.KubeletConfig, "{}")
	cfg, inst, finding := d.loadConfig(t.Context())
	if finding.Reason != "" || inst.ID != metadata.InstanceID || cfg.Cluster.KubernetesVersion != "1.34.2" || cfg.Instance.Shape != "BM.GPU.H100.8" {
		t.Errorf("a node gives %+v and %+v, want what it last read", finding, cfg)
	}
}

func TestABadConfigIsAFindingWithEveryMistake(t *testing.T) {
	d, _, _ := daemonWithMetadata(t, "storage:\n  lvel: raid0\nruntime:\n  nvidia: maybe\n")
	_, _, finding := d.loadConfig(t.Context())
	if finding.Reason != "InvalidConfig" || !strings.Contains(finding.Message, ":2: storage.lvel") || !strings.Contains(finding.Message, ":4: runtime.nvidia") {
		t.Errorf("got %+v", finding)
	}
}

func TestASecondDaemonIsRefused(t *testing.T) {
	h := fakehost.New(t, nil).Host
	first, err := lockMachine(h)
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	if _, err := lockMachine(h); err == nil || !strings.Contains(err.Error(), "already runs") {
		t.Errorf("got %v", err)
	}
}
