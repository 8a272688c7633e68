package oci_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/oci"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/standin/metadata"
	standin "okenode/test/standin/oci"
)

var (
	self    = instance.Instance{ID: metadata.InstanceID, Compartment: metadata.Compartment}
	example = standin.Cluster{PrivateEndpoint: "192.0.2.100:6443", Version: "v1.34.2", CA: "the CA"}
	// outage asks for a wait that no deadline has room for, so that the child gives up at once.
	outage = standin.Fault{Status: 503, RetryAfter: 3600}
)

func node(t *testing.T) (*standin.Service, *oci.API) {
	service := standin.ForNode(t)
	service.SetCluster(example)
	return service, &oci.API{Host: fakehost.New(t, nil).Host}
}

// expect looks for each text in the finding's state, reason, message and remedy.
func expect(t *testing.T, f result.Finding, texts ...string) {
	t.Helper()
	said := strings.Join([]string{string(f.State), f.Reason, f.Message, f.Remedy}, " ")
	for _, text := range texts {
		if !strings.Contains(said, text) {
			t.Errorf("got %q, want %q in it", said, text)
		}
	}
}

func refusal(t *testing.T, api *oci.API, id string) result.Finding {
	_, err := api.Cluster(t.Context(), id)
	return result.In(err)
}

func TestAClusterIsFoundThroughPassingFailures(t *testing.T) {
	service, api := node(t)
	service.Fail(standin.GetCluster, 1, standin.Fault{Status: 429, RetryAfter: 1})
	service.Fail(standin.CreateKubeconfig, 1, standin.Fault{Status: 500})
	want := oci.Cluster{
		Versioned: host.V1, ID: standin.ClusterID, Endpoint: "192.0.2.100:6443", KubernetesVersion: "v1.34.2", CA: base64.StdEncoding.EncodeToString([]byte("the CA")),
	}
	if got, err := api.Cluster(t.Context(), standin.ClusterID); err != nil || got != want || service.Calls(standin.Any) != 5 {
		t.Errorf("got %+v, %v after %d calls", got, err, service.Calls(standin.Any))
	}
}

func TestAClusterThatTakesNoNodeIsRefused(t *testing.T) {
	service, api := node(t)
	for want, c := range map[string]standin.Cluster{
		"blocked ClusterNotEnhanced|--cluster-id " + standin.ClusterID + " --type ENHANCED_CLUSTER": {Type: "BASIC_CLUSTER"},
		"waiting ClusterNotActive the cluster example is still being created":                       {State: "CREATING"},
		"blocked ClusterNotActive the cluster example is DELETED":                                   {State: "DELETED", Type: "BASIC_CLUSTER"},
		"blocked NoPrivateEndpoint": {},
		"waiting OCIUnavailable OCI's kubeconfig for the cluster example holds no CA": {State: "UPDATING", PrivateEndpoint: "192.0.2.100:6443"},
	} {
		service.SetCluster(c)
		expect(t, refusal(t, api, standin.ClusterID), strings.Split(want, "|")...)
	}
}

func TestAMissingPermissionNamesTheStatementThatWeShip(t *testing.T) {
	policy, err := os.ReadFile("../../packaging/fleet/iam-policy.txt")
	if err != nil {
		t.Fatal(err)
	}
	shipped := strings.Split(strings.NewReplacer("CLUSTER_OCID", standin.ClusterID, "NODES_COMPARTMENT", "id "+self.Compartment).Replace(string(policy)), "\n")
	service, api := node(t)
	service.Fail(standin.CreateKubeconfig, 1, standin.Fault{Status: 404})
	noCA := refusal(t, api, standin.ClusterID)
	service.Revoke(standin.UseClusters, standin.InspectMaintenance)
	for _, c := range []struct {
		result.Finding
		want string
		need standin.Permission
	}{
		{noCA, "waiting OCINotAuthorized cannot get the cluster's CA", standin.UseClusters},
		{refusal(t, api, standin.ClusterID), "waiting OCINotAuthorized cannot look up cluster.id", standin.UseClusters},
		{api.Maintenance(t.Context(), self), "skipped OCINotAuthorized", standin.InspectMaintenance},
	} {
		expect(t, c.Finding, c.want, " to "+string(c.need)+" in ")
		if _, statement, _ := strings.Cut(c.Remedy, "statement: "); statement == "" || !slices.Contains(shipped, statement) {
			t.Errorf("iam-policy.txt lacks the statement of %q", c.Remedy)
		}
	}
}

func TestAnUnknownClusterMayBeAWrongID(t *testing.T) {
	_, api := node(t)
	expect(t, refusal(t, api, standin.ClusterID+"x"), "waiting OCINotAuthorized", "If the OCID and the region are right")
}

func TestAQuestionEndsWithItsContext(t *testing.T) {
	service, api := node(t)
	service.Fail(standin.Any, standin.Always, standin.Fault{Hang: true})
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := api.Cluster(ctx, standin.ClusterID)
	expect(t, result.In(err), "waiting OCIUnavailable okenode-oci gives no answer")
}

func TestAProxyCarriesTheAPIButNeverTheMetadata(t *testing.T) {
	service, api := node(t)
	var proxied sync.Map
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		proxied.Store(strings.Split(r.URL.Path, "/")[1], true)
		r.RequestURI = r.URL.RequestURI()
		service.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	// Go uses no proxy for loopback, unless it is spelt like this.
	for _, name := range []string{instance.URLVariable, oci.AuthVariable, oci.EndpointVariable} {
		t.Setenv(name, strings.Replace(os.Getenv(name), "127.0.0.1", "LOCALHOST", 1))
	}
	api.Proxy = []string{"HTTP_PROXY=" + proxy.URL, "NO_PROXY=", "no_proxy="}
	if _, err := api.Cluster(t.Context(), standin.ClusterID); err != nil {
		t.Error(err)
	}
	for path, want := range map[string]bool{"opc": false, "v1": true, "20180222": true} {
		if _, got := proxied.Load(path); got != want {
			t.Errorf("/%s went through the proxy: %v, want %v", path, got, want)
		}
	}
}

func TestOffOCINothingIsAsked(t *testing.T) {
	for _, unset := range []string{instance.URLVariable, oci.AuthVariable, oci.EndpointVariable, ""} {
		t.Run(cmp.Or(unset, "a captured tree"), func(t *testing.T) {
			service, api := node(t)
			if unset == "" {
				api.Host = host.Tree(api.Host.Root)
			} else {
				t.Setenv(unset, "")
			}
			if oci.IsInstance(api.Host) {
				t.Fatal("it counts as an instance") // and would go on to an address that is not ours
			}
			expect(t, api.Maintenance(t.Context(), self), "skipped NotOCI")
			if _, err := api.Cluster(t.Context(), standin.ClusterID); !errors.Is(err, instance.ErrNotOCI) || service.Calls(standin.Any) > 0 {
				t.Errorf("got %v after %d calls", err, service.Calls(standin.Any))
			}
		})
	}
}

func TestTheFirmwareTellsAnInstance(t *testing.T) {
	t.Setenv(instance.URLVariable, "")
	for tag, want := range map[string]bool{"OracleCloud.com\n": true, "Amazon EC2\n": false} {
		if got := oci.IsInstance(fakehost.New(t, map[string]string{"/sys/class/dmi/id/chassis_asset_tag": tag}).Host); got != want {
			t.Errorf("%q: got %v", tag, got)
		}
	}
}

func TestAnOCIDIsWholeAndOfItsKind(t *testing.T) {
	const id, notOne = standin.ClusterID, "is not an OCID"
	for _, c := range []struct{ kind, text, want string }{
		{"cluster", id, id},
		{"cluster", " " + id + "\n", id},
		{"cluster", strings.ToUpper(id), id},
		{"cluster", "ocid1.cluster.oc1.eu-frankfurt-1.later.aaaa", "ocid1.cluster.oc1.eu-frankfurt-1.later.aaaa"},
		{"compartment", metadata.Compartment, metadata.Compartment},
		{"compartment", metadata.Tenancy, metadata.Tenancy},
		{"cluster", metadata.Tenancy, "of the kind tenancy"},
		{"cluster", metadata.InstanceID, "of the kind instance; copy the cluster's"},
		{"cluster", "", notOne},
		{"cluster", "my-cluster", notOne},
		{"cluster", "ocid1.cluster.oc1.iad.", notOne},
		{"cluster", id[1:], notOne},
		{"cluster", "...aacluster1", notOne},
		{"cluster", "ocid1.cluster...cluster1", notOne},
		{"cluster", "ocid1.cluster.oc1.iad.anuw...cluster1", notOne},
		{"cluster", id[:40] + " " + id[40:], notOne},
		{"cluster", id + "/kubeconfig", notOne},
		{"cluster", id + strings.Repeat("a", 255), notOne},
	} {
		got, err := oci.ParseID(c.kind, c.text)
		if err == nil && got != c.want || err != nil && (strings.HasPrefix(c.want, "ocid1") || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%q: got %q, %v; want %s", c.text, got, err, c.want)
		}
	}
}

func event(state string) standin.Event {
	return standin.Event{State: state, Action: "REBOOT_MIGRATION", Reason: "HARDWARE_REPLACEMENT", Start: time.Date(2031, 3, 4, 5, 6, 7, 0, time.UTC)}
}

func TestMaintenanceWarnsUntilItHasEnded(t *testing.T) {
	service, api := node(t)
	const what = " OCI maintenance (HARDWARE_REPLACEMENT, action REBOOT_MIGRATION) "
	movable, anothers := event("SCHEDULED"), event("SCHEDULED")
	movable.CanReschedule, anothers.Instance = true, "another"
	ended := []standin.Event{event("SUCCEEDED"), event("FAILED"), event("CANCELED"), anothers}
	for _, c := range []struct {
		events []standin.Event
		want   string
	}{
		{nil, "ok  no maintenance is scheduled"},
		{ended, "ok  no maintenance is scheduled"},
		{[]standin.Event{movable}, "warning MaintenanceScheduled" + what + "is scheduled for 2031-03-04T05:06:07Z|before then|can move the date"},
		{[]standin.Event{event("PROCESSING")}, "warning MaintenanceUnderWay" + what + "is under way since 2031|Drain the node now"},
		{slices.Concat(ended, ended, []standin.Event{event("QUEUED")}), "warning MaintenanceScheduled" + what + "is scheduled for"},
		{[]standin.Event{event("PUT\x1b_OFF")}, "warning MaintenanceScheduled" + what + "is in the state PUT|_OFF, for 2031"},
		{[]standin.Event{{State: "SCHEDULED"}}, "(no reason given, action not given) is scheduled for a time not given"},
	} {
		service.SetEvents(c.events...)
		f := api.Maintenance(t.Context(), self)
		if expect(t, f, strings.Split(c.want, "|")...); strings.Contains(f.Message, "\x1b") {
			t.Errorf("got %q", f.Message)
		}
	}
}

func TestAnOutageIsUnknownButCallsNoMaintenanceOff(t *testing.T) {
	service, api := node(t)
	for _, c := range []struct {
		events []standin.Event
		want   string
	}{
		{[]standin.Event{event("SCHEDULED")}, "warning MaintenanceScheduled"},
		{nil, "unknown OCIUnavailable cannot list the instance's maintenance: OCI answers 503"},
	} {
		service.SetEvents(c.events...)
		api.Maintenance(t.Context(), self)
		service.Fail(standin.ListInstanceMaintenanceEvents, 1, outage)
		expect(t, api.Maintenance(t.Context(), self), c.want)
	}
}

func TestMaintenanceOfAnUnknownInstanceIsUnknown(t *testing.T) {
	service, api := node(t)
	if expect(t, api.Maintenance(t.Context(), instance.Instance{}), "unknown OCIUnavailable the metadata service"); service.Calls(standin.Any) > 0 {
		t.Error("it asked all the same")
	}
}
