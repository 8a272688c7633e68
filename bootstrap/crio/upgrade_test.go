package crio

import (
	"context"
	"strings"
	"testing"

	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/crioconf"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

// runcNode runs a container under runc, the default of CRI-O's earlier package, and is being upgraded.
func runcNode(t *testing.T) *node {
	n := joinedNode(t, "available")
	n.WriteFile(packaged, defaultRuntime("runc")+runcTable("/run/runc"))
	n.shutDown()
	expect(t, n.gate(), "ok", "")
	n.startServices()
	n.runContainer()
	n.answerWith(defaultRuntime("runc") + runcTable("/run/runc") +
		table("nvidia", nvidia, conmon) + "runtime_type = 'oci'\nruntime_root = '/run/runc'\n")
	request := upgrade.Request{Versioned: host.V1, To: n.step.Cluster.KubernetesVersion}
	if err := upgrade.RequestFile.Save(&step.Machine{Host: n.Host.Host}, request); err != nil {
		t.Fatal(err)
	}
	return n
}

func runcTable(root string) string {
	return table("runc", runc, conmon) + "runtime_root = '" + root + "'\n"
}

// join is the step that restarts CRI-O for the upgrade.
func (n *node) join() result.Result {
	credential, _ := n.step.Kubelet.Credential()
	n.step.Cluster.CA = string(credential.CA)
	return n.PassOne(&oke.Step{
		Cluster: n.step.Cluster, Kubelet: n.step.Kubelet, CheckRestart: n.step.CheckRestart,
		KubeletVersion: func(context.Context) (string, error) { return "v1.34.2", nil },
	})
}

func TestAnUpgradeKeepsTheRunningDefaultUntilTheBoot(t *testing.T) {
	crunTable := table("crun", crun, conmon) + "runtime_root = '/run/crun'\n"
	for name, c := range map[string]struct{ packaged, defaultAfter, rootAfter string }{
		"a new default":           {defaultRuntime("crun") + crunTable + runcTable("/run/runc"), "crun", "/run/crun"},
		"CRI-O's own new default": {crunTable + runcTable("/run/runc"), "", "/run/crun"},
		"no more runc handler":    {defaultRuntime("crun") + crunTable, "crun", "/run/crun"},
		"a new root":              {defaultRuntime("runc") + runcTable("/run/new"), "runc", "/run/new"},
	} {
		t.Run(name, func(t *testing.T) {
			n := runcNode(t)
			n.WriteFile(packaged, c.packaged)
			if n.step.CheckRestart(t.Context(), n.Host.Host) == nil {
				t.Error("a restart with the package's files counts as safe")
			}
			expect(t, n.pass(), isPending, "")
			n.wantRouting("runc", "/run/runc")
			if err := n.step.CheckRestart(t.Context(), n.Host.Host); err != nil {
				t.Error(err)
			}
			n.startServices()
			n.Unchanged("a second pass", func() { expect(t, n.pass(), isPending, "") })

			n.shutDown()
			expect(t, n.gate(), "ok", "")
			n.wantRouting(c.defaultAfter, c.rootAfter)
		})
	}
}

func TestAnUpgradeIsBlockedWhereTheRoutingCannotBeKept(t *testing.T) {
	const later = crioconf.DropInDir + "/60-site.conf"
	n := runcNode(t)
	n.WriteFile(later, defaultRuntime("crun")+table("crun", crun, conmon))
	expect(t, n.pass(), isPending, "")
	res := n.join()
	expect(t, res, "blocked RuntimeChangePending", "is runc and should be crun")
	if len(n.Called("systemctl restart")) > 0 || !strings.Contains(res.Remedy, "Reboot") {
		t.Errorf("got the remedy %q after %q", res.Remedy, n.Calls)
	}

	n.Remove(later)
	n.On("oke bootstrap", fakehost.Say(""))
	if res := n.join(); len(n.Called(restart)) != 1 {
		t.Errorf("once the edit is undone, got %+v after %q", res, n.Calls)
	}
}

func TestCopiedMonitorVariablesAreForRootAlone(t *testing.T) {
	h, s := machine(t)
	h.WriteFile(packaged, h.Text(packaged)+"\nmonitor_env = ['A=S3CRET']\n")
	for _, change := range h.PlanOne(s).Changes {
		if strings.Contains(change.Diff, "S3CRET") {
			t.Errorf("the plan shows %s", change.Diff)
		}
	}
	h.PassOne(s)
	if file := h.Tree()[dropInPath]; !strings.HasPrefix(file, "-rw------- ") || !strings.Contains(file, "S3CRET") {
		t.Errorf("got %s", file)
	}
}
