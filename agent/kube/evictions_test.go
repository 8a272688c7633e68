package kube_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"okenode/agent/kube"
	"okenode/agent/lifecycle"
	"okenode/agent/report"
)

// cordonedWithPods returns a node in service that has two pods, and then a fault.
func cordonedWithPods(t *testing.T) (m *machine, stop func() *kube.Reporter) {
	m = joined(t, "")
	m.must(api.Apply(t.Context(), "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}"))
	for _, name := range []string{"a", "b"} {
		m.must(api.Apply(t.Context(), fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %s-%s}, "+
			"spec: {nodeName: %[2]q, terminationGracePeriodSeconds: 0, containers: [{name: c, image: i}]}}", name, m.name)))
	}
	m.reporter.Policy = lifecycle.Always
	stop = m.start()
	m.awaitPhase("Ready")
	m.set("gpu.count", lost)
	m.wantCordon(held(lifecycle.Fault))
	m.awaitPodsRecorded(2)
	return m, stop
}

func (m *machine) awaitPodsRecorded(count int) {
	m.Helper()
	m.await("the pods in the cordon's record", func() bool {
		_, record := lifecycle.Read(true, m.get().Annotations)
		return record.Pods == count
	})
}

func (m *machine) drain() { m.kubectl("drain", m.name, "--force") }

func TestAFaultsCordonStaysAfterSomeoneElsesDrainOrReboot(t *testing.T) {
	for because, intervene := range map[string]func(m *machine, stop func()){
		"was evicted": func(m *machine, _ func()) { m.drain() },
		"while okenode was not watching": func(m *machine, stop func()) {
			stop()
			m.drain()
			m.restart()
		},
		"was rebooted": func(m *machine, stop func()) {
			stop()
			m.change(func(r *report.Report) { r.BootID = "second" })
			m.restart()
		},
	} {
		t.Run(because, func(t *testing.T) {
			m, stop := cordonedWithPods(t)
			intervene(m, func() { stop() })
			m.wantCordon(held(lifecycle.Kept))
			m.firstLook(fine)
			m.wantCordon(held(lifecycle.Kept))
			m.mu.Lock()
			m.mentions(m.note, because, "`kubectl uncordon "+m.name+"`")
			m.mu.Unlock()
			m.kubectl("uncordon", m.name)
			m.wantCordon(open)
			if record := m.get().Annotations[lifecycle.RecordKey]; record != "" {
				t.Errorf("the record stays: %s", record)
			}
		})
	}
}

func TestAFaultsCordonLiftsThoughAnOwnerDeletedAPodAndTheDaemonRestarted(t *testing.T) {
	m, stop := cordonedWithPods(t)
	m.kubectl("delete", "pod", "a-"+m.name)
	m.awaitPodsRecorded(1)
	stop()
	m.restart()
	m.firstLook(fine)
	m.wantCordon(open)
}

func TestOnlyACordonThatStaysCountsAsADrain(t *testing.T) {
	m := joined(t, "")
	m.reporter.Policy = lifecycle.Always
	m.start()
	m.awaitPhase("Ready")
	m.set("gpu.count", lost)
	m.wantCordon(held(lifecycle.Fault))
	if s, err := m.asNode().Look(t.Context()); err != nil || !s.Empty() || s.Drained() {
		t.Errorf("under our cordon: %+v, %v", s, err)
	}
	m.kubectl("annotate", "node", m.name, cordonKey+"-")
	if s, err := m.asNode().Look(t.Context()); err != nil || !s.Drained() {
		t.Errorf("once it is taken over: %+v, %v", s, err)
	}
}

func TestLiftingAnothersCordonDoesNotOpenANodeThatFellSickUnderIt(t *testing.T) {
	m := joined(t, "unschedulable: true")
	m.reporter.Policy = lifecycle.Always
	m.set("gpu.count", lost)
	m.start()
	m.wantCordon(theirs)
	m.kubectl("uncordon", m.name)
	m.wantCordon(held(lifecycle.Fault))
}

func TestADeadDaemonsConditionsAreWithdrawnOnce(t *testing.T) {
	m := joined(t, "")
	withdraw := func(fate string) {
		successor := kube.Reporter{Kubelet: m.reporter.Kubelet, Version: m.reporter.Version}
		m.must(successor.Withdraw(t.Context(), report.New(nil, nil).StopAs(fate)))
	}
	if withdraw("never ran"); len(m.get().Status.Conditions) > 0 {
		t.Errorf("a Node that okenode does not report on has %+v", m.get().Status.Conditions)
	}
	stop := m.start()
	m.awaitPhase("Ready")
	stop()
	withdraw("was killed")
	withdraw("died again")
	for _, c := range m.awaitPhase("Stopped").Status.Conditions {
		if c.Status != "Unknown" || !strings.Contains(c.Message, "was killed") {
			t.Errorf("got %+v", c)
		}
	}

	m.setPhase("Starting")
	stop = m.start()
	m.awaitCondition("GPUHealthy", "True", "ChecksPass")
	stop()
	withdraw("died while it started")
	m.awaitCondition("GPUHealthy", "Unknown", "DaemonStopped")
}

func TestAFaultIsReportedAfterARestartWithoutKubeletsDirectory(t *testing.T) {
	m := joined(t, "")
	m.write("/etc/kubernetes/kubelet-config.json", "{}")
	m.write("/var/lib/okenode/array.json", `{"version": 1}`)
	stop := m.start()
	m.awaitPhase("Ready")
	m.must(stop().ReportShutdown())
	m.must(os.RemoveAll(filepath.Join(m.root, "/var/lib/kubelet")))
	m.set("disk.array", lost)
	m.start()
	m.awaitCondition("StorageHealthy", "False", lost.Reason)
}
