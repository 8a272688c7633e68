package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"okenode/agent/report"
	"okenode/probes"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/test/standin/h100"
)

const (
	xid79       = "4,1,3601500000,-;NVRM: Xid (PCI:0000:0f:00): 79, GPU has fallen off the bus.\n"
	maxTimeline = 20
)

var steps = []result.Result{
	{Name: "slurm", Finding: result.Skipped.Because(result.Reason{Code: "NoSlurm"}, "Slurm does not run here")},
	{Name: "repos", Finding: result.OK.Say("apt has the signed OKE 1.34 repository")},
	{Name: "download", Finding: result.OK.Say("oci-oke-node-all-1.34.3 is installed")},
	{Name: "storage", Finding: result.OK.Say("a RAID 10 of 16 disks holds the data of kubelet and CRI-O")},
	{Name: "tuning", Finding: result.OK.Say("the host settings are in place")},
	{Name: "packages", Finding: result.OK.Say("oci-oke-node-all-1.34.3 is installed")},
	{Name: "runtime", Finding: result.OK.Say("CRI-O has the nvidia handler")},
	{Name: "mig", Finding: result.OK.Say("no layout is asked for")},
	{Name: "cdi", Finding: result.OK.Say("/var/run/cdi/nvidia.yaml has 17 devices, for driver 570.148.08")},
	{Name: "join", Finding: result.OK.Say("kubelet has its credential")},
}

// look runs the real checks on the stand-in H100 with a kernel log. Those that need NVML, a socket
// or a program cannot pass on a captured tree, and are set to.
func (f *Fleet) look(log string) report.Report {
	root, files := f.t.TempDir(), h100.Files()
	files["/dev/kmsg"] = log
	f.must(h100.Write(root, files))
	captured, err := host.Capture(root)
	f.must(err)
	suite, r := probes.New(captured, h100.Shape, instance.Instance{}, probes.Settings{}, nil), report.New(steps, nil)
	for _, o := range suite.Once(f.ctx) {
		r.TakeDevices(o.Group, o.Devices)
	}
	r.Checks = slices.Concat([]result.Result{{Name: "config.valid"}}, suite.Results(), []result.Result{{Name: report.NodeCheck}})
	for i, c := range r.Checks {
		if c.State != result.OK && (log == "" || c.Name != "gpu.xid") {
			r.Checks[i].Finding = result.OK.Say("it passes on the stand-in")
		}
	}
	return r
}

// newBoot returns the machine's healthy report, with a new boot ID.
func (m *Machine) newBoot() report.Report {
	r := clone(m.fleet.healthy)
	r.Hostname, r.DisplayName, r.Instance, r.Shape, r.BootID = m.Host, m.Host, m.Instance, Shape, uuid.NewString()
	r.HostSerial, r.GPUs = fmt.Sprintf("2400XL%04d", m.number), nil
	for i, address := range h100.Shape.GPUAddresses {
		serial := fmt.Sprintf("16529%06d%02d", m.number, i)
		r.GPUs = append(r.GPUs, result.Device{ID: address, Model: "NVIDIA H100 80GB HBM3", UUID: "GPU-" + uuid.NewSHA1(uuid.Nil, []byte(serial)).String(), Serial: serial})
	}
	return r
}

func clone(r report.Report) report.Report {
	r.Steps, r.Checks, r.Timeline = slices.Clone(r.Steps), slices.Clone(r.Checks), slices.Clone(r.Timeline)
	return r
}

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

func set(r *report.Report, name string, f result.Finding) {
	for _, results := range [][]result.Result{r.Steps, r.Checks} {
		if i := slices.IndexFunc(results, func(res result.Result) bool { return res.Name == name }); i >= 0 {
			results[i].Finding = f
			return
		}
	}
	r.Checks = append(r.Checks, result.Result{Name: name, Finding: f})
}

// Set gives a step or a check a finding until the next boot. A name that the report lacks is added as a check.
func (m *Machine) Set(name string, f result.Finding) {
	if f.State.Bad() {
		f.Since = cmp.Or(f.Since, now())
	}
	m.Change(func(r *report.Report) { set(r, name, f) })
}

// Heal makes a step or a check as it is on a healthy machine, at later boots too.
func (m *Machine) Heal(name string) {
	m.Change(func(r *report.Report) {
		delete(m.atBoot, name)
		set(r, name, m.fleet.healthy.Find(name).Finding)
	})
}

// SetAtBoot has the machine come back from each later boot with the finding.
func (m *Machine) SetAtBoot(name string, f result.Finding) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.atBoot[name] = f
}

// Change alters the report in any way. The phase and the timeline then follow, as in the daemon.
func (m *Machine) Change(change func(*report.Report)) {
	m.update(change)
	wake(m.changed)
}

func (m *Machine) update(change func(*report.Report)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := &m.report
	change(r)
	r.Phase, r.Holds = report.PhaseOf(*r, true), report.HoldsOf(*r)
	if n := len(r.Timeline); r.Phase != report.Starting && (n == 0 || r.Timeline[n-1].Phase != r.Phase) {
		r.Timeline = append(r.Timeline[max(0, n+1-maxTimeline):], report.Entry{Phase: r.Phase, At: now()})
	}
}

// Report returns the latest.
func (m *Machine) Report() report.Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	return clone(m.report)
}

// Reported is true if the Node has the latest report, or if no daemon runs that could send it.
func (m *Machine) Reported() bool {
	m.power.Lock()
	defer m.power.Unlock()
	return m.endDaemon == nil || m.Node().Annotations[report.ReportKey] == m.Report().Annotation()
}

func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
