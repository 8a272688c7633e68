package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"okenode/test/cluster"
	"okenode/test/lab/process"
	"okenode/test/standin/oci"
)

const plugin = bin + "kubectl-okenode"

// command knows of no cluster or cloud but the fleet's.
func (f machines) command(b *testing.B, home, program string, args ...string) *exec.Cmd {
	cmd := process.Command(b.Context(), program, args...)
	cmd.Env = slices.Concat(f.Env, []string{"HOME=" + home})
	return cmd
}

// status takes turns between the plugin and kubectl, which writes to /dev/null and has its discovery cached.
// One node in a hundred has a fault. The small fleet has an API server of its own.
func (f machines) status(b *testing.B) {
	const rounds = 7
	kubectl, err := cluster.Program(b.Context(), "kubectl")
	must(b, err)
	small, home := startFleet(b, smallSize), b.TempDir()
	for _, f := range []machines{f, small} {
		for i := 0; i < len(f.Machines); i += 100 {
			f.Machines[i].Set("gpu.xid", f.Xid79)
			for !f.Machines[i].Reported() {
				time.Sleep(50 * time.Millisecond)
			}
		}
	}
	timeStatus := func(f machines) time.Duration {
		cmd, began := f.command(b, home, plugin, "status"), time.Now()
		out, err := cmd.CombinedOutput()
		took, faulty := time.Since(began), len(f.Machines)/100
		text := strings.Join(strings.Fields(string(out)), " ")
		if !strings.Contains(text, fmt.Sprintf("Need a person: %d ", faulty)) || !strings.Contains(text, fmt.Sprintf(" %d ", len(f.Machines)-faulty)) {
			b.Fatalf("status ended with %v:\n%s", err, out)
		}
		return took
	}
	var ours, theirs, few []time.Duration
	for range rounds + 1 { // the first warms up
		ours, few = append(ours, timeStatus(f)), append(few, timeStatus(small))
		began := time.Now()
		must(b, f.command(b, home, kubectl, "get", "nodes", "-o", "json").Run())
		theirs = append(theirs, time.Since(began))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours[1:]), "status-ms")
	b.ReportMetric(median(theirs[1:]), "kubectl-ms")
	b.ReportMetric(median(few[1:]), "status-100-ms")
	b.ReportMetric(median(ours[1:])/median(theirs[1:]), "x-kubectl")
	b.ReportMetric(median(ours[1:])/median(few[1:])*smallSize/fleetSize, "x-linear")
}

// BenchmarkFleetRoll kills a roll while it marks the Nodes, and then at a seeded moment after every nine reboots, and runs it again each time.
func BenchmarkFleetRoll(b *testing.B) {
	const limit, kills, mark = 5, 10, "okenode.io/roll"
	f, home, random := startFleet(b, smallSize), b.TempDir(), rand.New(rand.NewPCG(1, 2))
	for _, m := range f.Machines {
		m.AddPod("train", "Job")
		m.AddPod("serve", "ReplicaSet")
	}
	reboot := func() *exec.Cmd {
		return f.command(b, home, plugin, "reboot", "--all", "--max-unavailable", fmt.Sprint(limit), "--yes", "-o", "json")
	}
	began := time.Now()
	for kill := range kills {
		var said bytes.Buffer
		cmd := reboot()
		cmd.Stderr = &said
		must(b, cmd.Start())
		if kill == 0 {
			f.Await("a mark", func() bool { return f.Machines[0].Node().Annotations[mark] != "" })
		} else {
			f.Await("more reboots", func() bool { return f.OCI.Calls(oci.InstanceAction) >= kill*smallSize/(kills+1) })
			time.Sleep(time.Duration(random.Int64N(int64(time.Second))))
		}
		must(b, cmd.Process.Kill())
		if err := cmd.Wait(); cmd.ProcessState.Exited() {
			b.Fatalf("the roll ended with %v before it was killed:\n%s", err, process.Tail(said.String()))
		}
	}
	out, err := process.Output(reboot())
	must(b, err)
	took := time.Since(began)

	var plan struct {
		Nodes []struct{ Outcome, Why string }
	}
	must(b, json.Unmarshal([]byte(out), &plan))
	earlier := 0
	for _, n := range plan.Nodes {
		if n.Why != "" {
			earlier++
		}
	}
	b.Logf("the runs that were killed finished %d nodes of %d", earlier, len(plan.Nodes))
	reboots := 0
	for _, m := range f.Machines {
		node, err := f.Client.CoreV1().Nodes().Get(b.Context(), m.Name, metav1.GetOptions{})
		must(b, err)
		actions := f.OCI.Actions(m.Instance)
		if reboots += len(actions); len(actions) != 1 || m.Boots() != 1 || node.Spec.Unschedulable || node.Annotations[mark] != "" {
			b.Errorf("%s had %v and %d boots, and is left with %+v and the mark %q", m.Name, actions, m.Boots(), node.Spec, node.Annotations[mark])
		}
	}
	if f.MostOut() > limit || len(f.Harmed()) > 0 {
		b.Errorf("%d were out at once, and the harm is %q", f.MostOut(), f.Harmed())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(f.MostOut()), "most-out")
	b.ReportMetric(float64(reboots)/smallSize, "reboots/node")
	b.ReportMetric(kills, "kills")
	b.ReportMetric(took.Seconds(), "roll-s")
}
