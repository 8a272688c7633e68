package kube_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"okenode/probes/cluster"
	"okenode/probes/result"
)

var ours = []string{"GPUHealthy", "RDMAHealthy", "StorageHealthy", "RuntimeHealthy"}

func condition(node corev1.Node, name string) corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return string(c.Type) == name }); i >= 0 {
		return node.Status.Conditions[i]
	}
	return corev1.NodeCondition{}
}

func (m *machine) awaitCondition(name string, status corev1.ConditionStatus, reason string) (node corev1.Node) {
	m.Helper()
	m.await(fmt.Sprint(name, " ", status, " ", reason), func() bool {
		node = m.get()
		return condition(node, name).Status == status && condition(node, name).Reason == reason
	})
	return node
}

// store writes fields of a condition as someone else.
func (m *machine) store(name, fields string) {
	m.kubectl("patch", "node", m.name, "--subresource=status", "--patch", fmt.Sprintf("status: {conditions: [{type: %s, %s}]}", name, fields))
}

const longAgo = "2020-01-02T03:04:05Z"

func isLongAgo(at time.Time) bool { return at.UTC().Format(time.RFC3339) == longAgo }

func TestConditionsFollowTheChecksAndLeaveTheOthers(t *testing.T) {
	m := joined(t, "")
	others := []string{"Ready", "GpuCount"}
	for _, name := range others {
		m.store(name, "status: 'True', reason: Theirs, lastHeartbeatTime: '"+longAgo+"'")
	}
	m.start()
	for _, name := range ours {
		m.awaitCondition(name, corev1.ConditionTrue, "ChecksPass")
		m.store(name, "lastTransitionTime: '"+longAgo+"'")
	}
	m.rest()
	m.set("rdma.link", result.Warning.Because(result.Reason{Code: "Slow"}, "it is slow"))
	m.set("gpu.count", lost)
	node := m.awaitCondition("GPUHealthy", corev1.ConditionFalse, "GPULost")
	m.mentions(condition(node, "GPUHealthy").Message, "it is gone", "device=0000:0f:00.0", "action=reboot")
	m.mentions(condition(node, "RDMAHealthy").Message, "it is slow")
	for _, name := range ours {
		if c := condition(node, name); isLongAgo(c.LastTransitionTime.Time) != (c.Status == corev1.ConditionTrue) {
			t.Errorf("only a change of status is a transition: %+v", c)
		}
	}
	m.set("gpu.count", fine)
	node = m.awaitCondition("GPUHealthy", corev1.ConditionTrue, "ChecksPass")
	for _, name := range others {
		if c := condition(node, name); c.Reason != "Theirs" || !isLongAgo(c.LastHeartbeatTime.Time) {
			t.Errorf("%s became %+v", name, c)
		}
	}
}

func TestAHeartbeatRenewsConditionsThatAreOldOrFromTheFuture(t *testing.T) {
	m := joined(t, "")
	m.start()
	m.awaitPhase("Ready")
	for _, stored := range []string{longAgo, "2200-01-01T00:00:00Z"} {
		m.store("GPUHealthy", fmt.Sprintf("lastHeartbeatTime: %q, lastTransitionTime: %q", stored, longAgo))
		var c corev1.NodeCondition
		m.await("a heartbeat", func() bool {
			c = condition(m.get(), "GPUHealthy")
			return c.LastHeartbeatTime.UTC().Format(time.RFC3339) != stored
		})
		if !isLongAgo(c.LastTransitionTime.Time) {
			t.Errorf("a heartbeat was taken for a transition: %+v", c)
		}
	}
}

func TestTextThatTheServerWouldAlterIsWrittenOnce(t *testing.T) {
	m := joined(t, "")
	m.start()
	m.awaitPhase("Ready")
	m.set("gpu.count", result.Failed.Say("\"a\xff\"\n<b>"))
	m.awaitCondition("GPUHealthy", corev1.ConditionFalse, "NoReason")
	m.rest()
	before := m.patches()
	if m.rest(); m.patches() != before {
		t.Errorf("%d more patches for the same finding", m.patches()-before)
	}
}

func TestAShutdownLeavesTheConditionsUnknownUntilTheNextVerdict(t *testing.T) {
	m := joined(t, "")
	stop := m.start()
	m.awaitPhase("Ready")
	m.must(stop().ReportShutdown())
	m.restart()
	node := m.awaitPhase("Stopped")
	for _, name := range ours {
		if c := condition(node, name); c.Status != corev1.ConditionUnknown || c.Reason != "DaemonStopped" {
			t.Errorf("got %+v", c)
		}
	}
	m.firstLook(fine)
	m.awaitCondition("GPUHealthy", corev1.ConditionTrue, "ChecksPass")
}

func TestAStartAfterACrashDoesNotVouchForTheOldVerdict(t *testing.T) {
	m := joined(t, "")
	stop := m.start()
	m.awaitPhase("Ready")
	stop()
	m.restart()
	m.awaitCondition("GPUHealthy", corev1.ConditionUnknown, "NotYetRun")
}

func TestAShutdownSparesAnotherInstancesNode(t *testing.T) {
	m := joined(t, "")
	m.reporter.Instance = "ocid1.instance.ours"
	stop := m.start()
	m.awaitPhase("Ready")
	reporter := stop()
	m.kubectl("delete", "node", m.name)
	m.register("providerID: ocid1.instance.other")
	if m.must(reporter.ReportShutdown()); len(m.get().Status.Conditions) > 0 {
		t.Errorf("it wrote %+v", m.get().Status.Conditions)
	}
}

func TestTheLossOfTheArrayIsReportedWithTheCredentialThatLayOnIt(t *testing.T) {
	m := joined(t, "")
	m.write(cluster.KubeletConfig, "{}")
	stop := m.start()
	m.awaitPhase("Ready")
	m.must(os.RemoveAll(filepath.Join(m.root, "/var/lib/kubelet")))
	m.rest()
	m.set("disk.array", result.Failed.Because(result.Reason{Code: "ArrayBroken"}, "a disk is gone"))
	m.awaitCondition("StorageHealthy", corev1.ConditionFalse, "ArrayBroken")

	m.write("/var/lib/kubelet", "not a directory, so a read fails with another error")
	api.StopAPI() // a new connection needs the credential again
	m.must(api.StartAPI(t.Context()))
	m.set("gpu.count", lost)
	m.awaitCondition("GPUHealthy", corev1.ConditionFalse, "GPULost")
	m.must(stop().ReportShutdown())
	m.awaitPhase("Stopped")
}

func TestAMachineThatHasLeftStopsUsingItsCredential(t *testing.T) {
	m := joined(t, "")
	m.write(cluster.KubeletConfig, "{}")
	m.start()
	m.awaitPhase("Ready")
	m.must(os.RemoveAll(filepath.Join(m.root, "/etc/kubernetes")))
	m.setPhase("Ready")
	m.awaitFinding(result.Pending, "NotJoined")
}
