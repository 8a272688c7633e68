package kube_test

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"okenode/probes/cluster"
	"okenode/probes/result"
)

func TestWaitsForTheCredentialAndThenForTheNode(t *testing.T) {
	m := newMachine(t)
	m.start()
	m.awaitFinding(result.Pending, "NotJoined")
	m.bootstrap(api.URL)
	m.mentions(m.awaitFinding(result.Waiting, "NodeNotSeen").Message, m.name)
	if m.settle("Joining"); m.get().Name != "" {
		t.Fatal("the reporter created the Node")
	}
	m.register("")
	m.awaitPhase("Joining")
}

func TestRotationDropsTheOldConnection(t *testing.T) {
	m := newMachine(t)
	relay := m.relay()
	m.bootstrap(relay.url)
	m.register("")
	stop := m.start()
	m.awaitPhase("Ready")
	for _, phase := range []string{"Unhealthy", "Blocked", "Ready"} {
		old := relay.opened.Load()
		m.rotate(time.Hour)
		m.setPhase(phase)
		m.awaitPhase(phase)
		m.await("a new connection in place of the old", func() bool { return relay.opened.Load() > old && relay.closed.Load() >= old })
	}
	stop()
	m.await("no connection left", func() bool { return relay.closed.Load() == relay.opened.Load() })
}

func TestRefusedCertificateIsReportedUntilRenewed(t *testing.T) {
	m := joined(t, "")
	m.start()
	m.awaitPhase("Ready")
	m.rotate(-time.Hour)
	m.setPhase("Ready") // the credential is read after each round, so that no report waits for the array
	m.mentions(m.awaitFinding(result.Unknown, "CredentialRefused").Remedy, "journalctl -u kubelet")
	_, _, before := m.last()
	m.setPhase("Unhealthy")
	m.await("another try", func() bool { _, _, now := m.last(); return now > before })
	if got := m.get().Annotations[phaseKey]; got != "Ready" {
		t.Errorf("the phase is %s, so the replaced certificate was used", got)
	}
	m.rotate(time.Hour)
	m.awaitPhase("Unhealthy")
}

func TestOnlyTheLatestStatusFollowsAnOutage(t *testing.T) {
	m := joined(t, "")
	m.start()
	m.awaitPhase("Ready")
	api.StopAPI()
	t.Cleanup(func() { _ = api.StartAPI(context.Background()) }) // for the other tests, if this one ends early
	if f := m.awaitFinding(result.Unknown, "APIUnreachable"); strings.Contains(f.Message, "127.0.0.1") {
		t.Errorf("%q has an address, which differs on every try", f.Message)
	}
	for _, phase := range []string{"Blocked", "Preparing", "Unhealthy"} {
		m.setPhase(phase)
	}
	m.must(api.StartAPI(t.Context()))
	m.awaitPhase("Unhealthy")
	if m.settle("Unhealthy"); m.patches() != 1 {
		t.Errorf("%d patches since the outage, want 1", m.patches())
	}
}

func TestNameComesFromTheCertificate(t *testing.T) {
	for _, override := range []bool{false, true} {
		m := newMachine(t)
		if override {
			m.name = "gpu-node-" + strings.ReplaceAll(m.name, ".", "-")
			m.reporter.Name = m.name
		}
		m.write("/etc/hostname", "GPU-Node-7.example.invalid\n")
		m.bootstrap(api.URL)
		m.register("")
		m.start()
		m.awaitPhase("Ready")
		if f, node, _ := m.last(); f.State != result.OK || node != m.name {
			t.Errorf("got %+v for the node %q, want ok for %s", f, node, m.name)
		}
	}
}

func TestWritesOnlyToItsOwnNode(t *testing.T) {
	for name, c := range map[string]struct{ name, providerID, reason, mention string }{
		"another name":         {"gpu-node-7", "", "NodeNameMismatch", "gpu-node-7"},
		"another instance":     {"", "ocid1.instance.other", "NodeOfOtherInstance", "ocid1.instance.other, and this is ocid1.instance.ours"},
		"this instance":        {providerID: "ocid1.instance.ours"},
		"this instance as URL": {providerID: "oci://ocid1.instance.ours"},
		"no provider ID yet":   {},
	} {
		t.Run(name, func(t *testing.T) {
			m := joined(t, fmt.Sprintf("providerID: %q", c.providerID))
			m.reporter.Name, m.reporter.Instance = c.name, "ocid1.instance.ours"
			m.start()
			if c.reason == "" {
				m.awaitPhase("Ready")
				return
			}
			m.mentions(m.awaitFinding(result.Blocked, c.reason).Message, m.name, c.mention)
			m.settle("Ready")
			if _, node, _ := m.last(); node != "" || m.get().Annotations[phaseKey] != "" {
				t.Errorf("took the Node %q for its own: %v", node, m.get().Annotations)
			}
		})
	}
}

func TestDeletedNodeStaysDeletedAndItsSuccessorGetsEverything(t *testing.T) {
	m := joined(t, "")
	m.start()
	first := m.awaitPhase("Ready")
	m.kubectl("delete", "node", m.name)
	m.mentions(m.awaitFinding(result.Blocked, "NodeDeleted").Remedy, "systemctl restart kubelet")
	if m.settle("Blocked"); m.get().Name != "" {
		t.Fatal("the reporter created the Node")
	}
	m.settle("Ready")
	m.register("")
	if second := m.awaitPhase("Ready"); second.UID == first.UID || second.Annotations[versionKey] != "1.0.0" {
		t.Errorf("the Node %s, after %s, has %v", second.UID, first.UID, second.Annotations)
	}
	m.awaitFinding(result.OK, "")
}

func TestTaintsAndOthersAnnotationsAreKept(t *testing.T) {
	m := joined(t, "taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]")
	before := m.get()
	m.start()
	after := m.awaitPhase("Ready")
	if after.Spec.Taints[0].Key != "nvidia.com/gpu" || !reflect.DeepEqual(after.Spec, before.Spec) || after.Annotations["other"] != "kept" {
		t.Errorf("the Node went from %+v to %+v with %v", before.Spec, after.Spec, after.Annotations)
	}
}

func TestWritesOnlyWhenTheNodeDiffers(t *testing.T) {
	m := joined(t, "")
	before := m.patches()
	stop := m.start()
	m.awaitPhase("Ready")
	m.settle("Ready")
	stop()
	m.start()
	m.settle("Ready")
	m.kubectl("label", "node", m.name, "team=a")
	m.settle("Ready")
	if got := m.patches() - before; got != 2 {
		t.Errorf("%d patches, want 2: the first report and kubectl's", got)
	}
	m.kubectl("annotate", "node", m.name, phaseKey+"-")
	m.awaitPhase("Ready")
}

func TestProxyVariablesAreIgnored(t *testing.T) {
	m := newMachine(t)
	m.bootstrap(fmt.Sprintf("https://%s:%d", thisMachine, api.Port))
	m.register("")
	m.start()
	m.await("a finding", func() bool { _, _, count := m.last(); return count > 0 })
	if n := proxied.Load(); n > 0 {
		t.Fatalf("%d requests went to the proxy", n)
	}
	m.awaitPhase("Ready")
}

func TestConfigServesWhereNoKubeconfigIsFound(t *testing.T) {
	m := newMachine(t)
	m.rotate(time.Hour)
	m.write(cluster.KubeletConfig, "{}")
	m.reporter.Cluster = cluster.Settings{Endpoint: "127.0.0.1", Port: api.Port, CA: string(api.CA)}
	m.register("")
	m.start()
	m.awaitPhase("Ready")
}

func TestAKubeconfigThatKubeletIsStillWritingIsNoTrouble(t *testing.T) {
	m := newMachine(t)
	m.write(cluster.KubeletConfig, "{}")
	m.write("/etc/kubernetes/kubelet.conf", "")
	m.start()
	m.awaitFinding(result.Pending, "NotJoined")
}

func TestAReportThatKeepsChangingDoesNotHideWhatHappensToTheNode(t *testing.T) {
	m := joined(t, "")
	m.start()
	m.awaitPhase("Ready")
	m.alwaysChanges.Store(true)
	m.rest()
	m.kubectl("delete", "node", m.name)
	m.awaitFinding(result.Blocked, "NodeDeleted")
}
