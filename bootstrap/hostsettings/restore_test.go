package hostsettings

import (
	"context"
	"os"
	"strings"
	"testing"

	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/standin/kubelet"
)

const (
	netfilter  = "netfilter-persistent.service"
	irqbalance = "irqbalance.service"
	rulesFile  = "/etc/iptables/rules.v4"
	// kernelRules stands in for the kernel's tables.
	kernelRules = "/kernel-rules"
	rootLine    = "LABEL=root / ext4 defaults 0 1\n"
	swapLine    = "/swap.img\tnone  swap sw 0 0\n"
	noSwap      = "Filename Type Size Used Priority\n"
	swapOn      = noSwap + "/swap.img file 8 0 5\n"
)

var siteRules = filter(accept, allowSSH, rejectRest)

// machine has swap, a firewall and irqbalance on.
type machine struct {
	*fakehost.Host
	t *testing.T
	// script is the last input of iptables-restore.
	script string
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, Host: fakehost.New(t, map[string]string{
		fstabPath: swapLine + rootLine, "/proc/swaps": swapOn, kernelRules: siteRules,
		rulesFile: siteRules, ufwConfig: "ENABLED=yes\n",
	})}
	m.WriteProgram("/usr/sbin/iptables-save")
	m.Units[netfilter] = host.Unit{Loaded: true, Enabled: true, State: "active"}
	m.Units[irqbalance] = m.Units[netfilter]
	m.Units["firewalld.service"] = host.Unit{Loaded: true}
	writes := func(path, content string) fakehost.Reply {
		return func([]string) (string, error) { m.WriteFile(path, content); return "", nil }
	}
	m.On("/usr/sbin/iptables-save", func([]string) (string, error) { return m.Text(kernelRules) + "\n", nil })
	m.OnChange("iptables-restore --wait --noflush ", func(argv []string) (string, error) {
		if m.script = m.Text(argv[3]); strings.Contains(m.script, "\n-F\n") {
			return writes(kernelRules, filter(accept))(argv)
		}
		return writes(kernelRules, siteRules)(argv)
	})
	m.On("blkid", fakehost.Say("swap\n"))
	m.OnChange("swapon", writes("/proc/swaps", swapOn))
	m.OnChange("swapoff", writes("/proc/swaps", noSwap))
	for _, verb := range []string{"enable", "disable"} {
		m.OnChange("systemctl "+verb, func(argv []string) (string, error) {
			m.SetUnit(argv[2], func(u *host.Unit) { u.Enabled = verb == "enable" })
			return "", nil
		})
	}
	return m
}

// firstInstall is a stand-in for what the script of Oracle's package does.
func (m *machine) firstInstall() {
	m.WriteProgram("/usr/bin/oke")
	m.WriteFile("/proc/swaps", noSwap)
	m.WriteFile(fstabPath, "#"+swapLine+rootLine)
	m.WriteFile(kernelRules, filter(accept))
	m.WriteFile(ufwConfig, "ENABLED=no\n")
	for _, name := range []string{netfilter, irqbalance} {
		m.SetUnit(name, func(u *host.Unit) { *u = host.Unit{Loaded: true} })
	}
}

// install is the wrapped step, which holds Oracle's units and installs the package once.
func (m *machine) install() step.Planner {
	inner := func(ctx context.Context, h *host.Host) (plan step.Plan, err error) {
		err = oke.Hold(ctx, h, &plan)
		if h.Program("oke") == "" {
			plan.Add(result.Disruptive, "install", func(context.Context, *step.Machine) error { m.firstInstall(); return nil })
		}
		return plan, err
	}
	return RecordBefore{Planner: step.PlanFunc(inner), StepName: "packages", Kubelet: cluster.Kubelet{Host: m.Host.Host}}
}

func (m *machine) join() {
	m.t.Helper()
	m.passes(m.install())
	if err := recordNow(m.t.Context(), &step.Machine{Host: m.Host.Host}, afterFile); err != nil {
		m.t.Fatal(err)
	}
}

// leave returns the notes.
func (m *machine) leave() string {
	m.t.Helper()
	res := m.passes(step.PlanFunc(Restore))
	for _, unit := range oke.Units {
		m.Remove(step.UnitDir + "/" + unit + ".d")
	}
	return strings.Join(res.Notes, "\n")
}

func (m *machine) passes(p step.Planner) result.Result {
	m.t.Helper()
	res := m.PassOne(p)
	if res.State != result.OK {
		m.t.Fatalf("got %+v", res)
	}
	return res
}

// on lists what is on, as in "swap fstab".
func (m *machine) on() string {
	running := func(name string) bool { return m.Units[name].Enabled && m.Units[name].Live() }
	var names []string
	for _, setting := range []struct {
		name string
		on   bool
	}{
		{"swap", strings.Contains(m.Text("/proc/swaps"), "/swap.img")},
		{"fstab", len(parseFstab(m.Text(fstabPath)).Lines) > 0},
		{"netfilter", running(netfilter)},
		{"rules", strings.Contains(m.Text(kernelRules), rejectRest)},
		{"ufw", m.Text(ufwConfig) == "ENABLED=yes"},
		{"irqbalance", running(irqbalance)},
	} {
		if setting.on {
			names = append(names, setting.name)
		}
	}
	return strings.Join(names, " ")
}

const everything = "swap fstab netfilter rules ufw irqbalance"

func (m *machine) wantOn(want string) {
	m.t.Helper()
	if got := m.on(); got != want {
		m.t.Errorf("on: %q, want %q", got, want)
	}
}

func TestRestoreConverges(t *testing.T) {
	for name, join := range map[string]func(*machine){
		"after a join":          (*machine).join,
		"in the middle of one":  func(m *machine) { m.passes(m.install()) },
		"after one unrecorded ": func(m *machine) { m.firstInstall(); m.WriteFile(fstabPath, swapLine+rootLine) },
	} {
		t.Run(name, func(t *testing.T) {
			fakehost.Converges(t, func(t *testing.T) (*fakehost.Host, func() step.Planner) {
				m := newMachine(t)
				join(m)
				return m.Host, func() step.Planner { return step.PlanFunc(Restore) }
			})
		})
	}
}

func TestEachLeaveTurnsOnWhatEachJoinTurnsOff(t *testing.T) {
	m := newMachine(t)
	for range 2 { // the second join installs nothing
		m.join()
		m.wantOn("")
		if notes := m.leave(); notes != "" {
			t.Errorf("notes: %s", notes)
		}
		m.wantOn(everything)
		if got, _ := m.Read(fstabPath); string(got) != swapLine+rootLine {
			t.Errorf("fstab is %q", got)
		}
	}
	if len(m.Called("swapon --priority 5 /swap.img")) != 2 || m.Units["firewalld.service"].Live() {
		t.Errorf("calls: %q", m.Changing)
	}
}

func TestTheRecordIsForRootAlone(t *testing.T) {
	m := newMachine(t)
	m.join()
	if info, err := os.Stat(m.Path(beforeFile.Path)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestWhatAnAdminHasChangedSinceTheJoinStays(t *testing.T) {
	without := func(names ...string) string {
		on := everything
		for _, name := range names {
			on = strings.Replace(on, name, "", 1)
		}
		return strings.Join(strings.Fields(on), " ")
	}
	for name, c := range map[string]struct {
		edit     func(*machine)
		on, note string
	}{
		"the swap line is deleted": {func(m *machine) { m.WriteFile(fstabPath, rootLine) }, without("swap", "fstab"), "has been edited"},
		"the swap file is gone":    {func(m *machine) { m.On("blkid", fakehost.Exit(2, "")) }, without("swap"), "/swap.img is not turned on"},
		"a unit is masked": {
			func(m *machine) { m.WriteLink(step.UnitDir+"/"+irqbalance, "/dev/null") }, without("irqbalance"), "masked since",
		},
		"a unit is removed":     {func(m *machine) { delete(m.Units, irqbalance) }, without("irqbalance"), "no longer installed"},
		"ufw's config is other": {func(m *machine) { m.WriteFile(ufwConfig, "ENABLED=no\nLOGLEVEL=off\n") }, without("ufw"), ufwConfig},
		"the saved rules are other": {
			func(m *machine) { m.WriteFile(rulesFile, filter(accept, allowSSH)) }, without("rules"), rulesFile + " has been edited",
		},
		"another firewall runs": {
			func(m *machine) { m.Units["firewalld.service"] = host.Unit{Loaded: true, State: "active"} },
			without("netfilter", "rules", "ufw"), "firewalld.service has been turned on",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.join()
			c.edit(m)
			if notes := m.leave(); !strings.Contains(notes, c.note) {
				t.Errorf("the notes are %q, want %q", notes, c.note)
			}
			m.wantOn(c.on)
		})
	}
}

func TestOtherEditsOfFstabStay(t *testing.T) {
	const added = "head:/home /home nfs4 defaults 0 0"
	for name, c := range map[string]struct{ left, want string }{
		"commented out": {"# " + swapLine + rootLine, swapLine + rootLine + added},
		"deleted":       {rootLine, rootLine + added + "\n/swap.img none swap sw 0 0"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.passes(m.install())
			m.WriteFile(fstabPath, c.left)
			m.join()
			m.WriteFile(fstabPath, c.left+added)
			m.leave()
			if got := m.Text(fstabPath); got != c.want {
				t.Errorf("fstab is %q, want %q", got, c.want)
			}
		})
	}
}

func TestASwapLineThatTheJoinLeftAndAnAdminTookOutStaysOut(t *testing.T) {
	m := newMachine(t)
	m.passes(m.install())
	m.WriteFile(fstabPath, swapLine+rootLine)
	m.join()
	m.WriteFile(fstabPath, "#"+swapLine+rootLine)
	if notes := m.leave(); !strings.Contains(notes, "after the join") {
		t.Errorf("the notes are %q", notes)
	}
	m.wantOn("swap netfilter rules ufw irqbalance")
}

func TestWhatIsTurnedOffAfterALeaveStaysOff(t *testing.T) {
	m := newMachine(t)
	m.join()
	m.leave()
	m.firstInstall()
	m.Unchanged("another leave", func() { m.leave() })
}

func TestAMachineThatOraclesPackageNeverTouchedIsLeftAlone(t *testing.T) {
	m := newMachine(t)
	m.WriteFile("/proc/swaps", noSwap)
	m.Unchanged("calling a move off", func() { m.leave() })
}

func TestWithoutARecordWhatIsKnownIsRestoredAndTheRestNamed(t *testing.T) {
	m := newMachine(t)
	m.firstInstall()
	m.WriteFile(ufwConfig, "ENABLED=yes\n")
	m.Units["ufw.service"] = host.Unit{Loaded: true}
	m.WriteFile(step.BackupDir+fstabPath, swapLine+rootLine)
	m.WriteFile(fstabPath, m.Text(fstabPath)+"\n#/old.img none swap sw 0 0\n")

	notes := m.leave()
	m.wantOn("swap fstab ufw")
	if ufw := m.Units["ufw.service"]; !ufw.Enabled || !ufw.Live() {
		t.Errorf("ufw is %+v", ufw)
	}
	for _, want := range []string{"iptables rules", "firewalld.service, " + netfilter + ", " + irqbalance, "/old.img"} {
		if !strings.Contains(notes, want) {
			t.Errorf("%q is not in the notes:\n%s", want, notes)
		}
	}

	m.WriteFile(kernelRules, siteRules) // as ufw has loaded them
	m.join()
	if m.wantOn("ufw"); m.Units["ufw.service"].Live() {
		t.Error("ufw runs on the node")
	}
}

func TestAJoinThatBeganWithoutARecordMakesNone(t *testing.T) {
	m := newMachine(t)
	m.passes(m.install().(RecordBefore).Planner)
	m.Remove("/usr/bin/oke")
	if m.passes(m.install()); m.Exists(beforeFile.Path) {
		t.Error("what the package had turned off already would pass for the machine's own state")
	}
}

func TestRulesThatCannotBeReadDoNotHoldUpAJoin(t *testing.T) {
	m := newMachine(t)
	m.Once("/usr/sbin/iptables-save", fakehost.Exit(1, "no such table"))
	m.join()
	if notes := m.leave(); !strings.Contains(notes, "no such table") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestAFailureToRestoreHasARemedyThatWorks(t *testing.T) {
	m := newMachine(t)
	m.join()
	m.On("swapon", fakehost.Exit(255, "it has holes"))
	res := m.PassOne(step.PlanFunc(Restore))
	if res.Reason != "SettingNotRestored" || !strings.Contains(res.Remedy, "cp "+beforeFile.Path+" "+afterFile.Path) {
		t.Fatalf("got %+v", res.Finding)
	}
	m.WriteFile(afterFile.Path, m.Text(beforeFile.Path))
	m.leave()
}

func TestAJoinAfterALeaveThatFailedTurnsOffWhatWasRestored(t *testing.T) {
	m := newMachine(t)
	m.join()
	m.Once("swapon", fakehost.Exit(255, "busy"))
	m.PassOne(step.PlanFunc(Restore))
	m.wantOn("fstab netfilter rules ufw irqbalance")
	m.join()
	m.wantOn("")
	m.leave()
	m.wantOn(everything)
}

func TestARuleAddedByHandOutlastsTheStartOfTheFirewall(t *testing.T) {
	m := newMachine(t)
	m.join()
	m.WriteFile(kernelRules, filter(accept, allowSSH, allowSlurm, rejectRest))
	m.On("systemctl start "+netfilter, func([]string) (string, error) { m.WriteFile(kernelRules, siteRules); return "", nil })
	m.leave()
	if want := script("-I INPUT 2 " + allowSlurm); m.script+"\n" != want {
		t.Errorf("got\n%s\nwant\n%s", m.script, want)
	}
}

func TestTheSecondRecordIsMadeOnceWhenTheMachineIsANode(t *testing.T) {
	m := newMachine(t)
	nothing := step.PlanFunc(func(context.Context, *host.Host) (step.Plan, error) { return step.Plan{}, nil })
	joinStep := RecordAfter{Planner: nothing, Kubelet: cluster.Kubelet{Host: m.Host.Host}}
	m.passes(m.install())
	m.Unchanged("a pass before the bootstrap", func() { m.passes(joinStep) })
	kubelet.Join(t, m.Host)
	if m.passes(joinStep); !m.Exists(afterFile.Path) {
		t.Error("there is no record")
	}
	m.WriteFile("/proc/swaps", swapOn)
	m.Unchanged("a later pass", func() { m.passes(joinStep) })
}

func TestANodeWithoutARecordGetsNoChange(t *testing.T) {
	m := newMachine(t)
	m.passes(m.install().(RecordBefore).Planner)
	kubelet.Join(t, m.Host)
	m.Unchanged("a pass", func() { m.passes(RecordAfter{Planner: m.install(), Kubelet: cluster.Kubelet{Host: m.Host.Host}}) })
}
