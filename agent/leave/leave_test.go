package leave

import (
	"context"
	"slices"
	"strings"
	"testing"

	"okenode/agent/report"
	"okenode/agent/service"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/slurm"
	"okenode/bootstrap/step"
	"okenode/bootstrap/tuning"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/fakenode"
)

func (n *node) leave(l Leave) *step.Runner {
	l.Config, l.By = n.Config, "ada"
	if l.Checks == nil {
		l.Checks = func(context.Context) []result.Result { return nil }
	}
	return l.Runner(n.Host.Host)
}

func (n *node) wantOut(r report.Report) {
	n.T.Helper()
	if slices.ContainsFunc(r.Steps, func(res result.Result) bool { return !res.State.Passes() }) {
		n.T.Errorf("it has not finished: %+v", r.Steps)
	}
	if _, left := service.Left(n.Host.Host); !left || n.Live(service.Unit) || n.Live(fakenode.KubeletUnit) || n.Units[fakenode.KubeletUnit].Enabled || n.Exists(fakenode.CredentialPath) {
		n.T.Errorf("the machine is not out after %q", n.Changing)
	}
}

func TestLeaveChangesNothingWhileAPodCouldBeEnded(t *testing.T) {
	for name, c := range map[string]struct {
		setup func(*node)
		leave Leave
		want  string
	}{
		"not cordoned":                      {(*node).Uncordon, Leave{}, "is not cordoned"},
		"a pod":                             {(*node).AddPod, Leave{}, "still runs default/train-"},
		"a pod, by force":                   {(*node).AddPod, Leave{Force: true}, "NotDrained"},
		"a pod without kubelet":             {func(n *node) { n.AddPod(); n.StopKubelet() }, Leave{}, "NotDrained"},
		"a pod of a deleted Node":           {func(n *node) { n.AddPod(); n.DeleteNode() }, Leave{}, "has been deleted"},
		"a refused credential":              {(*node).Expire, Leave{}, "DrainUnconfirmed"},
		"no credential":                     {(*node).LoseCredential, Leave{}, "DrainUnconfirmed"},
		"pods but no kubelet or credential": {func(n *node) { n.LoseCredential(); n.StopKubelet() }, Leave{}, "DrainUnconfirmed"},
		"another runtime's pods":            {func(n *node) { n.LoseCredential(); n.WriteFile("/proc/7/comm", "containerd-shim") }, Leave{}, "DrainUnconfirmed"},
		"a MIG change":                      {func(n *node) { n.WriteFile("/run/okenode/mig.json", "{}") }, Leave{Force: true}, "MIGChangeUnderWay"},
		"an upgrade":                        {(*node).askUpgrade, Leave{}, "upgrading the node to 1.34.3"},
		"no Slurm to go to":                 {(*node).AsItIs, Leave{ToSlurm: true}, "NoSlurm"},
	} {
		t.Run(name, func(t *testing.T) {
			n := drainedNode(t)
			c.setup(n)
			n.Refuses(n.leave(c.leave), c.want)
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
		"drained":                 {(*node).AsItIs, false, "is drained"},
		"a deleted Node":          {(*node).DeleteNode, false, "has been deleted"},
		"unconfirmed, by force":   {(*node).Expire, true, "warning (DrainUnconfirmed)"},
		"the daemon's own cordon": {(*node).CordonForAFault, false, "is drained"},
		"an upgrade, by force":    {(*node).askUpgrade, true, "is drained"},
		"nothing runs":            {func(n *node) { n.Expire(); n.StopKubelet(); n.Remove("/proc/7") }, false, "neither kubelet nor"},
		"only Podman runs":        {func(n *node) { n.LoseCredential(); n.Remove(cluster.KubeletConfig); clear(n.Units) }, false, "NotJoined"},
	} {
		t.Run(name, func(t *testing.T) {
			n := drainedNode(t)
			n.WriteFile(volume, "kept")
			c.setup(n)
			runner := n.leave(Leave{Force: c.force})
			r := n.RunSteps(runner)
			if n.wantOut(r); !strings.Contains(report.Describe(r.Steps[0]), c.want) || n.Text(volume) != "kept" {
				t.Errorf("got %+v, and %q in the volume", r.Steps[0].Finding, n.Text(volume))
			}
			n.Unchanged("a second run", func() { n.wantOut(n.RunSteps(runner)) })
		})
	}
}

func TestLeaveClearsTheNodeOnlyForReal(t *testing.T) {
	n := drainedNode(t)
	marked := func() bool {
		out, err := fakenode.API.Kubectl(t.Context(), "get", "node", n.Name, "-o", `jsonpath={.metadata.annotations.okenode\.io/phase}`)
		n.Must(err)
		return out != ""
	}
	runner := n.leave(Leave{})
	dry := report.New(n.Plan(runner.Graph.Steps()...), nil)
	for _, name := range []string{"daemon", "node", "kubelet"} {
		if res := dry.Find(name); res.State != result.Pending || len(res.Changes) == 0 {
			t.Errorf("a dry run shows %+v", res)
		}
	}
	if !marked() {
		t.Error("a dry run has cleared the Node")
	}
	if n.wantOut(n.RunSteps(runner)); marked() {
		t.Error("the Node keeps our annotation")
	}
}

func TestLeaveGoesOnWhereItStopped(t *testing.T) {
	for _, call := range []string{"stop " + service.Unit, "disable", "stop " + fakenode.KubeletUnit, "stop " + oke.PodSlice, "stop crio.service"} {
		t.Run(call, func(t *testing.T) {
			n := drainedNode(t)
			n.Once("systemctl "+call, fakehost.Exit(1, "no"))
			if r := n.RunSteps(n.leave(Leave{})); !r.Bad() || !n.Exists(fakenode.CredentialPath) {
				t.Errorf("it went past the failure: %+v", r.Steps)
			}
			n.wantOut(n.RunSteps(n.leave(Leave{})))
		})
	}
}

func TestLeaveSparesANodeThatIsUncordonedAsTheDaemonStops(t *testing.T) {
	n := drainedNode(t)
	n.Once("systemctl stop "+service.Unit, func([]string) (string, error) { n.Uncordon(); return "", nil })
	res := n.RunSteps(n.leave(Leave{})).Find("node")
	if res.Reason != "NotDrained" || !strings.Contains(res.Remedy, "`okenode join` starts the daemon") || len(n.Changing) != 1 {
		t.Errorf("got %+v after %q", res.Finding, n.Changing)
	}
}

func TestAMachineStaysOutUntilItIsStartedAgain(t *testing.T) {
	n := drainedNode(t)
	n.wantOut(n.RunSteps(n.leave(Leave{})))
	unit, err := host.ReadFile("../../systemd/"+service.Unit, 1<<20)
	if left, _ := service.Left(n.Host.Host); !strings.Contains(left.Message, "ada ran") || !strings.Contains(string(unit), "ConditionPathExists=!"+service.LeftFile.Path+"\n") {
		t.Errorf("got %+v, and the unit %s, %v", left, unit, err)
	}
	m := &step.Machine{Host: n.Host.Host, Systemd: n.Host}
	n.Units[service.Unit] = host.Unit{}
	n.Unchanged("a start without the package", func() {
		if err := service.Start(t.Context(), m); err == nil || !strings.Contains(err.Error(), "is not installed") {
			t.Errorf("got %v", err)
		}
	})
	n.Units[service.Unit] = host.Unit{Loaded: true}
	n.Must(service.Start(t.Context(), m))
	if _, left := service.Left(n.Host.Host); left || !n.Live(service.Unit) || !n.Units[service.Unit].Enabled {
		t.Errorf("the daemon does not run for good after %q", n.Changing)
	}
}

func TestLeaveStartsTheIMEXThatWasMasked(t *testing.T) {
	n := drainedNode(t)
	n.PassOne(tuning.Step{Shape: instance.Shape{Name: "BM.GPU.GB200.4"}})
	n.Units[tuning.IMEX] = host.Unit{Loaded: true, Enabled: true}
	if n.wantOut(n.RunSteps(n.leave(Leave{}))); n.Units[tuning.IMEX].State != "active" {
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
			dry := report.New(n.Plan(n.leave(c.leave).Graph.Steps()[:7]...), nil)
			if drain, notes := dry.Find("drain"), dry.Find("files").Notes; (drain.Reason == "GPUsCut") != c.refused || strings.Contains(strings.Join(notes, ""), "MIG") != c.noted {
				t.Errorf("got %+v, and the notes %q", drain.Finding, notes)
			}
		})
	}
}
