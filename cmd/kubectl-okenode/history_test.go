//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"okenode/agent/console"
	"okenode/agent/fleet"
	"okenode/agent/fleet/history"
	"okenode/agent/fleet/ledger"
	"okenode/agent/fleet/park"
	"okenode/bootstrap/slurm"
	"okenode/cmd/kubectl-okenode/internal/output"
	"okenode/test/standin/oci"
)

// parkFirst breaks the first machine, and parks it as a repair would.
func (r *rig) parkFirst() {
	r.m[0].Set("gpu.xid", r.fleet.Xid79)
	read := func() fleet.Machine { return fleet.Read(r.node(r.m[0])).Judged(time.Now()) }
	r.settle()
	client, err := kubernetes.NewForConfig(&rest.Config{Host: r.server + "/okenode-roll", QPS: -1})
	must(r.T, err)
	parker := park.Parker{Ledger: ledger.New(client), Client: client}
	_, err = parker.Park(r.Context(), read(), park.Request{
		ID: "repair", Why: "it \x1b[2Jcame back", Rungs: []history.Rung{{Name: "reboot", At: time.Now(), Result: "still failing"}},
	})
	must(r.T, err)
}

func (r *rig) unjoined(name string, instance oci.Instance, lines ...string) {
	instance.ID, instance.DisplayName = spare+name, name
	r.oci.AddInstance(instance)
	r.oci.SetConsole(instance.ID, strings.Join(lines, "\r\n"))
}

var remembering = []behaviour{
	{"the history and the ticket outlive the Node", 2, func(r *rig) {
		r.run(0, "history", "^No fault is on record")
		r.run(0, "ticket", "^No node has been parked")
		r.parkFirst()
		hostSerial, gpuSerial := r.m[0].HostSerial(), r.m[0].GPUs()[0].Serial
		c := r.run(0, "history --since 7d", `^Faults: 1 \(.*1 parked.*1 still out`, `Z +{0} +{h0} +Xid79 +reboot +parked `, "!{1} ")
		r.Log("\n" + c.printed())
		r.run(0, "history {h1}", "^No fault is on record")
		r.run(1, "history gpu999", "no node, host, instance or serial is called gpu999")
		r.run(2, "history --since yesterday", "--since")
		r.run(2, "history --by rack", "--by")

		r.patch(r.m[0], `{"metadata":{"labels":{"rig":null}}}`) // to the program, it is deleted
		r.run(0, "history {h0} --by host", "^"+hostSerial+" +1 .* {0} +Xid79$")
		var shown output.History
		must(r.T, json.Unmarshal([]byte(r.run(0, "history -o json "+hostSerial).stdout.String()), &shown))
		if len(shown.Faults) != 1 || shown.Faults[0].Outcome != history.Removed || len(shown.ByGPU) != 1 {
			r.Errorf("got %+v", shown)
		}
		r.run(0, "ticket", "^{0} +{h0} +"+hostSerial+" .* parked +it came back$")
		c = r.run(0, "ticket {h0}", "^Instance: {i0}$", "^Finding: .*Xid79", "^GPU: .*serial="+gpuSerial, "^Tried: reboot .*still failing$", "!\x1b")
		r.Log("\n" + c.printed())
		r.run(1, "ticket {1}", "no ticket is saved for {1}")
		r.run(2, "ticket gpu[1-2]", "takes one node")
	}},
	{"the history and the ticket follow a host that repair replaces", 1, func(r *rig) {
		m := r.m[0]
		r.oci.AddPool("pool", m.Instance)
		m.Set("gpu.xid", r.fleet.Xid(64, 0))
		r.settle()
		r.run(1, repairNow, "HostTagged")
		r.run(0, "ticket {0}", "^Unhealthy-host tag: set$", "^Finding: .*Xid64")
		const replace = repairNow + " --replace-hosts --allow-local-disk-loss"
		r.run(1, replace, "HostTerminating")
		if done := strings.Join(r.oci.DeedsOn(m.Instance), " "); done != "TAG DETACH TERMINATE" {
			r.Errorf("OCI has done %s", done)
		}
		r.oci.SetState(m.Instance, "TERMINATED")
		r.run(1, replace, "its Node cannot be deleted.*kubectl delete node") // which the shipped role does not allow
		r.patch(m, `{"metadata":{"labels":{"rig":null}}}`)
		r.run(0, "history", `^Faults: 1 \(.*1 parked, 1 replaced, 0 still out`)
	}},
	{"the history shows a fault that nobody has stored and writes nothing", 1, func(r *rig) {
		r.refuse.Store(new(func(request *http.Request) bool { return request.Method != http.MethodGet }))
		r.m[0].Set("gpu.xid", r.fleet.Xid79)
		r.settle()
		r.run(0, "history", "Xid79 +- +still out")
		stored, err := r.fleet.Client.CoreV1().ConfigMaps(r.pool).List(r.Context(), metav1.ListOptions{})
		if must(r.T, err); len(stored.Items) > 0 {
			r.Errorf("it has written %v", stored.Items)
		}
	}},
	{"a machine that never joined is explained by its console", 1, func(r *rig) {
		inSlurm := "okenode: slurm blocked (" + slurm.ReasonSlurmActive.Code + "): slurmd is active"
		hasData := "okenode: storage blocked (DiskHasData): nvme0n1 has \x1b[2Jext4. Remedy: Adopt it."
		r.unjoined("waits", oci.Instance{}, inSlurm)
		r.unjoined("drains", oci.Instance{}, "okenode: slurm waiting ("+slurm.ReasonSlurmJobsRunning.Code+"): job 41")
		r.unjoined("returned", oci.Instance{}, hasData, "okenode: "+console.ReturnedToSlurm)
		r.unjoined("untouched", oci.Instance{}, "[  OK  ] Started \x1b[0;1;39mSlurm node daemon\x1b[0m.")
		r.unjoined("tagged", oci.Instance{FreeformTags: map[string]string{"controller_name": "hpc"}})
		r.unjoined("left", oci.Instance{}, "okenode: "+console.Left)
		r.run(0, "status --compartment {compartment}", `^NotJoined +InSlurm +5 `, `^NotJoined +LeftCluster +1 +left$`, "!Need a person")

		r.unjoined("stuck", oci.Instance{FreeformTags: map[string]string{"controller_name": "hpc"}}, inSlurm, "okenode: "+console.Started, hasData)
		r.unjoined("bare", oci.Instance{}, "login:")
		r.run(1, "status stuck bare --compartment {compartment}", "^Need a person: 2", "no line of okenode's")
		r.run(0, "describe stuck --compartment {compartment}", `^State +NotJoined +DiskHasData$`,
			`^Why +its serial console says: storage blocked \(DiskHasData\): nvme0n1 has .*ext4$`, `^Remedy +Adopt it\.$`, "!\x1b")
		r.unjoined("uninstalled", oci.Instance{}, "Started Slurm node daemon.", "sh[812]: okenode-install: cannot download the package; trying again")
		r.run(0, "describe uninstalled --compartment {compartment}", `^Why .*okenode-install failed: cannot download the package`,
			"ssh uninstalled sudo journalctl -u okenode-install")
		if left := r.oci.Captures(); len(left) > 0 {
			r.Errorf("OCI keeps %q", left)
		}
		r.oci.Revoke(oci.ConsoleHistories)
		r.run(1, "status waits --compartment {compartment}", `^NotJoined +NoNode`, "^warning: .*manage console-histories")
		for i := range 2 * consolesAtOnce {
			r.unjoined(fmt.Sprint("more", i), oci.Instance{})
		}
		before := r.oci.Calls(oci.ListConsoleHistories)
		r.run(1, "status --compartment {compartment}", "^warning: for 41 of the 41 ")
		if calls := r.oci.Calls(oci.ListConsoleHistories) - before; calls > consolesAtOnce {
			r.Errorf("OCI was asked %d times for what it had refused", calls)
		}
	}},
}
