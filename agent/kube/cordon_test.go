package kube_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/probes/result"
)

var open, theirs = lifecycle.Cordon{}, lifecycle.Cordon{On: true}

func held(mark string) lifecycle.Cordon { return lifecycle.Cordon{On: true, Mark: mark} }

// unfit returns a machine that has lost a GPU.
func unfit(t *testing.T, policy string) *machine {
	m := joined(t, "")
	m.reporter.Policy = policy
	m.set("gpu.count", lost)
	return m
}

// wantCordon waits for the cordon, and sees that it stays and that the Reporter says whose it is.
func (m *machine) wantCordon(want lifecycle.Cordon) {
	m.Helper()
	matches := func() bool {
		node := m.get()
		return lifecycle.Cordon{On: node.Spec.Unschedulable, Mark: node.Annotations[cordonKey]} == want
	}
	by := ""
	if want.Ours() {
		by = want.Mark
	} else if want.On {
		by = report.CordonOther
	}
	m.await(fmt.Sprintf("the cordon %+v", want), func() bool {
		m.mu.Lock()
		seen := m.node != "" && m.cordon == by
		m.mu.Unlock()
		return seen && matches()
	})
	if m.rest(); !matches() {
		m.Fatalf("the cordon %+v did not last: %+v", want, m.get())
	}
}

func TestANewNodeIsHeldUntilItsChecksPassAndOnlyThatOnce(t *testing.T) {
	m := newMachine(t)
	m.reporter.Policy = lifecycle.OnJoin
	m.set("gpu.count", lost)
	m.set("rdma.link", result.Waiting.Because(result.Reason{Code: "PortsStarting"}, "soon"))
	m.bootstrap(api.URL)
	stop := m.start()
	m.awaitFinding(result.Waiting, "NodeNotSeen")
	m.register("taints: [{key: nvidia.com/gpu, effect: NoSchedule}]")
	m.wantCordon(held(lifecycle.Join))
	m.set("gpu.count", fine)
	m.wantCordon(held(lifecycle.Join))

	m.must(stop().ReportShutdown())
	stop = m.restart()
	m.wantCordon(held(lifecycle.Join))
	m.firstLook(result.Warning.Because(result.Reason{Code: "UnexpectedGPUs"}, "nine"))
	m.wantCordon(open)

	m.set("gpu.count", lost)
	m.wantCordon(open)
	stop()
	m.restart()
	m.wantCordon(open)
	if node := m.get(); node.Spec.Taints[0].Key != "nvidia.com/gpu" || node.Annotations["other"] != "kept" {
		t.Errorf("got %+v with %v", node.Spec, node.Annotations)
	}
}

func TestWhoIsCordonedForAFault(t *testing.T) {
	for name, c := range map[string]struct {
		policy   string
		weJoined bool
		want     lifecycle.Cordon
	}{
		"never":                         {lifecycle.Never, true, open},
		"without a config":              {"", true, open},
		"onJoin, already in a cluster":  {lifecycle.OnJoin, false, open},
		"always, already in a cluster":  {lifecycle.Always, false, held(lifecycle.Fault)},
		"always, joined by this daemon": {lifecycle.Always, true, held(lifecycle.Join)},
	} {
		t.Run(name, func(t *testing.T) {
			m := unfit(t, c.policy)
			if !c.weJoined {
				m.must(os.Remove(filepath.Join(m.root, joinedByUs)))
			}
			m.start()
			m.awaitCondition("GPUHealthy", corev1.ConditionFalse, "GPULost")
			m.wantCordon(c.want)
		})
	}
}

func TestAlwaysFollowsEachFaultUntilThePolicyChanges(t *testing.T) {
	m := joined(t, "")
	m.reporter.Policy = lifecycle.Always
	stop := m.start()
	m.awaitPhase("Ready")
	for _, c := range []struct {
		finding result.Finding
		want    lifecycle.Cordon
	}{{lost, held(lifecycle.Fault)}, {fine, open}, {lost, held(lifecycle.Fault)}} {
		m.set("gpu.count", c.finding)
		m.wantCordon(c.want)
	}
	stop()
	m.reporter.Policy = lifecycle.Never
	m.start()
	m.wantCordon(open)
}

func TestSomeoneElsesCordonIsNeverUndone(t *testing.T) {
	for name, takeOver := range map[string]func(m *machine, stop func()){
		"set again": func(m *machine, _ func()) {
			m.kubectl("uncordon", m.name)
			m.kubectl("cordon", m.name)
		},
		"set again while the daemon was down": func(m *machine, stop func()) {
			stop()
			m.kubectl("uncordon", m.name)
			m.kubectl("cordon", m.name)
			m.restart()
		},
		"our annotation removed": func(m *machine, _ func()) { m.kubectl("annotate", "node", m.name, cordonKey+"-") },
		"on a new Node": func(m *machine, _ func()) {
			m.kubectl("delete", "node", m.name)
			m.register("unschedulable: true")
		},
	} {
		for _, policy := range []string{lifecycle.OnJoin, lifecycle.Always} {
			t.Run(name+", "+policy, func(t *testing.T) {
				m := unfit(t, policy)
				stop := m.start()
				m.wantCordon(held(lifecycle.Join))
				takeOver(m, func() { stop() })
				m.firstLook(fine)
				m.wantCordon(theirs)
			})
		}
	}
}

func TestAnUncordonIsNeverFought(t *testing.T) {
	for policy, want := range map[string]lifecycle.Cordon{lifecycle.OnJoin: open, lifecycle.Always: {Mark: "waived:gpu.count"}} {
		for _, down := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, daemon down %v", policy, down), func(t *testing.T) {
				m, want := unfit(t, policy), want
				if want.Mark != "" {
					want.Mark += "@" + lost.Devices[0]
				}
				stop := m.start()
				m.wantCordon(held(lifecycle.Join))
				if down {
					stop()
				}
				if m.kubectl("uncordon", m.name); !down {
					m.wantCordon(want)
					stop()
				}
				m.restart()
				m.firstLook(lost)
				m.wantCordon(want)
				if policy == lifecycle.Always {
					m.set("gpu.xid", result.Failed.Because(result.Reason{Code: "Xid79"}, "another fault"))
					m.wantCordon(held(lifecycle.Fault))
				}
			})
		}
	}
}

// breakWebhook has every update of the Node fail, but for its status, until mend.
func (m *machine) breakWebhook() (mend func()) {
	down := httptest.NewUnstartedServer(http.NotFoundHandler())
	down.Config.ErrorLog = log.New(io.Discard, "", 0)
	down.StartTLS() // with a certificate that the API server does not trust
	m.Cleanup(down.Close)
	m.must(api.Apply(m.Context(), fmt.Sprintf(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: nodes}, webhooks: [{
 name: nodes.example.invalid, clientConfig: {url: %q}, sideEffects: None, admissionReviewVersions: [v1],
 matchConditions: [{name: ours, expression: "object.metadata.name == '%s'"}],
 rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}]}]}`, down.URL, m.name)))
	m.await("the webhook in force", func() bool {
		_, err := api.Kubectl(m.Context(), "label", "node", m.name, "a=b", "--dry-run=server")
		return err != nil
	})
	return func() { m.kubectl("delete", "validatingwebhookconfiguration", "nodes") }
}

func TestConditionsGoOutWhileAWebhookKeepsTheCordonFromBeingSet(t *testing.T) {
	m := joined(t, "")
	m.reporter.Policy = lifecycle.Always
	m.start()
	m.awaitPhase("Ready")
	mend := m.breakWebhook()
	m.set("gpu.count", lost)
	m.awaitCondition("GPUHealthy", corev1.ConditionFalse, "GPULost")
	m.mentions(m.awaitFinding(result.Warning, "CordonRefused").Message, "nodes.example.invalid")

	mend()
	m.await("the cordon", func() bool { m.rest(); return m.get().Spec.Unschedulable })
	m.awaitFinding(result.OK, "")
}
