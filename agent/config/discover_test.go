package config_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"okenode/agent/config"
	"okenode/bootstrap/oke"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/oci"
	"okenode/probes/result"
	"okenode/test/fakehost"
	standin "okenode/test/standin/oci"
)

const idOnly = "cluster:\n  id: " + standin.ClusterID + "\n"

func withCluster(t *testing.T) *standin.Service {
	api := standin.ForNode(t)
	api.SetCluster(standin.Cluster{PrivateEndpoint: "192.0.2.100:6443", Version: "v1.34.2", CA: caPEM})
	return api
}

// discovered tells the endpoint, port and version, and where the endpoint, CA and version are from.
func discovered(t *testing.T, text string, files map[string]string) (said string, fresh oci.Cluster) {
	t.Helper()
	c, h := load(t, text), fakehost.New(t, files).Host
	fresh, err := c.Discover(t.Context(), h)
	if err == nil {
		err = c.Complete(h, instance.Instance{}, true)
	}
	if err != nil || c.Cluster.CA != ca {
		t.Errorf("%q: got %v, and the CA %.40q", text, err, c.Cluster.CA)
	}
	said = fmt.Sprint(c.Cluster.Endpoint, " ", c.Cluster.Port, " ", c.Cluster.KubernetesVersion)
	for _, key := range []string{"endpoint", "ca", "kubernetesVersion"} {
		source := c.Sources["cluster."+key]
		said += ", " + source[strings.LastIndex(source, "/")+1:]
	}
	return said, fresh
}

func TestTheIDGivesWhatIsNotGiven(t *testing.T) {
	withCluster(t)
	for given, want := range map[string]string{
		"":                          "192.0.2.100 6443 1.34.2, cluster.id, cluster.id, cluster.id",
		"kubernetesVersion: 1.34.1": "192.0.2.100 6443 1.34.1, cluster.id, cluster.id, config.yaml:3",
		"endpoint: 192.0.2.7":       "192.0.2.7 6443 1.34.2, config.yaml:3, cluster.id, cluster.id",
		"port: 7443":                "192.0.2.100 7443 1.34.2, cluster.id, cluster.id, cluster.id",
	} {
		// What an image has left behind is of no account.
		got, fresh := discovered(t, idOnly+"  "+given, map[string]string{oke.EndpointPath: "192.0.2.9", oci.ClusterFile.Path: kept(t, standin.ClusterID)})
		if got != want || fresh.ID != standin.ClusterID || fresh.Endpoint != "192.0.2.100:6443" {
			t.Errorf("with %q: got %s and %+v, want %s", given, got, fresh, want)
		}
	}
}

func TestAWholeOrFaultyConfigAsksNothing(t *testing.T) {
	api := withCluster(t)
	for _, text := range []string{idOnly + "  endpoint: 192.0.2.7\n  kubernetesVersion: 1.34.1\n  ca: " + ca, idOnly + "storage: {lvel: raid0}", "cluster: {id: example}", ""} {
		if _, err := load(t, text).Discover(t.Context(), fakehost.New(t, nil).Host); err != nil || api.Calls(standin.Any) > 0 {
			t.Errorf("%q: got %v after %d calls", text, err, api.Calls(standin.Any))
		}
	}
}

func TestANewMachineDoesNotGuessWithoutAnAnswer(t *testing.T) {
	withCluster(t).Revoke(standin.UseClusters)
	_, err := load(t, idOnly).Discover(t.Context(), fakehost.New(t, map[string]string{oci.ClusterFile.Path: kept(t, standin.ClusterID)}).Host)
	if f := result.In(err); f.State != result.Waiting || f.Reason != "OCINotAuthorized" {
		t.Errorf("got %+v", f)
	}
}

func kept(t *testing.T, id string) string {
	data, err := json.Marshal(oci.Cluster{Versioned: host.V1, ID: id, Endpoint: "192.0.2.50:6443", CA: ca, KubernetesVersion: "v1.33.1"})
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestANodeAsksNothing(t *testing.T) {
	api := withCluster(t)
	const fromOracle = "192.0.2.9 6443 1.33.4, oke-apiserver, ca.crt, the installed package"
	for stored, want := range map[string]string{
		kept(t, standin.ClusterID): "192.0.2.50 6443 1.33.1, cluster.id, cluster.id, cluster.id", "": fromOracle, `{"version":`: fromOracle,
	} {
		files := map[string]string{
			cluster.KubeletConfig: "{}", oke.EndpointPath: "192.0.2.9", oke.CAPath: caPEM,
			"/var/lib/dpkg/status": "Package: oci-oke-node-all-1.33.4\nStatus: install ok installed\nVersion: 1.33.4\n",
		}
		if stored != "" {
			files[oci.ClusterFile.Path] = stored
		}
		if got, fresh := discovered(t, idOnly, files); got != want || fresh.ID != "" || api.Calls(standin.Any) > 0 {
			t.Errorf("with %.20q: got %s after %d calls, want %s", stored, got, api.Calls(standin.Any), want)
		}
	}
}

func TestANodeWithAChangedIDAsksButNeedsNoAnswer(t *testing.T) {
	api := withCluster(t)
	api.Fail(standin.GetCluster, 1, standin.Fault{Status: 503, RetryAfter: 3600})
	for _, want := range []string{"192.0.2.50 6443 1.33.1, cluster.json, cluster.json, cluster.json", "192.0.2.100 6443 1.34.2, cluster.id, cluster.id, cluster.id"} {
		got, fresh := discovered(t, idOnly, map[string]string{cluster.KubeletConfig: "{}", oci.ClusterFile.Path: kept(t, standin.ClusterID+"0")})
		if got != want || fresh.ID != "" {
			t.Errorf("got %s and %+v, want %s and nothing to keep", got, fresh, want)
		}
	}
}

func TestTheConfigsProxyReachesTheLookUp(t *testing.T) {
	api := withCluster(t)
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	proxy := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { cancel(fmt.Errorf("%s %s", r.Method, r.Host)) }))
	defer proxy.Close()
	address := strings.Replace(api.URL, "http://127.0.0.1", "LOCALHOST", 1) // Go uses no proxy for loopback, unless it is spelt like this
	t.Setenv(oci.EndpointVariable, "https://"+address)
	_, err := load(t, idOnly+"proxy: {url: '"+proxy.URL+"', noProxy: [example.com]}").Discover(ctx, fakehost.New(t, nil).Host)
	if got := fmt.Sprint(context.Cause(ctx)); got != "CONNECT "+address {
		t.Errorf("the proxy saw %s, and the answer is %v", got, err)
	}
}

func TestABadIDIsTheOnlyMistake(t *testing.T) {
	for text, want := range map[string]string{
		"id: ocid1.instance.oc1.iad.aaaa": "cluster.id: is the OCID of a resource of the kind instance",
		"id: ocid1.cluster...aaaa":        "is not an OCID; copy the whole of the cluster's",
	} {
		err := load(t, "cluster:\n  "+text).Complete(fakehost.New(t, nil).Host, instance.Instance{}, true)
		if mistakes, _ := errors.AsType[config.Mistakes](err); len(mistakes) != 1 || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
