//go:build linux

package main

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"okenode/agent/fleet"
	standin "okenode/test/standin/fleet"
	"okenode/test/standin/oci"
)

const (
	loseDisks = "--allow-local-disk-loss"
	denseIO   = "VM.DenseIO.E4.Flex"
	keptNote  = "the cordon stays until `kubectl uncordon {0}`: "
	twice     = rebooted + " " + rebooted
)

var localDisks = []behaviour{
	{"a stop that gives up the host needs the flag", 2, func(r *rig) {
		r.m[0].AddPod("train", "Job")
		r.oci.SetShape(denseIO, false)
		r.oci.AddInstance(oci.Instance{ID: r.m[0].Instance, Shape: denseIO, LocalDisks: 1})
		r.run(1, "stop --all --yes --force --hard", "^refused +1 +{0}: .*gives up its host.*LOST.*"+loseDisks, "nothing was changed")
		r.stands("pod:train", "")
		r.run(0, "stop --all --yes "+loseDisks, "^note +1 +{0}: .*WILL BE LOST")
		r.stands("SOFTSTOP cordoned marked", "SOFTSTOP cordoned marked")
	}},
	{"a stop needs the flag if OCI will not tell, unless there are no local disks", 4, func(r *rig) {
		r.oci.AddInstance(oci.Instance{ID: r.m[1].Instance, Shape: "BM.GPU.NEW.8", LocalDisks: 8})
		r.oci.AddInstance(oci.Instance{ID: r.m[2].Instance, Shape: "BM.GPU.NEW.8", LocalDisks: -1})
		r.oci.AddInstance(oci.Instance{ID: r.m[3].Instance, Shape: "VM.Standard.E5.Flex", RebootDue: time.Now()})
		r.run(1, "stop --all --yes", "^refused +2 .*OCI does not say.*MAY BE LOST.*"+loseDisks, "^todo +2 ")
		r.oci.Fail(oci.ListShapes, oci.Always, oci.Fault{Status: 404})
		r.run(1, "stop {0} --yes", "^refused +1 .*OCI does not say.*404.*MAY BE LOST")
		r.run(0, "stop {3} --yes")
		r.stands("", "", "", "SOFTSTOP cordoned marked")
	}},
	{"every power action needs the flag while maintenance is due", 2, func(r *rig) {
		r.stopInConsole(r.m[1])
		r.oci.AddInstance(oci.Instance{ID: r.m[0].Instance, RebootDue: time.Now()})
		r.oci.AddInstance(oci.Instance{ID: r.m[1].Instance, RebootDue: time.Now(), State: "STOPPED"})
		for _, line := range []string{"stop {0}", "reboot {0}", "reboot {0} --hard", "start {1}"} {
			r.run(1, line+" --yes", "^refused +1 .*maintenance is due.*"+loseDisks)
		}
		r.stands("", "")
		r.run(0, "start {1} --yes "+loseDisks)
		r.run(0, "reboot {0} --yes "+loseDisks)
		r.stands(rebooted, "START")
	}},
	{"maintenance that falls due during the drain keeps the power on", 1, func(r *rig) {
		allow := r.guard(r.m[0])
		c := r.start(reboot).says(budgeted)
		r.oci.AddInstance(oci.Instance{ID: r.m[0].Instance, RebootDue: time.Now()})
		allow()
		c.ends(1, "FAILED: its power was left alone: maintenance is due.*"+loseDisks)
		r.stands("cordoned marked")
		r.run(1, reboot, "^refused .*maintenance is due")
		r.run(0, reboot+" "+loseDisks)
		r.stands(rebooted)
	}},
	{"an OCI that stops telling during the drain keeps the power on", 1, func(r *rig) {
		allow := r.guard(r.m[0])
		c := r.start("stop --all --yes").says(budgeted)
		r.oci.Fail(oci.ListShapes, oci.Always, oci.Fault{Status: 404})
		allow()
		c.ends(1, "FAILED: its power was left alone: OCI does not say")
		r.stands("cordoned marked")
	}},
	{"a risk that comes while the question stands evicts no pod", 1, func(r *rig) {
		r.m[0].AddPod("train", "Job")
		c, answer := r.ask()
		r.oci.AddInstance(oci.Instance{ID: r.m[0].Instance, RebootDue: time.Now()})
		_, _ = answer.WriteString("yes\n")
		c.ends(1, "maintenance is due")
		r.stands("marked pod:train")
	}},
}

// haltAtFirst leaves the first machine rebooted, sick and marked, and the others queued.
func (r *rig) haltAtFirst() {
	r.Helper()
	r.m[0].SetAtBoot("gpu.xid", r.fleet.Xid79)
	r.run(1, reboot, "halted, as {0}")
}

// asFirstRelease leaves in a mark only the fields that the first release wrote.
func (r *rig) asFirstRelease(m *standin.Machine) {
	var mark map[string]any
	must(r.T, json.Unmarshal([]byte(r.node(m).Annotations[fleet.MarkKey]), &mark))
	old := map[string]any{}
	for _, key := range []string{"version", "id", "command", "began", "stage", "listing", "cordoned", "token", "boots"} {
		if value, isSet := mark[key]; isSet {
			old[key] = value
		}
	}
	text, err := json.Marshal(old)
	must(r.T, err)
	r.patch(m, `{"metadata":{"annotations":{%q:%q}}}`, fleet.MarkKey, text)
}

func (r *rig) unannotate(m *standin.Machine, key string) {
	r.patch(m, `{"metadata":{"annotations":{%q:null}}}`, key)
}

var evidence = []behaviour{
	{"an excluded node's old mark does not make the next roll pass for done", 2, func(r *rig) {
		r.haltAtFirst()
		r.run(0, reboot+" --exclude {0}")
		r.run(0, reboot+" --exclude {0}", "!Carrying on", "!earlier run")
		r.stands(rebooted+" cordoned marked", twice)
		r.m[0].Heal("gpu.xid")
		r.settle()
		r.run(0, reboot, "!Carrying on") // a later roll has superseded its mark
		r.stands(twice, twice+" "+rebooted)
	}},
	{"a node that the earlier run left out is not done", 3, func(r *rig) {
		allow := r.guard(r.m[1])
		r.start(reboot + " --exclude {2}").says(budgeted).interrupt(1)
		allow()
		r.run(0, reboot, "Carrying on", "^done +1 +{0}: by the earlier run")
		r.stands(rebooted, rebooted, rebooted)
	}},
	{"a roll with only excluded nodes left is neither done nor repeated unasked", 2, func(r *rig) {
		r.m[1].SetAtBoot("gpu.xid", r.fleet.Xid79)
		r.run(1, reboot, "halted, as {1}")
		r.run(1, reboot+" --exclude {1}", "nothing was rebooted.*only excluded nodes left.*--start-over", "!^done")
		r.run(0, reboot+" --exclude {1} --start-over")
		r.run(0, reboot+" --exclude {1}")
		r.stands(twice+" "+rebooted, rebooted+" cordoned marked")
	}},
	{"the first release's mark on an excluded node says nothing of the others", 2, func(r *rig) {
		r.haltAtFirst()
		r.asFirstRelease(r.m[0])
		r.unannotate(r.m[1], fleet.MarkKey)
		r.run(0, reboot+" --exclude {0}", "!earlier run")
		r.stands(rebooted+" cordoned marked", rebooted)
	}},
	{"the first release's roll carries on, and reboots no node twice", 3, func(r *rig) {
		r.m[1].SetAtBoot("gpu.xid", r.fleet.Xid79)
		r.run(1, reboot, "halted, as {1}")
		r.unannotate(r.m[0], fleet.ReceiptKey)
		r.asFirstRelease(r.m[1])
		r.asFirstRelease(r.m[2])
		r.m[1].Heal("gpu.xid")
		r.settle()
		r.run(0, reboot, "Carrying on", "^skipped +1 +{0}: .*no record", "^done +2 ")
		r.stands(rebooted, rebooted, rebooted)
	}},
}

// evictAsAdmin is what `kubectl drain` does to a pod.
func (r *rig) evictAsAdmin(m *standin.Machine, app string) {
	r.Helper()
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: app + "-" + m.Host, Namespace: "default"}}
	must(r.T, r.fleet.Client.PolicyV1().Evictions("default").Evict(r.Context(), eviction))
}

// pastBudget removes a guarded pod's budget and has act end the pod, while the program waits for its next list of pods.
func (r *rig) pastBudget(m *standin.Machine, act func(app string)) {
	held, release := make(chan bool, 1), make(chan bool)
	r.refuse.Store(new(func(request *http.Request) bool {
		if strings.HasSuffix(request.URL.Path, "/pods") {
			held <- true
			<-release
		}
		return false
	}))
	<-held
	r.refuse.Store(nil)
	must(r.T, r.fleet.Client.PolicyV1().PodDisruptionBudgets("default").Delete(r.Context(), "db-"+m.Host, metav1.DeleteOptions{}))
	act("db-" + m.Host)
	r.await("the pod's end", func() bool {
		_, err := r.fleet.Client.CoreV1().Pods("default").Get(r.Context(), "db-"+m.Host+"-"+m.Host, metav1.GetOptions{})
		return err != nil
	})
	close(release)
}

func (r *rig) failUnderCordon(m *standin.Machine) {
	m.Set("gpu.xid", r.fleet.Xid79)
	r.await("the daemon's cordon", func() bool { return m.Report().Cordon == "fault" })
	r.settle()
}

var keptCordons = []behaviour{
	{"someone else's eviction keeps the roll's cordon on until a person lifts it", 1, func(r *rig) {
		r.guard(r.m[0])
		c := r.start(reboot).says(budgeted)
		r.pastBudget(r.m[0], func(app string) { r.evictAsAdmin(r.m[0], app) })
		c.ends(0, "^done +1 +{0}: "+keptNote+"someone else evicted the pod default/db-")
		r.stands(rebooted + " cordoned marked")
		r.run(1, "status", "^Cordoned +Kept +1 ", keptNote)
		r.run(0, "mig all-1g.10gb {0} --yes", "its cordon is kept", keptNote)
		r.stands(rebooted + " cordoned marked")
		r.cordon(r.m[0], false)
		r.run(0, "status", "^Ready")
		r.run(0, reboot)
		r.stands(twice)
	}},
	{"a pod that its owner deletes does not keep the cordon on", 1, func(r *rig) {
		r.guard(r.m[0])
		c := r.start(reboot).says(budgeted)
		r.pastBudget(r.m[0], func(app string) {
			must(r.T, r.fleet.Client.CoreV1().Pods("default").Delete(r.Context(), app+"-"+r.m[0].Host, metav1.DeleteOptions{}))
		})
		c.ends(0)
		r.stands(rebooted)
	}},
	{"a drain while the roll is interrupted keeps its cordon on", 2, func(r *rig) {
		const line = reboot + " --max-unavailable 2"
		allowFirst, allowSecond := r.guard(r.m[0]), r.guard(r.m[1])
		r.m[1].AddPod("train", "Job") // the roll's own eviction does not count
		r.start(line).says("{0} .*" + budgeted).says("{1} .*" + budgeted).says(`{1} .*evicting default/db-[^ ]*$`).interrupt(1)
		allowFirst()
		allowSecond()
		r.evictAsAdmin(r.m[0], "db-"+r.m[0].Host)
		r.run(0, line, keptNote+"pods went while the roll was not watching")
		r.stands(rebooted+" cordoned marked", rebooted)
	}},
	{"a run that is killed while it evicts does not keep the cordon on", 1, func(r *rig) {
		r.m[0].AddPod("serve", "Job")
		r.m[0].AddPod("train", "Job")
		r.refuse.Store(new(func(request *http.Request) bool {
			if strings.Contains(request.URL.Path, "/pods/train") {
				_, _ = io.Copy(io.Discard, request.Body) // only then does the server see the client go
				<-request.Context().Done()
				return true
			}
			return false
		}))
		c := r.start(reboot).says("evicting")
		r.await("the first eviction", func() bool {
			_, err := r.fleet.Client.CoreV1().Pods("default").Get(r.Context(), "serve-"+r.m[0].Host, metav1.GetOptions{})
			return err != nil
		})
		must(r.T, c.Process.Kill())
		c.ends(-1)
		r.refuse.Store(nil)
		r.run(0, reboot)
		r.stands(rebooted)
	}},
	{"someone else's reboot after the roll's keeps its cordon on", 1, func(r *rig) {
		r.haltAtFirst()
		r.m[0].Heal("gpu.xid")
		r.power(r.m[0].Instance, "RESET")
		r.run(0, reboot, keptNote+"it was rebooted, and not by the roll")
		r.stands(rebooted + " cordoned marked")
	}},
	{"a roll that repairs a fault lifts the daemon's cordon", 1, func(r *rig) {
		r.m[0].AddPod("train", "Job")
		r.failUnderCordon(r.m[0])
		r.run(0, reboot)
		r.stands(rebooted)
	}},
	{"a roll leaves a cordon that the daemon has kept for an admin", 1, func(r *rig) {
		r.m[0].AddPod("train", "Job")
		r.failUnderCordon(r.m[0])
		r.evictAsAdmin(r.m[0], "train")
		r.await("the kept cordon", func() bool { return r.m[0].Report().Cordon == "kept" })
		r.run(0, reboot, "its cordon is kept", "^done +1 +{0}: "+keptNote)
		r.stands(rebooted + " cordoned")
		r.run(1, "status", "^Cordoned +Kept +1 ", keptNote)
	}},
	{"a halt does not give back a cordon that was the daemon's", 2, func(r *rig) {
		r.m[0].SetAtBoot("rdma.link", comingUp)
		r.guard(r.m[1])
		r.failUnderCordon(r.m[1])
		c := r.start(reboot + " --max-unavailable 2").says(budgeted).says("still coming up")
		r.m[0].Set("gpu.xid", r.fleet.Xid79)
		c.ends(1, "halted, as {0}")
		r.stands(rebooted+" cordoned marked", "cordoned marked pod:db")
	}},
	{"a reboot by hand after OCI has refused the roll's keeps its cordon on", 1, func(r *rig) {
		r.oci.Revoke(oci.PowerActions)
		r.run(1, reboot)
		r.power(r.m[0].Instance, "RESET")
		r.run(0, reboot, keptNote+"it was rebooted")
		r.stands("cordoned marked")
	}},
}

var offering = []behaviour{
	{"a node that offers no GPUs is not ready", 2, func(r *rig) {
		r.m[0].Offer(0)
		r.m[1].KillDaemon() // so only the Node shows it
		r.m[1].Offer(7)
		r.run(1, "status", "^NotOffering +NoGPUsOffered +1 +{0}$", "^NotOffering +TooFewGPUsOffered +1 +{1}$", "!^Ready")
		r.run(0, "describe {0}", "^Remedy .*NvidiaGpuPlugin")
		r.run(1, "wait --timeout 0", "gave up with 0 of 2 ready")
		c := r.start("wait").says("0 of 2 ready")
		r.m[0].Offer(8)
		r.m[1].Offer(8)
		c.ends(0)
	}},
	{"a node that comes back without its GPUs halts the roll", 2, func(r *rig) {
		r.oci.OnAction(func(id, action string) {
			r.m[0].Offer(0)
			r.power(id, action)
		})
		r.run(1, reboot+" --timeout 10s", "{0} .*FAILED: after 10s: the Node offers pods none")
		r.stands(rebooted+" cordoned marked", "marked")
		r.oci.OnAction(r.power)
		r.m[0].Offer(8)
		r.run(0, reboot)
		r.stands(rebooted, rebooted)
	}},
	{"a fleet without a device plugin is still rolled, one node at a time", 2, func(r *rig) {
		r.m[0].Offer(0)
		r.m[1].Offer(0)
		r.run(0, reboot, "^note +2 .*does not offer its GPUs", "^done +2 .*it is not ready")
		r.stands(rebooted, rebooted)
		r.hadOut(1)
	}},
	{"a node that offers no GPUs counts against the limit", 2, func(r *rig) {
		r.m[1].Offer(0)
		c := r.start(reboot).says("waiting: {1} unavailable for other reasons")
		r.stands("marked", rebooted)
		r.m[1].Offer(8)
		c.ends(0)
		r.stands(rebooted, rebooted)
	}},
}
