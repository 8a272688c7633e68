package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"okenode/bootstrap/crio"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/repos"
	"okenode/bootstrap/slurm"
	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/standin/kubelet"
)

const (
	download = "apt-get install --download-only"
	install  = "apt-get install -o Dpkg"
	archive  = "/var/cache/okenode/archives/node.deb"
	dropIn   = "/etc/crio/crio.conf.d/50-okenode.conf"
)

func TestWhatCannotBeTakenBackComesAfterTheDownload(t *testing.T) {
	// Only these steps are compared, so that a new step needs no edit here.
	pinned := strings.Fields("slurm repos download storage tuning packages runtime mig cdi join")
	isOther := func(name string) bool { return !slices.Contains(pinned, name) }
	const rest = " tuning<slurm packages<download,storage runtime<packages mig<slurm cdi<mig join<cdi,runtime,tuning"
	for name, c := range map[string]struct {
		handOver bool
		wipe     []string
		want     string
	}{
		"plain":       {false, nil, "slurm< repos<slurm download<repos storage<slurm"},
		"a wipe":      {false, []string{"S1"}, "slurm< repos<slurm download<repos storage<download,slurm"},
		"a hand-over": {true, nil, "repos< download<repos slurm<download storage<slurm"},
		"both":        {true, []string{"S1"}, "repos< download<repos slurm<download storage<download,slurm"},
	} {
		var s Settings
		s.Slurm.HandOver, s.Storage.Wipe = c.handOver, c.wipe
		graph := Steps(fakehost.New(t, nil).Host, s, instance.Instance{}, instance.Shape{}, Observers{})
		var got []string
		for _, each := range graph.Steps() {
			if !isOther(each.Name) {
				needs := slices.DeleteFunc(slices.Sorted(slices.Values(each.Needs)), isOther)
				got = append(got, each.Name+"<"+strings.Join(needs, ","))
			}
		}
		if strings.Join(got, " ") != c.want+rest {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestTheDownloadBeginsDuringTheFirstLookAtTheDisksAndGPUs(t *testing.T) {
	m := newMachine(t)
	m.settings.Steps, m.settings.Cluster.KubernetesVersion = nil, "1.34.2"
	downloading, begin := context.WithCancel(t.Context())
	m.On(download, func([]string) (string, error) {
		begin()
		return "", nil
	})
	slowLook := step.PlanFunc(func(context.Context, *host.Host) (step.Plan, error) {
		if host.Sleep(downloading, time.Minute) {
			t.Error("the download waits for the look")
		}
		return step.Plan{}, errors.New("the test ends here")
	})
	steps := m.runner().Graph.Steps()
	for i, each := range steps {
		if slices.Contains([]string{"storage", "mig", "cdi"}, each.Name) {
			steps[i].Planner = slowLook
		}
	}
	m.Runner(steps...).Pass(t.Context())
	m.did("apt-get update", download)
}

// machine has Oracle's package for 1.33.4, no local disks, and a cluster that cannot be reached.
type machine struct {
	*fakehost.Host
	t        *testing.T
	settings Settings
	// runs and fault are the cluster's answer about the Node.
	runs  string
	fault error
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, runs: "v1.33.4", Host: fakehost.New(t, map[string]string{"/etc/os-release": "ID=ubuntu\nVERSION_CODENAME=jammy\n"})}
	m.settings = Settings{
		Cluster: cluster.Settings{Endpoint: "127.0.0.1", KubernetesVersion: "1.33.4"},
		Repos:   repos.Settings{Mirrors: []string{"https://mirror.invalid/kubernetes-{minor}"}},
		Runtime: crio.Settings{NVIDIA: "default"},
		Steps:   map[string]step.Mode{"storage": step.Off},
	}
	m.installed("1.33.4")
	for _, command := range []string{"apt-get update", "apt-get install --simulate", "crio", "oke bootstrap"} {
		m.On(command, fakehost.Say(""))
	}
	m.On("apt-get install --print-uris", func([]string) (string, error) {
		if m.Exists(archive) {
			return "", nil
		}
		return "'https://mirror.invalid/node.deb' node.deb 1\n", nil
	})
	m.On(download, func([]string) (string, error) {
		m.WriteFile(archive, "deb")
		return "", nil
	})
	m.On(install, func([]string) (string, error) {
		m.installed(m.settings.Cluster.KubernetesVersion)
		return "", nil
	})
	return m
}

// newNode is one that okenode has joined, or that Oracle's scripts have.
func newNode(t *testing.T, ours bool) *machine {
	m := newMachine(t)
	for _, unit := range oke.Units {
		m.Units[unit] = host.Unit{Loaded: true, Enabled: true, State: "active"}
	}
	kubelet.Join(t, m.Host)
	if ours {
		m.settings.Cluster.CA = kubelet.Certificate(t, "cluster")
		m.PassOne(step.PlanFunc(func(ctx context.Context, h *host.Host) (plan step.Plan, err error) {
			err = oke.Hold(ctx, h, &plan)
			return plan, err
		}))
		m.pass()
		m.Changing = nil
	}
	return m
}

func (m *machine) installed(version string) {
	m.WriteFile("/var/lib/dpkg/status", "Package: oci-oke-node-all-"+version+"\nStatus: install ok installed\n")
}

func (m *machine) ask(request upgrade.Request) {
	m.t.Helper()
	request.Versioned, m.settings.Cluster.KubernetesVersion = host.V1, request.To
	if err := upgrade.RequestFile.Save(&step.Machine{Host: m.Host.Host}, request); err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) runner() *step.Runner {
	return m.Runner(Steps(m.Host.Host, m.settings, instance.Instance{}, instance.Shape{}, Observers{
		Health:         func(context.Context) []result.Result { return nil },
		KubeletVersion: func(context.Context) (string, error) { return m.runs, m.fault },
	}).Steps()...)
}

// expect takes each step that is neither ok, skipped nor behind another, as in "join blocked WrongCA".
func (m *machine) expect(results []result.Result, want ...string) {
	m.t.Helper()
	var got []string
	for _, res := range results {
		if !slices.Contains([]result.State{result.OK, result.Skipped, result.Pending}, res.State) {
			got = append(got, fmt.Sprint(res.Name, " ", res.State, " ", res.Reason))
		}
	}
	if !slices.Equal(got, want) {
		m.t.Fatalf("got %q, want %q\n%+v", got, want, results)
	}
}

func (m *machine) pass(want ...string) {
	m.t.Helper()
	m.expect(m.runner().Pass(m.t.Context()), want...)
}

// did compares the start of each changing call since the last time.
func (m *machine) did(want ...string) {
	m.t.Helper()
	if !slices.EqualFunc(m.Changing, want, strings.HasPrefix) {
		m.t.Errorf("the calls are %q, want %q", m.Changing, want)
	}
	m.Changing = nil
}

func TestSlurmKeepsANodeThatCannotJoin(t *testing.T) {
	for mode, verdict := range map[step.Mode]string{step.Manage: "slurm waiting PreflightFailed", step.Observe: "slurm blocked SlurmActive"} {
		m := newMachine(t)
		m.settings.Slurm.HandOver, m.settings.Steps["slurm"] = true, mode
		m.Units[slurm.Unit] = host.Unit{Loaded: true, Enabled: true, State: "active"}
		m.WriteFile("/proc/sys/kernel/hostname", "gpu-1")
		m.On("scontrol --all", fakehost.Say("NodeName=gpu-1 NodeHostName=gpu-1 State=MIXED\n"))
		m.On("scontrol show config", fakehost.Say(""))
		m.On("squeue", fakehost.Say(""))
		m.pass(verdict, "join blocked InvalidConfig")
		m.did()
	}
}

func TestNodeOfOraclesScriptsIsTakenOverWithNothingRestarted(t *testing.T) {
	const undone = "runtime warning TakenOver"
	for name, c := range map[string]struct {
		prepare func(*machine)
		want    []string
	}{
		"all set up": {func(m *machine) {
			m.WriteFile("/etc/crio/crio.conf.d/11-default.conf", "[crio.image]\nshort_name_mode = 'disabled'\n")
		}, nil},
		"a setting lacks": {func(*machine) {}, []string{undone}},
		"CRI-O is starting": {func(m *machine) {
			m.Units["crio.service"] = host.Unit{Loaded: true, State: "activating"}
		}, []string{undone}},
		"the credential is unreadable": {func(m *machine) { m.WriteFile("/etc/kubernetes/kubelet.conf", "damaged") }, []string{undone, "join unknown CannotPlan"}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newNode(t, false)
			m.settings.Cluster.KubernetesVersion = "1.34.2"
			m.installed("1.34.2")
			c.prepare(m)
			m.pass(c.want...)
			m.did()
			if m.Exists(dropIn) || oke.Ours(m.Host.Host) || m.Exists("/etc/oke") {
				t.Errorf("the next boot differs: %q", m.Tree())
			}
		})
	}
}

func TestEditingTheVersionChangesNothingOnANode(t *testing.T) {
	for _, ours := range []bool{true, false} {
		m := newNode(t, ours)
		m.pass()
		m.settings.Cluster.KubernetesVersion = "1.34.2"
		m.Unchanged("an edit", func() { m.pass("packages warning VersionDiffers") })
	}
}

func TestUpgradeDownloadsInstallsRestartsAndConfirms(t *testing.T) {
	for rejoin, ours := range map[string]bool{"oke bootstrap": true, "systemctl restart oke.service": false} {
		t.Run(rejoin, func(t *testing.T) {
			m := newNode(t, ours)
			m.ask(upgrade.Request{To: "1.34.2"})
			m.Once(download, fakehost.Exit(100, "E: Failed to fetch"))
			m.pass("download failed ChangeFailed")
			m.did("apt-get update", download)

			busy := m.runner()
			busy.Workload = func(context.Context) string { return "a pod runs" }
			m.expect(busy.Pass(t.Context()), "packages waiting WorkloadRunning")
			m.did("apt-get update", download)

			m.pass("join waiting VersionUnconfirmed")
			m.did(install, "systemctl restart crio.service", "systemctl daemon-reload", rejoin, "systemctl restart crio.service", "systemctl restart kubelet.service")

			m.runs = "v1.34.2"
			m.pass()
			m.did()
			if m.Exists(upgrade.RequestFile.Path) || !strings.Contains(m.Text(repos.SourcePath), "kubernetes-1.34") || !strings.Contains(m.Text(dropIn), "short_name_mode") {
				t.Errorf("the upgrade is not whole: %q", m.Tree())
			}
		})
	}
}

func TestUpgradeIsNotDoneUntilTheNodeShowsTheVersion(t *testing.T) {
	for verdict, fault := range map[string]error{"join blocked WrongVersionRuns": nil, "join waiting VersionUnconfirmed": errors.New("no answer")} {
		m := newNode(t, true)
		m.installed("1.33.40")
		m.ask(upgrade.Request{To: "1.33.40", RestartedAt: time.Now().Add(-time.Hour)})
		m.fault = fault
		m.Unchanged(verdict, func() { m.pass(verdict) })
	}
}

func TestUpgradeLapsesWhenTheConfigNamesAnotherVersion(t *testing.T) {
	m := newNode(t, true)
	m.ask(upgrade.Request{To: "1.34.2"})
	m.settings.Cluster.KubernetesVersion = "1.35.0"
	m.pass("packages warning VersionDiffers")
	if m.did(); m.Exists(upgrade.RequestFile.Path) {
		t.Error("a later edit of the config would start the upgrade")
	}
}

func TestDowngradeNamesTheSuiteAndRemovesTheNewerPackage(t *testing.T) {
	m := newNode(t, true)
	m.ask(upgrade.Request{To: "1.33.1", Downgrade: true})
	m.runs = "v1.33.1"
	m.pass()
	if calls := m.Called(install); len(calls) != 1 || !strings.HasSuffix(calls[0], " oci-oke-node-all-1.33.1/stable oci-oke-node-all-1.33.4-") {
		t.Errorf("calls: %q", calls)
	}
}

func TestUndoLeavesNoFileOfOursEvenWithoutALedger(t *testing.T) {
	for name, ledger := range map[string]bool{"with a ledger": true, "set up before there was one": false} {
		t.Run(name, func(t *testing.T) {
			m := newNode(t, true)
			if !ledger {
				m.Remove(step.LedgerPath)
			}
			m.expect(m.Pass(step.Step{Name: "files", Planner: step.PlanFunc(func(_ context.Context, h *host.Host) (plan step.Plan, err error) {
				err = plan.Undo(h)
				return plan, err
			})}))
			for name, content := range m.Tree() {
				if host.Under(name, "/etc") && (strings.Contains(name+content, "okenode") || ledger && name == oke.CAPath) {
					t.Errorf("%s is left", name)
				}
			}
		})
	}
}
