package upgrade

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"okenode/agent/config"
	"okenode/agent/oneshot"
	"okenode/agent/service"
	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

func (n *node) upgrade(to string, downgrade bool) *step.Runner {
	n.Config.Cluster.KubernetesVersion = to
	file := step.File{Path: config.DefaultPath, Content: "cluster: {kubernetesVersion: " + to + "}\n", Lasting: true}
	return Upgrade{Config: n.Config, File: file, Downgrade: downgrade}.Runner(n.Host.Host)
}

func (n *node) askUpgrade() { n.RunSteps(n.upgrade("1.34.3", false)) }

func TestARefusedUpgradeChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		setup    func(*node)
		to, want string
	}{
		"ahead of the control plane": {(*node).AsItIs, "1.99.0", "VersionSkew"},
		"too far behind it":          {(*node).AsItIs, "1.20.0", "VersionSkew"},
		"an older patch":             {(*node).AsItIs, "1.33.1", "Downgrade"},
		"not cordoned":               {(*node).Uncordon, "1.34.3", "NotDrained"},
		"a pod":                      {(*node).AddPod, "1.34.3", "NotDrained"},
		"a deleted Node":             {(*node).DeleteNode, "1.34.3", "has been deleted"},
		"a refused credential":       {(*node).Expire, "1.34.3", "DrainUnconfirmed"},
		"no node":                    {(*node).LoseCredential, "1.34.3", "NotJoined"},
		"a node that is leaving":     {func(n *node) { n.WriteFile(service.LeftFile.Path, "{}") }, "1.34.3", "NotJoined"},
		"no config":                  {func(n *node) { n.Remove(config.DefaultPath) }, "1.34.3", "NoConfig"},
		"a step that only observes":  {func(n *node) { n.Config.Steps = map[string]step.Mode{"packages": step.Observe} }, "1.34.3", "StepOff"},
		"back, as dpkg starts":       {func(n *node) { n.askUpgrade(); n.Units[step.JobUnit("packages")] = host.Unit{State: "activating"} }, "1.33.4", "Downgrade"},
		"back, once unpacked":        {func(n *node) { n.askUpgrade(); n.Install("1.34.3", "unpacked") }, "1.33.4", "Downgrade"},
		"back, once installed":       {func(n *node) { n.askUpgrade(); n.Install("1.34.3", "installed") }, "1.33.4", "Downgrade"},
	} {
		t.Run(name, func(t *testing.T) {
			n := drainedNode(t)
			c.setup(n)
			n.Refuses(n.upgrade(c.to, false), c.want)
		})
	}
}

func TestAnUpgradeIsAskedOfTheDaemonOnceAndRestartsNothingElse(t *testing.T) {
	for name, c := range map[string]struct {
		setup func(*node)
		to    string
		want  upgrade.Request
	}{
		"up":                            {(*node).AsItIs, "1.34.3", upgrade.Request{Versioned: host.V1, To: "1.34.3"}},
		"under the daemon's own cordon": {(*node).CordonForAFault, "1.34.3", upgrade.Request{Versioned: host.V1, To: "1.34.3"}},
		"down, as meant":                {(*node).AsItIs, "1.33.1", upgrade.Request{Versioned: host.V1, To: "1.33.1", Downgrade: true}},
		"calling one off":               {func(n *node) { n.askUpgrade(); n.Uncordon(); n.Changing = nil }, "1.33.4", upgrade.Request{}},
	} {
		t.Run(name, func(t *testing.T) {
			n := drainedNode(t)
			c.setup(n)
			runner := n.upgrade(c.to, c.want.Downgrade)
			if dry := n.Plan(runner.Graph.Steps()...)[0]; dry.State != result.Pending || len(dry.Changes) != 1 {
				t.Errorf("a dry run shows %+v", dry)
			}
			res := n.RunSteps(runner).Steps[0]
			if got, _ := upgrade.Asked(n.Host.Host, c.to); res.State != result.OK || got != c.want || !strings.Contains(n.Text(config.DefaultPath), c.to) ||
				!slices.Equal(n.Changing, []string{"systemctl stop " + service.Unit, "systemctl restart " + service.Unit}) {
				t.Errorf("got %+v and %+v after %q", res.Finding, got, n.Changing)
			}
			n.Unchanged("asking again", func() {
				if r := n.RunSteps(n.upgrade(c.to, false)); r.Bad() {
					t.Errorf("asking again gives %+v", r.Steps)
				}
			})
		})
	}
}

func TestTheVersionThatRunsNeedsNoDrain(t *testing.T) {
	n := drainedNode(t)
	n.Uncordon()
	n.Unchanged("an upgrade to the same version", func() {
		if res := n.RunSteps(n.upgrade("1.33.4", false)).Steps[0]; res.State != result.OK || !strings.Contains(res.Message, "already") {
			t.Errorf("got %+v", res.Finding)
		}
	})
}

func TestAnUpgradeWaitsOnceTheNodeCanGetAPod(t *testing.T) {
	n := drainedNode(t)
	n.askUpgrade()
	workload := oneshot.Runner(n.Host.Host, n.Config, instance.Instance{}).Workload
	for _, c := range []struct {
		change func()
		want   string
	}{
		{n.AsItIs, ""},
		{n.Uncordon, "1 containers run, such as the one under conmon (pid 7)"},
		{func() { n.Remove("/proc/7") }, "the Node is not known to be drained"},
		{func() { n.Remove(upgrade.RequestFile.Path) }, ""},
	} {
		c.change()
		if got := workload(t.Context()); got != c.want {
			t.Errorf("the workload is %q, want %q", got, c.want)
		}
	}
}

func TestAnOracleLinuxNodeIsUpgradedOnlyFromARepository(t *testing.T) {
	n := drainedNode(t)
	n.Remove("/var/lib/dpkg")
	n.WriteFile("/etc/os-release", "ID=ol\nVERSION_ID=8.10\n")
	n.On("rpm --query", fakehost.Say(""))
	n.Refuses(n.upgrade("1.34.3", false), "NoRepository")
	if res := n.RunSteps(n.upgrade("1.33.4", false)).Steps[0]; res.State != result.OK || !strings.Contains(res.Message, "already") {
		t.Errorf("got %+v", res.Finding)
	}

	n.Config.Repos.Mirrors = []string{"http://mirror.invalid/rpm"}
	n.Refuses(n.upgrade("1.34.3", false), "UnsignedHTTPMirror")

	n.Config.Repos.Mirrors = []string{"https://mirror.invalid/rpm"}
	n.askUpgrade()
	if _, asked := upgrade.Asked(n.Host.Host, "1.34.3"); !asked {
		t.Error("the daemon has not been asked")
	}
}

func TestAnUpgradeGoesAheadUnderTheDaemonsOwnCordon(t *testing.T) {
	n := drainedNode(t)
	n.CordonForAFault()
	n.askUpgrade()
	if got := oneshot.Runner(n.Host.Host, n.Config, instance.Instance{}).Workload(t.Context()); got != "" {
		t.Errorf("the daemon waits: %s", got)
	}
}

func TestNoUpgradeIsAskedIfTheCordonLiftsAsTheDaemonStops(t *testing.T) {
	n := drainedNode(t)
	n.CordonForAFault()
	n.Once("systemctl stop "+service.Unit, func([]string) (string, error) { n.Uncordon(); return "", nil })
	res := n.RunSteps(n.upgrade("1.34.3", false)).Steps[0]
	if res.Reason != "NotDrained" || n.Exists(upgrade.RequestFile.Path) || strings.Contains(n.Text(config.DefaultPath), "1.34.3") {
		t.Errorf("got %+v, and the config %q", res.Finding, n.Text(config.DefaultPath))
	}
	if !n.Live(service.Unit) {
		t.Error("the daemon stays stopped")
	}
}

func TestAJoinCannotDropAnUnfinishedUpgrade(t *testing.T) {
	n := drainedNode(t)
	n.askUpgrade()
	n.Must(CheckJoinKeepsUpgrade(n.Host.Host, n.Config))
	n.Config.Cluster.KubernetesVersion = "1.33.4"
	if err := CheckJoinKeepsUpgrade(n.Host.Host, n.Config); !strings.Contains(fmt.Sprint(err), "--kubernetes-version 1.34.3") {
		t.Errorf("got %v", err)
	}
	n.Remove(upgrade.RequestFile.Path)
	n.Must(CheckJoinKeepsUpgrade(n.Host.Host, n.Config))
}

func TestAnUpgradeThatAnotherCommandCallsOffIsNoSuccess(t *testing.T) {
	n := drainedNode(t)
	for version, reached := range map[string]bool{"1.33.4": true, "1.34.3": false} {
		n.Config.Cluster.KubernetesVersion = version
		if err := (Upgrade{Config: n.Config}).Reached(t.Context(), n.Host.Host); (err == nil) != reached {
			t.Errorf("%s gives %v", version, err)
		}
	}
}
