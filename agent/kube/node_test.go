package kube_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"okenode/agent/kube"
	"okenode/agent/lifecycle"
	"okenode/probes/cluster"
	"okenode/probes/host"
	controlplane "okenode/test/cluster"
)

func (m *machine) asNode() kube.Node { return kube.Node{Kubelet: m.reporter.Kubelet} }

func TestDrainedIsCordonedWithOnlyThePodsThatADrainLeaves(t *testing.T) {
	m := newMachine(t)
	m.must(api.Apply(t.Context(), "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}"))
	pod := func(name, node, owner string) {
		if owner != "" {
			owner = "{apiVersion: v1, kind: " + owner + ", name: o, uid: u, controller: true}"
		}
		m.must(api.Apply(t.Context(), fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %s-%s, ownerReferences: [%s]}, "+
			"spec: {nodeName: %q, containers: [{name: c, image: i}]}}", name, m.name, owner, node)))
	}
	end := func(name, phase string) {
		m.kubectl("patch", "pod", name+"-"+m.name, "--subresource=status", "--patch", `{"status":{"phase":"`+phase+`"}}`)
	}
	for _, c := range []struct {
		name   string
		change func()
		want   string // whether it exists and is drained, and its pods
	}{
		{"no credential", func() {}, "error"},
		{"no Node", func() { m.bootstrap(api.URL) }, "false false []"},
		{"schedulable", func() { m.register("") }, "true false []"},
		{"cordoned", func() { m.kubectl("cordon", m.name) }, "true true []"},
		{"daemon and static pods", func() { pod("daemon", m.name, "DaemonSet"); pod("static", m.name, "Node") }, "true true []"},
		{"another node's pod", func() { pod("far", "other", "") }, "true true []"},
		{"a job", func() { pod("job", m.name, "Job") }, "true false [default/job-" + m.name + "]"},
		{"the job done", func() { end("job", "Succeeded") }, "true true []"},
		{"a bare pod", func() { pod("bare", m.name, "") }, "true false [default/bare-" + m.name + "]"},
		{"the bare pod failed", func() { end("bare", "Failed") }, "true true []"},
		{"a deleted Node with a pod", func() { pod("last", m.name, ""); m.kubectl("delete", "node", m.name) }, "false false [default/last-" + m.name + "]"},
		{"a captured tree", func() { *m.reporter.Kubelet.Host = *host.Tree(m.root) }, "error"},
		{"a refused credential", func() { *m.reporter.Kubelet.Host = host.Host{Root: m.root}; m.rotate(-time.Hour) }, "error"},
	} {
		c.change()
		s, err := m.asNode().Look(t.Context())
		if got := fmt.Sprint(s.Exists, s.Drained(), s.Pods); err == nil && got != c.want || err != nil && c.want != "error" {
			t.Errorf("%s: got %s, %v; want %s", c.name, got, err, c.want)
		}
	}
}

func TestANodesCredentialLearnsBothVersions(t *testing.T) {
	m := joined(t, "")
	m.kubectl("patch", "node", m.name, "--subresource=status", "--patch", `{"status":{"nodeInfo":{"kubeletVersion":"v1.33.4"}}}`)
	if s, err := m.asNode().Look(t.Context()); s.KubeletVersion != "v1.33.4" || s.Name != m.name || err != nil {
		t.Errorf("got %+v, %v", s, err)
	}
	if server, err := m.asNode().ServerVersion(t.Context()); cluster.Minor(server) != cluster.Minor(controlplane.Version) || err != nil {
		t.Errorf("the control plane is at %q, %v", server, err)
	}
}

func TestClearTakesOnlyOurKeysAndLeavesTheCordonOn(t *testing.T) {
	m := joined(t, "")
	marked := func() bool {
		s, err := m.asNode().Look(t.Context())
		m.must(err)
		return s.Marked
	}
	m.must(m.asNode().Clear(t.Context()))
	if node := m.get(); marked() || len(node.Status.Conditions) > 0 {
		t.Errorf("a Node that had nothing of ours has %+v", node.Status.Conditions)
	}
	m.kubectl("patch", "node", m.name, "--subresource=status", "--patch", `{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`)
	m.reporter.Policy = lifecycle.Always
	m.set("gpu.count", lost)
	stop := m.start()
	m.awaitPhase("Ready")
	m.must(stop().ReportShutdown())
	if !marked() {
		t.Error("a Node that has been reported on is not marked")
	}
	m.must(m.asNode().Clear(t.Context()))
	node := m.get()
	maps.DeleteFunc(node.Annotations, func(key, _ string) bool { return key == "kubectl.kubernetes.io/last-applied-configuration" })
	if got := node.Status.Conditions; marked() || !node.Spec.Unschedulable || fmt.Sprint(node.Annotations) != "map[other:kept]" || len(got) != 1 || got[0].Type != "Ready" {
		t.Errorf("got %v, %+v and %+v", node.Annotations, node.Spec, got)
	}
}

func TestOurCordonStaysOnUntilAnUpgradeHasEnded(t *testing.T) {
	m := joined(t, "")
	m.write("/var/lib/okenode/upgrade.json", `{"version": 1}`)
	m.reporter.Policy = lifecycle.Always
	m.set("gpu.count", lost)
	m.start()
	m.await("the cordon", func() bool { return m.get().Spec.Unschedulable })
	m.set("gpu.count", fine)
	if m.rest(); !m.get().Spec.Unschedulable {
		t.Error("the cordon was lifted during the upgrade")
	}
	m.must(os.Remove(filepath.Join(m.root, "/var/lib/okenode/upgrade.json")))
	m.rest()
	m.await("the end of the cordon", func() bool { return !m.get().Spec.Unschedulable })
}
