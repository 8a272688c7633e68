//go:build linux

package main

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"okenode/agent/fleet/ledger"
	standin "okenode/test/standin/fleet"
)

// addJob starts a pod that ends by itself, and has no controller. finish has it succeed.
func (r *rig) addJob(m *standin.Machine) (finish func()) {
	pods, name := r.fleet.Client.CoreV1().Pods("default"), "job-"+m.Host
	_, err := pods.Create(r.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "job"}},
		Spec:       corev1.PodSpec{NodeName: m.Name, RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "job", Image: "standin.invalid/job"}}},
	}, metav1.CreateOptions{})
	must(r.T, err)
	return func() {
		_, err := pods.Patch(r.Context(), name, types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`), metav1.PatchOptions{}, "status")
		must(r.T, err)
	}
}

var sharingTheBudget = []behaviour{
	{"two laptops and a diag never exceed the site's limit", 6, func(r *rig) {
		r.run(0, "budget limit 2", "0 of 2 slots are in use, for a fleet of 6. The limit is the site's, 2")
		allowFirst, allowSecond := r.guard(r.m[0]), r.guard(r.m[1])
		first := r.start("reboot {0} {1} {2} --yes --max-unavailable 3").says("{0} .*" + budgeted).says("{1} .*" + budgeted)
		second := r.start("reboot {3} {4} --yes --max-unavailable 2").says("waiting: the fleet's budget of 2 has no room: .* held by `reboot` of ")
		diag := r.start("diag {5}").says("waiting: the fleet's budget of 2")
		r.run(0, "budget", "^2 of 2 slots", `^reboot +\S+@\S* +2 `)
		allowFirst()
		allowSecond()
		first.ends(0)
		second.ends(0)
		diag.ends(0)
		r.stands(rebooted, rebooted, rebooted, rebooted, rebooted, "")
		r.hadOut(2)
		r.run(0, "budget limit Default", "0 of 1 slots .* the default, 10%")
	}},
	{"a node that an interrupted roll has left out counts until it is back", 2, func(r *rig) {
		allow := r.guard(r.m[0])
		r.start("reboot {0} --yes").says(budgeted).interrupt(1)
		r.run(0, "budget", "{0}: left out by a command that no longer runs")
		other := r.start("reboot {1} --yes").says("waiting: .*{0} left out by `reboot`")
		allow()
		r.run(0, "reboot {0} --yes")
		other.ends(0)
		r.hadOut(1)
	}},
	{"a pause holds rolls back and says why, but lets nodes return", 2, func(r *rig) {
		r.run(0, "stop {1} --yes")
		r.run(0, "budget pause new switches", "^PAUSED: .*: new switches")
		c := r.start("reboot {0} --yes").says("waiting: .*paused by .*: new switches; `kubectl okenode budget resume`")
		r.run(0, "start {1} --yes")
		r.stands("marked", "SOFTSTOP START")
		r.run(0, "budget resume", "!PAUSED")
		c.ends(0)
	}},
	{"a storm is shown, and a roll by reason or state takes only those nodes", 4, func(r *rig) {
		for _, m := range r.m[:3] {
			m.Set("gpu.xid", r.fleet.Xid79)
		}
		r.settle()
		r.run(1, "budget", `^STORM: 3 of 4 nodes have a fault.*resume --storm`)
		r.run(0, "budget resume", "^STORM")
		r.run(0, "budget resume --storm", "!STORM")
		r.run(0, "reboot --state unhealthy,Blocked --exclude {0} --dry-run", "^todo +2 ")
		r.run(0, "reboot {2} {3} --reason XID79 --dry-run", "^todo +1 +{2}")
		r.run(1, "reboot --reason Xid48 --yes", "no node of okenode's is selected")
		r.run(0, "reboot --all --state Ready --yes")
		for i, want := range []int{0, 0, 0, 1} {
			if got := len(r.oci.Actions(r.m[i].Instance)); got != want {
				r.Errorf("machine %d has had %d actions", i, got)
			}
		}
	}},
	{"a damaged ledger stops a roll before it takes a node", 1, func(r *rig) {
		damaged := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: ledger.Name}, Data: map[string]string{"budget": "{"}}
		_, err := r.fleet.Client.CoreV1().ConfigMaps(r.pool).Create(r.Context(), damaged, metav1.CreateOptions{})
		must(r.T, err)
		r.run(1, reboot, "the key budget of .* is damaged .*kubectl -n kube-system edit")
		r.run(1, "diag --all", "is damaged")
		r.stands("")
	}},
	{"a roll waits for a job, and evicts only the service", 1, func(r *rig) {
		r.m[0].AddPod("web", "ReplicaSet")
		finish := r.addJob(r.m[0])
		r.run(0, reboot+" --wait-for-jobs --dry-run -o wide", "^waits +1 .*default/job-{h0}$", "Pods to evict: 1", "Jobs to wait for: 1")
		c := r.start(reboot + " --wait-for-jobs").says("waits: jobs still run: default/job-{h0}")
		r.await("the end of the service", func() bool {
			_, err := r.fleet.Client.CoreV1().Pods("default").Get(r.Context(), "web-"+r.m[0].Host, metav1.GetOptions{})
			return err != nil
		})
		r.stands("cordoned marked pod:job")
		finish()
		c.ends(0)
		r.stands(rebooted + " pod:job")
	}},
	{"a job is evicted at its deadline", 1, func(r *rig) {
		r.addJob(r.m[0])
		r.run(0, reboot+" --job-deadline 1s", "evicting default/job-{h0}")
		r.stands(rebooted)
	}},
}
