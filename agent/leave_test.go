package agent

import (
	"context"
	"slices"
	"strings"
	"testing"

	"okenode/agent/report"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/slurm"
	"okenode/bootstrap/step"
	"okenode/bootstrap/tuning"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

func (n *node) leave(l Leave) *step.Runner {
	l.Config, l.By = n.cfg, "ada"
	if l.Checks == nil {
		l.Checks = func(context.Context) []result.Result { return nil }
	}
	return l.Runner(n.Host.Host)
}

// cordonForAFault leaves the Node as the daemon's cordon and then a `kubectl drain` do.
func (n *node) cordonForAFault() {
	n.uncordon()
	n.kubectl("patch", "node", n.name, "--field-manager", "okenode", "--patch",
		`{"metadata": {"annotations": {"okenode.io/cordon": "fault"}}, "spec": {"unschedulable": true}}`)
	n.kubectl("drain", n.name)
	standing, err := nodeOf(n.Host.Host, n.cfg).Look(n.t.Context())
	if err != nil || standing.CordonedBy != "fault" {
		n.t.Errorf("got %+v, %v", standing, err)
	}
}

func (n *node) wantOut(r report.Report) {
	n.t.Helper()
	if slices.ContainsFunc(r.Steps, func(res result.Result) bool { return !res.State.Passes() }) {
		n.t.Errorf("it has not finished: %+v", r.Steps)
	}
	if _, left := Left(n.Host.Host); !left || n.live(service) || n.live(kubeletUnit) || n.Units[kubeletUnit].Enabled || n.Exists(credentialPath) {
		n.t.Errorf("the machine is not out after %q", n.Changing)
	}
}

func TestLeaveChangesNothingWhileAPodCouldBeEnded(t *testing.T) {
	for name, c := range map[string]struct {
		setup func(*node)
		leave Leave
		want  string
	}{
		"not cordoned":                      {(*node).uncordon, Leave{}, "is not cordoned"},
		"a pod":                             {(*node).addPod, Leave{}, "still runs default/train-"},
		"a pod, by force":                   {(*node).addPod, Leave{Force: true}, "NotDrained"},
		"a pod without kubelet":             {func(n *node) { n.addPod(); n.stopKubelet() }, Leave{}, "NotDrained"},
		"a pod of a deleted Node":           {func(n *node) { n.addPod(); n.deleteNode() }, Leave{}, "has been deleted"},
		"a refused credential":              {(*node).expire, Leave{}, "DrainUnconfirmed"},
		"no credential":                     {(*node).loseCredential, Leave{}, "DrainUnconfirmed"},
		"pods but no kubelet or credential": {func(n *node) { n.loseCredential(); n.stopKubelet() }, Leave{}, "DrainUnconfirmed"},
		"another runtime's pods":            {func(n *node) { n.loseCredential(); n.WriteFile("/proc/7/comm", "containerd-shim") }, Leave{}, "DrainUnconfirmed"},
		"a MIG change":                      {func(n *node) { n.WriteFile("/run/okenode/mig.json", "{}") }, Leave{Force: true}, "MIGChangeUnderWay"},
		"an upgrade":                        {(*node).askUpgrade, Leave{}, "upgrading the node to 1.34.3"},
		"no Slurm to go to":                 {(*node).asItIs, Leave{ToSlurm: true}, "NoSlurm"},
	} {
		t.Run(name, func(t *testing.T) {
			n := drainedNode(t)
			c.setup(n)
			n.refuses(n.leave(c.leave), c.want)
		})
	}
}

func TestLeaveTakesTheMachineOutAndDeletesNoData(t *testing.T) {
	const volume = "/var/lib/kubelet/pods/p/volumes/data"
	for name, c := range map[string]struct {
		setup func(*node)
		force bool
		want  string
	}{
		"drained":                 {(*node).asItIs, false, "is drained"},
		"a deleted Node":          {(*node).deleteNode, false, "has been deleted"},
		"unconfirmed, by force":   {(*node).expire, true, "warning (DrainUnconfirmed)"},
		"the daemon's own cordon": {(*node).cordonForAFault, false, "is drained"},
		"an upgrade, by force":    {(*node).askUpgrade, true, "is drained"},
		"nothing runs":            {func(n *node) { n.expire(); n.stopKubelet(); n.Remove("/proc/7") }, false, "neither kubelet nor"},
		"only Podman runs":        {func(n *node) { n.loseCredential(); n.Remove(cluster.KubeletConfig); clear(n.Units) }, false, "NotJoined"},
	} {
		t.Run(name, func(t *testing.T) {
			n := drainedNode(t)
			n.WriteFile(volume, "kept")
			c.setup(n)
			runner := n.leave(Leave{Force: c.force})
			r := n.run(runner)
			if n.wantOut(r); !strings.Contains(report.Describe(r.Steps[0]), c.want) || n.Text(volume) != "kept" {
				t.Errorf("got %+v, and %q in the volume", r.Steps[0].Finding, n.Text(volume))
			}
			n.Unchanged("a second run", func() { n.wantOut(n.run(runner)) })
		})
	}
}

func TestLeaveClearsTheNodeOnlyForReal(t *testing.T) {
	n := drainedNode(t)
	marked := func() bool {
		out, err := api.Kubectl(t.Context(), "get", "node", n.name, "-o", `jsonpath={.metadata.annotations.okenode\.io/phase}`)
		n.must(err)
		return out != ""
	}
	runner := n.leave(Leave{})
	dry := report.New(n.Plan(runner.Steps...), nil)
	for _, name := range []string{"daemon", "node", "kubelet"} {
		if res := dry.Find(name); res.State != result.Pending || len(res.Changes) == 0 {
			t.Errorf("a dry run shows %+v", res)
		}
	}
	if !marked() {
		t.Error("a dry run has cleared the Node")
	}
	if n.wantOut(n.run(runner)); marked() {
		t.Error("the Node keeps our annotation")
	}
}

func TestLeaveGoesOnWhereItStopped(t *testing.T) {
	for _, call := range []string{"stop " + service, "disable", "stop " + kubeletUnit, "stop " + oke.PodSlice, "stop crio.service"} {
		t.Run(call, func(t *testing.T) {
			n := drainedNode(t)
			n.Once("systemctl "+call, fakehost.Exit(1, "no"))
			if r := n.run(n.leave(Leave{})); !r.Bad() || !n.Exists(credentialPath) {
				t.Errorf("it went past the failure: %+v", r.Steps)
			}
			n.wantOut(n.run(n.leave(Leave{})))
		})
	}
}

func TestLeaveSparesANodeThatIsUncordonedAsTheDaemonStops(t *testing.T) {
	n := drainedNode(t)
	n.Once("systemctl stop "+service, func([]string) (string, error) { n.uncordon(); return "", nil })
	res := n.run(n.leave(Leave{})).Find("node")
	if res.Reason != "NotDrained" || !strings.Contains(res.Remedy, "`okenode join` starts the daemon") || len(n.Changing) != 1 {
		t.Errorf("got %+v after %q", res.Finding, n.Changing)
	}
}

func TestAMachineStaysOutUntilItIsStartedAgain(t *testing.T) {
	n := drainedNode(t)
	n.wantOut(n.run(n.leave(Leave{})))
	unit, err := host.ReadFile("../systemd/"+service, 1<<20)
	if left, _ := Left(n.Host.Host); !strings.Contains(left.Message, "ada ran") || !strings.Contains(string(unit), "ConditionPathExists=!"+leftFile.Path+"\n") {
		t.Errorf("got %+v, and the unit %s, %v", left, unit, err)
	}
	m := &step.Machine{Host: n.Host.Host, Systemd: n.Host}
	n.Units[service] = host.Unit{}
	n.Unchanged("a start without the package", func() {
		if err := Start(t.Context(), m); err == nil || !strings.Contains(err.Error(), "is not installed") {
			t.Errorf("got %v", err)
		}
	})
	n.Units[service] = host.Unit{Loaded: true}
	n.must(Start(t.Context(), m))
	if _, left := Left(n.Host.Host); left || !n.live(service) || !n.Units[service].Enabled {
		t.Errorf("the daemon does not run for good after %q", n.Changing)
	}
}

func TestLeaveStartsTheIMEXThatWasMasked(t *testing.T) {
	n := drainedNode(t)
	n.PassOne(tuning.Step{Shape: instance.Shape{Name: "BM.GPU.GB200.4"}})
	n.Units[tuning.IMEX] = host.Unit{Loaded: true, Enabled: true}
	if n.wantOut(n.run(n.leave(Leave{}))); n.Units[tuning.IMEX].State != "active" {
		t.Errorf("calls: %q", n.Calls)
	}
}

func TestSlurmGetsCutGPUsOnlyOnRequest(t *testing.T) {
	for name, c := range map[string]struct {
		layout         string
		leave          Leave
		refused, noted bool
	}{
		"cut":           {"all-1g.10gb", Leave{ToSlurm: true}, true, true},
		"cut, by force": {"all-1g.10gb", Leave{ToSlurm: true, Force: true}, true, true},
		"kept":          {"all-1g.10gb", Leave{ToSlurm: true, KeepMIG: true}, false, true},
		"not for Slurm": {"all-1g.10gb", Leave{}, false, true},
		"whole again":   {"all-disabled", Leave{ToSlurm: true}, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			n := drainedNode(t)
			n.Units[slurm.Unit] = host.Unit{Loaded: true}
			n.WriteFile("/var/lib/okenode/mig-reached.json", `{"version":1,"config":"`+c.layout+`"}`)
			dry := report.New(n.Plan(n.leave(c.leave).Steps[:7]...), nil)
			if drain, notes := dry.Find("drain"), dry.Find("files").Notes; (drain.Reason == "GPUsCut") != c.refused || strings.Contains(strings.Join(notes, ""), "MIG") != c.noted {
				t.Errorf("got %+v, and the notes %q", drain.Finding, notes)
			}
		})
	}
}
